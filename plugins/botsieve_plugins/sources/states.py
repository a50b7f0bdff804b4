"""Zeek's connection state and ICMP ports, for sensors that log only flags, counts and types."""

import numpy as np

from botsieve.arrays import Array
from botsieve.jit import helper
from botsieve.schema import TCP, UDP, State

FIN, SYN, RST, PUSH, ACK = 0x01, 0x02, 0x04, 0x08, 0x10
_FLAGS = 32
_FTP_DATA = 20
"""The one low port that a server calls from."""
_ICMP_PAIRS = [(8, 0), (13, 14), (15, 16), (10, 9), (17, 18)]
_ICMP6_PAIRS = [(128, 129), (130, 131), (133, 134), (135, 136), (139, 140), (144, 145)]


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
def is_service_port(port: int) -> bool:
    """Whether an end with this port is taken for the responder, where nothing else says."""
    return 0 < port < 1024 and port != _FTP_DATA


def icmp_dst_ports(types: Array, codes: Array) -> Array:
    """The partner type of a request or reply, and otherwise the code."""
    partners = ICMP_PARTNERS[types % 256]
    return np.where(partners >= 0, partners, codes)
