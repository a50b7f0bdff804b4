"""What is kept of a packet, and how its bytes are read.

Every read is plain indexing, never `jit.load_word`, so that numba's bounds checks cover it.
"""

import numpy as np

from botsieve.arrays import Array
from botsieve.jit import helper

MICRO = 1_000_000

GOOD, NOT_IP, OTHER_LINK, SHORT, MALFORMED, BAD_TIME, DAMAGED, CUT_OFF = range(8)
"""What became of a record. Those from `SHORT` on are bad, and from `BAD_TIME` on have no time."""

PACKET = np.dtype(
    [
        ("time", "i8"),
        ("start", "i4"),  # Of its captured bytes, in the chunk.
        ("stop", "i4"),
        ("wire", "i4"),
        ("link", "i4"),
        ("addresses", "i8", 4),  # The source's two words, then the destination's.
        ("ports", "i4", 2),
        ("datagram", "i8"),  # For a fragment, a hash of the datagram's identity; otherwise 0.
        ("offset", "i4"),  # The fragment's place and size in the datagram's payload.
        ("piece", "i4"),
        ("more", "?"),
        ("later", "?"),  # A fragment with no transport header.
        ("wrapped", "?"),  # It was taken out of a tunnel.
        ("inner_fragment", "?"),  # The fragment is of this packet, and not of its tunnel's.
        ("one_way", "?"),  # An ICMP message that has no answer.
        ("answers", "?"),  # An NTP server's, which its ports do not show.
        ("outcome", "i1"),
        ("proto", "i2"),
    ],
    align=True,
)
"""Where a packet lies, and which flow it belongs to."""

HEADER = np.dtype(
    [
        ("time", "i8"),
        ("next", "i4"),  # The flow's next packet, in the packet log.
        ("wire", "i4"),
        ("size", "i4"),  # IP bytes.
        ("payload", "i4"),
        ("missing", "i4"),  # Payload that the snap length cut off.
        ("seq", "i4"),
        ("ack", "i4"),
        ("window", "u2"),
        ("urgent", "u2"),
        ("mss", "u2"),
        ("side", "i1"),
        ("control", "i1"),  # Bytes of transport header.
        ("flags", "u1"),
        ("scale", "i1"),  # The window scale option, or -1.
        ("sack_blocks", "i1"),
        ("options", "i1"),
    ],
    align=True,
)
"""What statistics are made of."""
HAS_TIMESTAMP, PERMITS_SACK, HAS_DSACK = 1, 2, 4


@helper
def u8(data: Array, at: int) -> int:
    return np.int64(data[at])  # type: ignore[return-value]


@helper
def be16(data: Array, at: int) -> int:
    return u8(data, at) << 8 | u8(data, at + 1)


@helper
def be32(data: Array, at: int) -> int:
    return be16(data, at) << 16 | be16(data, at + 2)


@helper
def le32(data: Array, at: int) -> int:
    return u8(data, at) | u8(data, at + 1) << 8 | u8(data, at + 2) << 16 | u8(data, at + 3) << 24


@helper
def ahead(first: int, second: int) -> int:
    """How far one TCP sequence number lies after another."""
    return ((np.int64(first) - second + (1 << 31)) & 0xFFFFFFFF) - (1 << 31)  # type: ignore[return-value]
