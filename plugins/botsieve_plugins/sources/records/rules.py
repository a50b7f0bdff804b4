"""Decides which records belong to one connection. The time-outs are Zeek's."""

from typing import Any

from botsieve.jit import helper
from botsieve.schema import TCP, State
from botsieve_plugins.sources.records.part import (
    DIRECTED,
    GUESSED_FLAGS,
    NO_FLAGS,
    ONE_WAY,
    UNKNOWN,
    end_of,
    start_of,
)
from botsieve_plugins.sources.states import ACK, FIN, PUSH, RST, SYN

SECOND = 1_000_000
TCP_IDLE, LOGIN_IDLE, OTHER_IDLE = 300 * SECOND, 3600 * SECOND, 60 * SECOND
SETTLING = 5 * SECOND
"""How long a SYN may be repeated, and how long packets may trail a close."""
EXPORT_DELAY, OTHER_HALF_DELAY = 15 * SECOND, 180 * SECOND
"""How far behind its neighbours a connection's next record may be logged."""
LONGEST_SLICE = 3600 * SECOND
FIRST_PIECE, MAX_DOUBLINGS = 6 * 3600 * SECOND, 4
"""An endless connection comes out in pieces. Each is twice the last, so they have no rhythm."""
WHOLE_PACKETS = 3
"""The fewest that one side of a whole TCP connection sends."""
UNSURE = -1
_PADDED = 46
"""What a bare TCP packet comes to, where Ethernet's padding is counted."""


@helper
def state_by_size(part: Any) -> int:
    """Without flags, the sizes of TCP packets still show an unanswered or refused call."""
    bare = 40 if part["high"][0] == 0 else 60
    for side in range(2):
        packets, other = part["packets"][side], 1 - side
        if packets > 0 and (bare + 4) * packets <= part["bytes"][side] <= (bare + 24) * packets:
            if not part["sent"][other]:
                return State.S0.value
            replies, size = part["packets"][other], part["bytes"][other]
            if replies == packets and (size == bare * replies or size == _PADDED * replies):
                return State.REJ.value
    return UNSURE


@helper
def _idle(part: Any) -> int:
    """The longest pause in one connection. FTP, SSH and telnet sessions wait for a person."""
    if part["proto"] != TCP:
        return OTHER_IDLE
    return LOGIN_IDLE if 21 <= part["port"][0] <= 23 or 21 <= part["port"][1] <= 23 else TCP_IDLE


@helper
def _is_closed(part: Any) -> bool:
    first, second = part["flags"][0], part["flags"][1]
    return ((first | second) & RST | first & second & FIN) != 0  # type: ignore[no-any-return]


@helper
def _is_attempt(part: Any) -> bool:
    if part["marks"] & NO_FLAGS:
        return state_by_size(part) != UNSURE
    return (part["flags"][0] | part["flags"][1]) & (SYN | ACK) == SYN  # type: ignore[no-any-return]


@helper
def _may_open(part: Any) -> bool:
    """Whether a record may hold a connection's first packet. A repeated SYN-ACK does not."""
    if part["marks"] & NO_FLAGS:
        return max(part["packets"][0], part["packets"][1]) >= WHOLE_PACKETS  # type: ignore[no-any-return]
    first, second = part["flags"][0], part["flags"][1]
    only_accepts = (first | second) & (FIN | RST | PUSH | ACK) == ACK
    return (first | second) & SYN != 0 and (first == SYN or second == SYN or not only_accepts)


@helper
def _follows(earlier: Any, later: Any) -> bool:
    gap = start_of(later) - end_of(earlier)
    if gap >= _idle(earlier):
        return False
    if earlier["proto"] != TCP:
        return True
    side = later["caller"]
    if later["marks"] & ONE_WAY and not earlier["sent"][side]:
        return gap <= SETTLING or not (
            _may_open(later) or _is_closed(earlier) or _is_attempt(earlier)
        )
    pause = start_of(later) - earlier["last"][side]
    if pause < 0 or start_of(later) == earlier["first"][side]:
        return True
    # An active time-out cuts a busy connection: the pause is short beside the slice.
    is_cut = max(SECOND, pause) <= 1000 * max(earlier["slice_ms"], later["slice_ms"])
    guessed = later["marks"] & GUESSED_FLAGS != 0
    if _is_closed(earlier):
        return gap <= SETTLING and (not _may_open(later) or (guessed and is_cut))
    if _is_attempt(earlier) and (_may_open(later) or later["marks"] & NO_FLAGS):
        return start_of(later) - start_of(earlier) <= SETTLING
    return not _may_open(later) or guessed or is_cut


@helper
def belongs(flow: Any, part: Any) -> bool:
    """Whether a record with the flow's key is of the same connection."""
    for side in range(2):  # The key has only hashes of the addresses.
        if flow["high"][side] != part["high"][side] or flow["low"][side] != part["low"][side]:
            return False
    earlier, later = (flow, part) if start_of(flow) <= start_of(part) else (part, flow)
    return _follows(earlier, later)


@helper
def _total(first: int, second: int) -> int:
    return UNKNOWN if min(first, second) < 0 else min(first + second, 1 << 61)


@helper
def merge(flow: Any, part: Any) -> None:
    if start_of(part) < start_of(flow) and not flow["marks"] & DIRECTED:
        flow["caller"] = part["caller"]
        flow["marks"] |= part["marks"] & DIRECTED
    if end_of(part) >= end_of(flow) or part["slice_ms"] > flow["slice_ms"]:
        flow["slice_ms"] = part["slice_ms"]
    if not part["marks"] & NO_FLAGS:
        flow["marks"] &= ~NO_FLAGS
    for side in range(2):
        if part["sent"][side] or not part["marks"] & ONE_WAY:
            first, last = part["first"][side], part["last"][side]
            if flow["sent"][side] or not flow["marks"] & ONE_WAY:
                first, last = min(first, flow["first"][side]), max(last, flow["last"][side])
            flow["first"][side], flow["last"][side] = first, last
        flow["packets"][side] = _total(flow["packets"][side], part["packets"][side])
        flow["bytes"][side] = _total(flow["bytes"][side], part["bytes"][side])
        flow["flags"][side] |= part["flags"][side]
        flow["sent"][side] |= part["sent"][side]


@helper
def lacks_half(flow: Any) -> bool:
    return flow["marks"] & ONE_WAY != 0 and not (flow["sent"][0] and flow["sent"][1])


@helper
def is_overdue(flow: Any, part: Any) -> bool:
    """Whether a connection has gone on so long that `part` should begin its next piece."""
    return start_of(part) - start_of(flow) >= FIRST_PIECE << flow["piece"]  # type: ignore[no-any-return]


@helper
def patience(flow: Any) -> int:
    """How long to wait for more of a flow. Its next slice is logged only once that has ended."""
    wait = OTHER_HALF_DELAY if lacks_half(flow) else EXPORT_DELAY
    if flow["proto"] == TCP and (_is_closed(flow) or _is_attempt(flow)):
        return wait + SETTLING + min(1000 * flow["slice_ms"], LONGEST_SLICE) * lacks_half(flow)
    return wait + _idle(flow) + min(1000 * flow["slice_ms"], LONGEST_SLICE)
