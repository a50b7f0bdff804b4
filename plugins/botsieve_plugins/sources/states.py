"""Zeek's connection states and ports, for sensors that log only flags, counts and types."""

import numpy as np

from botsieve.arrays import Array
from botsieve.jit import helper
from botsieve.schema import TCP, UDP, State

FIN, SYN, RST, PUSH, ACK = 0x01, 0x02, 0x04, 0x08, 0x10
ETHERNET_BYTES, VLAN_TAG_BYTES = 14, 4
_FLAGS = 32
_LETTERS = np.full(256, -1)
_LETTERS[list(b"FSRPA.")] = _LETTERS[list(b"fsrpa.")] = [FIN, SYN, RST, PUSH, ACK, 0]
_LETTERS[list(b"UECuec78")] = _FLAGS  # These say nothing of a connection's state.
_ICMP_PAIRS = [(8, 0), (13, 14), (15, 16), (10, 9), (17, 18)]
_ICMP6_PAIRS = [(128, 129), (130, 131), (133, 134), (135, 136), (139, 140), (144, 145)]
SERVER_PORTS = np.zeros((2, 1 << 16), np.bool_)
"""Where Zeek's default scripts expect a server: for UDP, and for TCP."""
SERVER_PORTS[0, [
    53, 67, 88, 123, 137, 161, 162, 389, 443, 514, 1812, 2123, 2152, 3389, 3544, 4789, 5060, 5072,
    5353, 5355, 6081, 20000,
]] = True  # fmt: skip
SERVER_PORTS[1, [
    21, 22, 25, 53, 79, 80, 81, 88, 110, 135, 139, 143, 389, 443, 445, 465, 502, 563, 585, 587, 614,
    631, 636, 989, 990, 992, 993, 995, 1080, 1434, 1883, 2811, 3128, 3268, 3306, 3389, 5222, 5223,
    5269, 5432, 6379, 6666, 6667, 6668, 6669, 8000, 8080, 8888, 20000,
]] = True  # fmt: skip
BROADCAST = -1 << 16
"""The second word of 255.255.255.255."""


def _tcp_state(sent: int, received: int) -> State:
    called, accepted = sent & SYN, received & SYN
    if called and not accepted:
        if received & RST:
            return State.REJ
        if sent & (RST | FIN):
            return State.RSTOS0 if sent & RST else State.SH
        return State.OTH if sent & ACK else State.S0
    if accepted and not called:
        return State.RSTRH if received & RST else State.SHR if received & FIN else State.OTH
    if (sent | received) & RST and not sent & received & FIN:
        return State.RSTO if sent & RST else State.RSTR
    if sent & FIN:
        return State.SF if received & FIN else State.S2
    return State.S3 if received & FIN else State.S1 if called else State.OTH


_TCP_STATES = np.array([_tcp_state(*divmod(pair, _FLAGS)) for pair in range(_FLAGS**2)], np.uint8)
_UDP_STATES = np.array([State.OTH, State.SHR, State.S0, State.SF], np.uint8)
ICMP_PARTNERS = np.full(256, -1)
"""For a request's type its reply's, and the reverse."""
for _request, _reply in _ICMP_PAIRS + _ICMP6_PAIRS:
    ICMP_PARTNERS[[_request, _reply]] = _reply, _request
ICMP_REQUESTS = np.isin(np.arange(256), [request for request, _ in _ICMP_PAIRS + _ICMP6_PAIRS])


def connection_states(
    protocol: Array, src_flags: Array, dst_flags: Array, src_packets: Array, dst_packets: Array
) -> Array:
    """`State` codes from each side's TCP flags, ORed over the flow."""
    tcp = _TCP_STATES[src_flags % _FLAGS * _FLAGS + dst_flags % _FLAGS]
    udp = _UDP_STATES[2 * (src_packets > 0) + (dst_packets > 0)]
    return np.where(protocol == TCP, tcp, np.where(protocol == UDP, udp, np.uint8(State.OTH)))


@helper
def connection_state(
    protocol: int, src_flags: int, dst_flags: int, src_sent: bool, dst_sent: bool
) -> int:
    """As `connection_states`, for one flow."""
    if protocol == TCP:
        return int(_TCP_STATES[src_flags % _FLAGS * _FLAGS + dst_flags % _FLAGS])
    return int(_UDP_STATES[2 * src_sent + dst_sent]) if protocol == UDP else State.OTH.value


@helper
def flag_letters(data: Array, at: int, end: int) -> int:
    """TCP flags written as letters, with or without points for the rest; negative if it is not."""
    flags = 0
    for position in range(at, end):
        flags |= _LETTERS[data[position]]
    return flags


def icmp_dst_ports(types: Array, codes: Array) -> Array:
    """The partner type of a request or reply, and otherwise the code."""
    partners = ICMP_PARTNERS[types % 256]
    return np.where(partners >= 0, partners, codes)
