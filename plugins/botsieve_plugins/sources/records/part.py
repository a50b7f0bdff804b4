"""A part of a connection: one record, or several that have been joined.

Its two sides are in a fixed order, whichever of them called, so that any two parts line up.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from botsieve.arrays import Array, to_arrow
from botsieve.jit import helper, mix
from botsieve.schema import ICMP
from botsieve.tables import record_type
from botsieve_plugins.sources.states import ICMP_PARTNERS

UNKNOWN = -1
"""A port or count that the log does not give."""

DIRECTED = 1
"""The sensor knows that `caller` is the originator."""
ONE_WAY = 2
"""The sensor writes each direction as a record of its own."""
NO_FLAGS = 4
"""The log does not give TCP flags."""
GUESSED_FLAGS = 8
"""The flags stand for a summary such as "established", which later slices repeat."""
NO_DURATION = 16
NO_DATE = 32

FIELDS: list[tuple[Any, ...]] = [
    *((name, "i8", 2) for name in ("high", "low", "first", "last", "packets", "bytes")),
    ("origin", "i8"),  # The row that holds its labels and other text.
    ("port", "i4", 2),
    ("slice_ms", "i4"),  # How long its latest record lasted.
    ("before", "i4"),  # These three belong to the queue.
    ("after", "i4"),
    ("bucket", "i2"),
    ("flags", "u1", 2),
    ("sent", "u1", 2),
    ("proto", "u1"),
    ("marks", "u1"),
    ("caller", "u1"),  # The side that its first record gives as the source.
    ("piece", "u1"),  # How many flows this connection has already given.
    ("reuses", "u1"),  # Counts the earlier connections between the same ports.
]
PART = record_type(FIELDS)
COLUMN = " part"
"""Working columns start with a space, which keeps them apart from a log's own."""
KEY_BITS = 44


@helper
def set_ends(
    part: Any, proto: int, src: Array, src_port: int, dst: Array, dst_port: int, marks: int
) -> int:
    """Fill in a zeroed part's endpoints and key. Give the source's side.

    For ICMP, the ports are the type and the code.
    """
    lone = 0
    if proto == ICMP:
        partner = ICMP_PARTNERS[src_port & 255] if src_port >= 0 else -1
        lone, dst_port = (0, partner) if partner >= 0 else (1, dst_port)
    side = 1 if (src[0], src[1], src_port) > (dst[0], dst[1], dst_port) else 0
    part["high"][side], part["low"][side], part["port"][side] = src[0], src[1], src_port
    part["high"][1 - side], part["low"][1 - side], part["port"][1 - side] = dst[0], dst[1], dst_port
    part["proto"], part["marks"], part["caller"] = proto, marks, side
    part["k0"] = mix(part["high"][0], part["low"][0])
    part["k1"] = mix(part["high"][1], part["low"][1])
    ports = (part["port"][0] + 2) << 17 | (part["port"][1] + 2)
    part["k2"] = (ports << 8 | proto) << 2 | lone << side  # An ICMP error has no reply.
    return side


@helper
def set_side(part: Any, side: int, sent: bool, packets: int, size: int, flags: int) -> None:
    part["sent"][side], part["flags"][side] = sent, flags
    part["packets"][side], part["bytes"][side] = packets, size


@helper
def set_times(part: Any, start: int, duration: int) -> None:
    duration = max(duration, 0)
    part["first"][0] = part["first"][1] = start
    part["last"][0] = part["last"][1] = start + duration
    part["slice_ms"] = min(duration // 1000, 1 << 30)


@helper
def start_of(part: Any) -> int:
    return min(part["first"][0], part["first"][1])  # type: ignore[no-any-return]


@helper
def end_of(part: Any) -> int:
    return max(part["last"][0], part["last"][1])  # type: ignore[no-any-return]


def part_column(parts: Array) -> pa.Array:
    return to_arrow(parts.view(np.uint8).reshape(-1, PART.itemsize), pa.binary(PART.itemsize))


def parts_of(column: pa.Array) -> Array:
    """The reverse of `part_column`."""
    start = column.offset * PART.itemsize
    parts: Array = np.frombuffer(column.buffers()[1], PART, len(column), start)
    parts.flags.writeable = False
    return parts
