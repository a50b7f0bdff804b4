"""Makes a part of each Argus record: IP-layer bytes, packets for each side, flags and ports."""

import re

import numpy as np

from botsieve.arrays import Array
from botsieve.jit import helper, kernel
from botsieve.parsing import PORT
from botsieve.parsing.values import INVALID
from botsieve.schema import ICMP, TCP, UDP, UNKNOWN_PROTOCOL
from botsieve_plugins.sources.argus.labels import label_column
from botsieve_plugins.sources.argus.ports import port_names, read_port
from botsieve_plugins.sources.argus.states import tcp_flags
from botsieve_plugins.sources.records.layout import ICMP6, NOT_IP, Dialect, Times, Values
from botsieve_plugins.sources.records.part import DIRECTED, UNKNOWN, set_ends, set_side, set_times
from botsieve_plugins.sources.states import ACK, ICMP_PARTNERS, SYN

ETHERNET_BYTES, VLAN_TAG_BYTES = 14, 4
_SMALLEST_FRAME, _PADDED_FRAME, _LARGEST_FRAME = 54, 60, 1514
_BAD_SRC_PORT, _BAD_DST_PORT, _BAD_COUNTS, _LINK_ADDRESS = 1, 2, 4, 8
_SRC_PORT, _DST_PORT, _DIRECTION, _STATE, _ENCAPSULATION, _SRC_VLAN, _DST_VLAN, _SRC_IP = range(8)
_SPELLED = "src_port dst_port direction state encapsulation src_vlan dst_vlan src_ip".split()
_COUNTED = "packets src_packets dst_packets bytes src_bytes dst_bytes".split()
Spelled = tuple[tuple[Array, Array], ...]


@helper
def _span(bounds: tuple[Array, Array], row: int) -> tuple[int, int]:
    return bounds[0][row] + 1, bounds[1][row]


@helper
def _arrows(data: Array, at: int, end: int) -> tuple[bool, bool, bool]:
    """Whether Dir is sure of the originator, and shows the source and the destination sending."""
    sure, forth, back = True, at >= end, at >= end
    for position in range(at, end):
        sure &= data[position] != ord("?")
        forth |= data[position] == ord(">")
        back |= data[position] == ord("<")
    return sure, forth, back


@helper
def _sides(total: int, src: int, dst: int) -> tuple[int, int]:
    """Any two of the three give the third."""
    if total >= 0 and src >= 0 > dst:
        return src, total - src if src <= total else INVALID
    if total >= 0 and dst >= 0 > src:
        return total - dst if dst <= total else INVALID, dst
    return src, dst


@helper
def _share_packets(total: int, src_bytes: int, dst_bytes: int) -> int:
    """Estimate the source's packets: half, or as near as each side's bytes allow."""
    share = (total + 1) // 2
    if src_bytes > 0 and dst_bytes > 0:
        share = min(
            max(share, -(-src_bytes // _LARGEST_FRAME)), total + dst_bytes // -_LARGEST_FRAME
        )
        share = max(min(share, src_bytes // _SMALLEST_FRAME), total - dst_bytes // _SMALLEST_FRAME)
    return min(max(share, 1), max(total - 1, 1))


@helper
def _link_bytes(data: Array, at: int, end: int, is_given: bool) -> int:
    """What Argus counted of each packet besides IP, by the first letter of Flgs."""
    at += at < end and data[at] == ord("T")
    if not is_given:
        return ETHERNET_BYTES
    letter = data[at] if at < end else 0
    if letter == ord("v") or letter == ord("m"):
        return ETHERNET_BYTES + VLAN_TAG_BYTES
    return ETHERNET_BYTES if letter == ord("e") or letter == ord("*") or letter == ord("M") else 0


@helper
def _ip_bytes(frames: int, packets: int, link: int) -> int:
    if frames < 0 or packets < 0:
        return frames
    return max(frames - link * packets, min(frames, 20 * packets))


@helper
def _icmp(proto: int, src_port: int, dst_port: int, src_sent: bool) -> tuple[int, int]:
    """The source's type, and the code. Sport holds both for ICMPv4, and is blank where it is 0."""
    kind, code = max(src_port, 0) & 255, max(src_port >> 8 if proto == ICMP else dst_port, 0) & 255
    is_reply = not src_sent and ICMP_PARTNERS[kind] >= 0 and src_port <= 0
    return ICMP_PARTNERS[kind] if is_reply else kind, code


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
        part, proto, marks, fault = parts[row], protocols[row], times[2][row], 0
        total, frames = counted[0][row], counted[3][row]
        src_packets, dst_packets = _sides(total, counted[1][row], counted[2][row])
        src_frames, dst_frames = _sides(frames, counted[4][row], counted[5][row])
        if min(src_packets, dst_packets, src_frames, dst_frames) == INVALID:
            fault |= _BAD_COUNTS
        directed, src_sent, dst_sent = _arrows(data, *_span(spelled[_DIRECTION], row))
        src_flags = dst_flags = 0
        if proto == TCP:
            total = src_packets + dst_packets if min(src_packets, dst_packets) >= 0 else total
            refused = total % 2 == 0 and src_packets == dst_packets
            refused &= 0 < dst_frames <= _PADDED_FRAME * total // 2 or (
                dst_frames < 0 and total == 2
            )
            at, end = _span(spelled[_STATE], row)
            src_flags, dst_flags, doubts = tcp_flags(data, at, end, directed, total, refused)
            marks |= doubts
            src_sent, dst_sent = (src_flags or not dst_flags) > 0, (dst_flags or not src_flags) > 0
            directed &= src_flags != SYN | ACK or dst_flags & SYN != 0  # Else it may be an answer.
        if min(src_packets, dst_packets) >= 0:
            src_sent, dst_sent = src_packets > 0, dst_packets > 0
        elif min(src_frames, dst_frames) >= 0:
            src_sent, dst_sent = src_frames > 0, dst_frames > 0
        if src_sent != dst_sent and max(src_frames, dst_frames) < 0:
            src_frames, dst_frames = frames * src_sent, frames * dst_sent
        if total >= 0 > max(src_packets, dst_packets):
            both = src_sent and dst_sent
            src_packets = (
                _share_packets(total, src_frames, dst_frames) if both else total * src_sent
            )
            dst_packets = total - src_packets

        src_port = dst_port = 0
        if proto == TCP or proto == UDP or proto == ICMP or proto == ICMP6:
            src_port = read_port(data, *_span(spelled[_SRC_PORT], row), names)
            dst_port = (
                read_port(data, *_span(spelled[_DST_PORT], row), names) if proto != ICMP else 0
            )
            fault |= _BAD_SRC_PORT * (src_port == INVALID) | _BAD_DST_PORT * (dst_port == INVALID)
        if proto == ICMP or proto == ICMP6:
            src_port, dst_port = _icmp(proto, src_port, dst_port, src_sent)
            proto = ICMP
        at, end = _span(spelled[_SRC_IP], row)
        if (
            proto == UNKNOWN_PROTOCOL
            and end - at == 17
            and data[at + 2] == data[at + 14] == ord(":")
        ):
            fault |= _LINK_ADDRESS
        faults[row] = fault

        marks |= DIRECTED * directed
        side = set_ends(
            part,
            proto & 255,
            src[row],
            max(src_port, UNKNOWN),
            dst[row],
            max(dst_port, UNKNOWN),
            marks,
        )
        link = _link_bytes(data, *_span(spelled[_ENCAPSULATION], row), has_encapsulation)
        for vlan in (spelled[_SRC_VLAN], spelled[_DST_VLAN]):
            if link == ETHERNET_BYTES and vlan[0][row] + 1 < vlan[1][row]:
                link += VLAN_TAG_BYTES
        src_bytes = _ip_bytes(src_frames, src_packets, link)
        dst_bytes = _ip_bytes(dst_frames, dst_packets, link)
        set_side(part, side, src_sent, src_packets, src_bytes, src_flags * src_sent)
        set_side(part, 1 - side, dst_sent, dst_packets, dst_bytes, dst_flags * dst_sent)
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
