"""Makes a part of each NetFlow record. Exporters count IP-layer bytes already."""

import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from botsieve.arrays import Array
from botsieve.jit import helper, kernel
from botsieve.parsing import PORT, Field, Type
from botsieve.parsing.values import INVALID, parse_count, parse_hex, short_count
from botsieve.schema import ICMP, TCP, UDP
from botsieve_plugins.sources.records.layout import (
    ICMP6,
    NOT_IP,
    Change,
    Dialect,
    Spelled,
    Times,
    Values,
    span,
)
from botsieve_plugins.sources.records.part import (
    NO_FLAGS,
    ONE_WAY,
    UNKNOWN,
    set_ends,
    set_side,
    set_times,
)
from botsieve_plugins.sources.states import ACK, FIN, PUSH, RST, SYN, flag_letters

_SRC_PORT, _DST_PORT, _FLAGS, _ICMP_TYPE, _ICMP_CODE = range(5)
_SPELLED = ("src_port", "dst_port", "flags", "icmp_type", "icmp_code")
_EXPECTED = (PORT, PORT, Field(Type.TEXT, "TCP flags"), *[Field(Type.COUNT, "up to 255")] * 2)
_COUNTED = ("src_packets", "src_bytes", "dst_packets", "dst_bytes")


@helper
def _number(data: Array, at: int, end: int, highest: int) -> int:
    value = short_count(data, at, end)
    if value == INVALID:
        value = parse_count(data, at, end) if at < end else UNKNOWN
    return value if value <= highest else INVALID


@helper
def _flags(data: Array, at: int, end: int) -> int:
    """`...AP.SF`, or a number."""
    if at < end and ord("0") <= data[at] <= ord("9"):
        is_hex = end - at > 2 and data[at + 1] | 32 == ord("x")
        flags = parse_hex(data, at + 2, end) if is_hex else parse_count(data, at, end)
        return flags & 255 if flags >= 0 else INVALID
    flags = flag_letters(data, at, end)
    return flags if flags >= 0 else INVALID


@helper
def _icmp(data: Array, at: int, end: int, is_packed: bool) -> tuple[int, int]:
    """The type and code, from a port that is `type.code` or else perhaps 256 * type + code."""
    point = at
    while point < end and data[point] != ord(".") and data[point] != ord(","):
        point += 1
    kind = _number(data, at, point, 0xFFFF)
    code = _number(data, point + 1, end, 255) if point < end else 0
    if kind > 255 or (is_packed and kind >= 0 and not code):
        return kind >> 8, kind & 255
    return kind, code


@kernel
def _fill(
    data: Array,
    spelled: Spelled,
    counted: tuple[Array, ...],
    protocols: Array,
    src: Array,
    dst: Array,
    times: Times,
    is_packed: bool,
    parts: Array,
    faults: Array,
) -> None:
    """A row's fault is 1 + the spelled value that is bad."""
    for row in range(np.uint64(len(parts))):
        part, proto, marks = parts[row], protocols[row], times[2][row]
        src_port = dst_port = flags = fault = 0
        if proto == TCP or proto == UDP:
            src_port = _number(data, *span(spelled[_SRC_PORT], row), 0xFFFF)
            dst_port = _number(data, *span(spelled[_DST_PORT], row), 0xFFFF)
            flags = _flags(data, *span(spelled[_FLAGS], row)) if proto == TCP else 0
            if min(src_port, dst_port, flags) == INVALID:
                fault = 1 + (
                    _SRC_PORT if src_port == INVALID else _DST_PORT if flags >= 0 else _FLAGS
                )
        elif proto == ICMP or proto == ICMP6:
            proto, src_port = ICMP, _number(data, *span(spelled[_ICMP_TYPE], row), 255)
            dst_port = _number(data, *span(spelled[_ICMP_CODE], row), 255)
            bad = _ICMP_TYPE if src_port == INVALID else _ICMP_CODE
            if src_port == UNKNOWN:
                src_port, dst_port = _icmp(data, *span(spelled[_DST_PORT], row), is_packed)
                bad = _DST_PORT
            fault = 1 + bad if min(src_port, dst_port) == INVALID else 0
        faults[row] = fault

        packets, size = counted[0][row], counted[1][row]
        back_packets, back_size = max(counted[2][row], 0), max(counted[3][row], 0)
        two_way = back_packets > 0 or back_size > 0
        # A two-way record mixes both sides' flags, and these could be a refusal or a reset.
        if proto == TCP and (
            not flags or (two_way and flags & (FIN | PUSH | ACK | RST | SYN) == ACK | RST | SYN)
        ):
            marks, flags = marks | NO_FLAGS, 0
        marks |= 0 if two_way else ONE_WAY
        side = set_ends(part, proto & 255, src[row], src_port, dst[row], dst_port, marks)
        # Firewalls export bytes without packets.
        set_side(part, side, True, packets if packets or not size else UNKNOWN, size, flags)
        back_packets = back_packets if back_packets or not back_size else UNKNOWN
        set_side(part, 1 - side, two_way, back_packets, back_size, (flags & ~RST) * two_way)
        set_times(part, times[0][row], times[1][row])


def _fill_parts(values: Values, times: Times, parts: Array) -> None:
    faults = np.empty(len(parts), np.uint8)
    is_packed = values.names["dst_port"].lower() == "dp" or "milliseconds" in values.names
    _fill(
        values.spans.data, tuple(map(values.bounds, _SPELLED)), tuple(map(values.counts, _COUNTED)),
        values.protocols, values.addresses("src_ip"), values.addresses("dst_ip"), times, is_packed,
        parts, faults,
    )  # fmt: skip
    if values.records.bad.any():
        lengths = [ends - befores for befores, ends in map(values.bounds, ("src_ip", "dst_ip"))]
        values.records.pass_over(np.maximum(*lengths) <= 1, "without addresses")
    values.records.pass_over(values.protocols >= NOT_IP, "not IP")
    for number, (role, field) in enumerate(zip(_SPELLED, _EXPECTED, strict=True)):
        values.reject(faults == 1 + number, role, field)


def _label(column: str, names: Mapping[str, str]) -> tuple[str, Change] | None:
    def unset_as_null(labels: pa.Array) -> pa.Array:
        import pyarrow.compute as pc

        return pc.if_else(pc.equal(labels, "<none>"), None, labels)

    return (names[column], unset_as_null) if column == "label" and column in names else None


_REMARKS = re.compile(
    rb"\W*(Summary|No match(ing|ed) flows|flows\W+bytes\W+packets\W+avg_bps.*|\d+(\W+\d+){5})\W*",
    re.I,
)
NETFLOW = Dialect(_fill_parts, _REMARKS, _label)
