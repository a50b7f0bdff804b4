"""Zeek's connection state and ICMP ports, for sensors that log only flags, counts and types."""

import numpy as np

from botsieve.arrays import Array
from botsieve.schema import TCP, UDP, State

FIN, SYN, RST, ACK = 0x01, 0x02, 0x04, 0x10
_FLAGS = 32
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
_PARTNERS = np.full(256, -1)
for _request, _reply in _ICMP_PAIRS + _ICMP6_PAIRS:
    _PARTNERS[[_request, _reply]] = _reply, _request


def connection_states(
    protocol: Array, src_flags: Array, dst_flags: Array, src_packets: Array, dst_packets: Array
) -> Array:
    """`State` codes from each side's TCP flags, ORed over the flow."""
    tcp = _TCP_STATES[src_flags % _FLAGS * _FLAGS + dst_flags % _FLAGS]
    udp = _UDP_STATES[2 * (src_packets > 0) + (dst_packets > 0)]
    return np.where(protocol == TCP, tcp, np.where(protocol == UDP, udp, np.uint8(State.OTH)))


def icmp_dst_ports(types: Array, codes: Array) -> Array:
    """The partner type of a request or reply, and otherwise the code."""
    partners = _PARTNERS[types % 256]
    return np.where(partners >= 0, partners, codes)
