"""Makes a part of each Argus record."""

import re

import numpy as np

from botsieve.arrays import Array
from botsieve.jit import helper, kernel
from botsieve.parsing import PORT
from botsieve.parsing.values import INVALID
from botsieve.schema import ICMP, TCP, UDP, UNKNOWN_PROTOCOL
from botsieve_plugins.sources.argus.counts import (
    complete,
    ip_bytes,
    link_bytes,
    looks_refused,
    of_one_side,
    shared,
)
from botsieve_plugins.sources.argus.labels import label_column
from botsieve_plugins.sources.argus.ports import port_names, read_port
from botsieve_plugins.sources.argus.states import tcp_flags
from botsieve_plugins.sources.records.layout import (
    ICMP6,
    NOT_IP,
    Dialect,
    Spelled,
    Times,
    Values,
    span,
)
from botsieve_plugins.sources.records.part import DIRECTED, UNKNOWN, set_ends, set_side, set_times
from botsieve_plugins.sources.states import ACK, ICMP_PARTNERS, SYN

_BAD_SRC_PORT, _BAD_DST_PORT, _BAD_COUNTS, _LINK_ADDRESS = 1, 2, 4, 8
_SRC_PORT, _DST_PORT, _DIRECTION, _STATE, _ENCAPSULATION, _SRC_VLAN, _DST_VLAN, _SRC_IP = range(8)
_SPELLED = "src_port dst_port direction state encapsulation src_vlan dst_vlan src_ip".split()
_COUNTED = "packets src_packets dst_packets bytes src_bytes dst_bytes".split()


@helper
def _arrows(data: Array, at: int, end: int) -> tuple[bool, bool, bool]:
    """Whether Dir is sure of the originator, and shows the source and the destination sending."""
    sure, forth, back = True, False, False
    for position in range(at, end):
        sure &= data[position] != ord("?")
        forth |= data[position] == ord(">")
        back |= data[position] == ord("<")
    return sure, forth or not back, back or not forth


@helper
def _ports(
    data: Array, spelled: Spelled, row: int, proto: int, src_sent: bool, names: Array
) -> tuple[int, int]:
    """For ICMP, the source's type and the code. Sport has both for ICMPv4, or is blank for 0."""
    if proto != TCP and proto != UDP and proto != ICMP and proto != ICMP6:
        return 0, 0
    src = read_port(data, *span(spelled[_SRC_PORT], row), names)
    dst = read_port(data, *span(spelled[_DST_PORT], row), names) if proto != ICMP else src >> 8
    if proto == TCP or proto == UDP or src == INVALID:
        return src, dst
    if src <= 0 and not src_sent:  # Echo replies whose requests went unseen.
        return ICMP_PARTNERS[0], 0
    return max(src, 0) & 255, max(dst, 0) & 255


@helper
def _is_set(bounds: tuple[Array, Array], row: int) -> bool:
    at, end = span(bounds, row)
    return at < end


@helper
def _is_link_address(data: Array, at: int, end: int) -> bool:
    return end - at == len("00:00:00:00:00:00") and data[at + 2] == data[at + 14] == ord(":")


@kernel
def _fill(
    data: Array,
    spelled: Spelled,
    counted: tuple[Array, ...],
    protocols: Array,
    src: Array,
    dst: Array,
    times: Times,
    names: Array,
    has_encapsulation: bool,
    parts: Array,
    faults: Array,
) -> None:
    for row in range(np.uint64(len(parts))):
        part, proto, marks = parts[row], protocols[row], times[2][row]
        packets = complete(counted[0][row], counted[1][row], counted[2][row])
        frames = complete(counted[3][row], counted[4][row], counted[5][row])
        directed, src_sent, dst_sent = _arrows(data, *span(spelled[_DIRECTION], row))
        src_flags = dst_flags = 0
        if proto == TCP:  # Here the arrow shows who called, and only the flags show who sent.
            at, end = span(spelled[_STATE], row)
            refused = looks_refused(packets, frames)
            src_flags, dst_flags, doubts = tcp_flags(data, at, end, directed, packets[0], refused)
            marks |= doubts
            src_sent, dst_sent = src_flags != 0 or not dst_flags, dst_flags != 0 or not src_flags
        counts = packets if min(packets[1], packets[2]) >= 0 else frames
        if min(counts[1], counts[2]) >= 0:
            src_sent, dst_sent = counts[1] > 0, counts[2] > 0
        if src_sent != dst_sent:
            packets, frames = of_one_side(packets, src_sent), of_one_side(frames, src_sent)
        packets = shared(packets, frames)
        if dst_flags == SYN | ACK and not dst_sent:
            src_flags = dst_flags
        # Argus takes whoever sends an unprompted SYN-ACK for the originator.
        directed &= src_flags != SYN | ACK or (dst_sent and dst_flags & SYN != 0)
        marks |= DIRECTED if directed else 0

        src_port, dst_port = _ports(data, spelled, row, proto, src_sent, names)
        fault = _BAD_SRC_PORT * (src_port == INVALID) | _BAD_DST_PORT * (dst_port == INVALID)
        fault |= _BAD_COUNTS * (min(packets[0], frames[0]) == INVALID)
        if proto == UNKNOWN_PROTOCOL and _is_link_address(data, *span(spelled[_SRC_IP], row)):
            fault |= _LINK_ADDRESS
        faults[row] = fault

        proto = ICMP if proto == ICMP6 else proto & 255
        src_port, dst_port = max(src_port, UNKNOWN), max(dst_port, UNKNOWN)
        side = set_ends(part, proto, src[row], src_port, dst[row], dst_port, marks)
        at, end = span(spelled[_ENCAPSULATION], row)
        has_vlan = _is_set(spelled[_SRC_VLAN], row) or _is_set(spelled[_DST_VLAN], row)
        link = link_bytes(data, at, end, has_encapsulation, has_vlan)
        sizes = ip_bytes(frames[1], packets[1], link), ip_bytes(frames[2], packets[2], link)
        set_side(part, side, src_sent, packets[1], sizes[0], src_flags * src_sent)
        set_side(part, 1 - side, dst_sent, packets[2], sizes[1], dst_flags * dst_sent)
        set_times(part, times[0][row], times[1][row])


def _fill_parts(values: Values, times: Times, parts: Array) -> None:
    faults, protocols = np.empty(len(parts), np.uint8), values.protocols
    _fill(
        values.spans.data, tuple(map(values.bounds, _SPELLED)), tuple(map(values.counts, _COUNTED)),
        protocols, values.addresses("src_ip"), values.addresses("dst_ip"), times, port_names(),
        "encapsulation" in values.names, parts, faults,
    )  # fmt: skip
    values.records.pass_over(protocols == NOT_IP, "management")
    values.records.pass_over((protocols > NOT_IP) | (faults >= _LINK_ADDRESS), "not IP")
    values.reject(faults & _BAD_SRC_PORT != 0, "src_port", PORT)
    values.reject(faults & _BAD_DST_PORT != 0, "dst_port", PORT)
    values.records.reject(faults & _BAD_COUNTS != 0, "one side's count is more than the total")


ARGUS = Dialect(_fill_parts, re.compile(rb"\W*Totalrecords \d+.*"), label_column)
