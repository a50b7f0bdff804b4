"""Joins slices and one-way halves into flows, and holds each until the log has moved past it.

Records are taken one at a time, so where a batch ends changes nothing. The log's time is that of
its records' starts: sorted by start or written as they expire, no log is far behind that.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from botsieve.arrays import Array, numbers, to_arrow
from botsieve.clock import TRUSTED_STEP, Clock
from botsieve.jit import helper, kernel
from botsieve.tables import Handle, Table, evict, find, insert, is_full, key_hash, warm_index
from botsieve_plugins.sources.records.flows import originator
from botsieve_plugins.sources.records.part import DIRECTED, FIELDS, KEY_BITS, PART, end_of, start_of
from botsieve_plugins.sources.records.queue import (
    ASIDE,
    BUCKETS,
    bucket_of,
    dequeue,
    empty_queue,
    enqueue,
    first_in,
)
from botsieve_plugins.sources.records.rules import (
    MAX_DOUBLINGS,
    SECOND,
    belongs,
    is_overdue,
    lacks_half,
    merge,
    patience,
)

MAX_OPEN_FLOWS = 1 << 19
WAITING_REUSES = 8
"""How many earlier connections between the same ports may wait for their other half."""
_NOW, _SOONEST, _OPEN, _SHED, _GIVEN = range(5)
_NEVER = 1 << 60
_AHEAD = 8
_FLUSH_ROWS = 1 << 16


@helper
def _release(table: Handle, queue: Array, counters: Array, slot: int, out: Array) -> None:
    out[counters[_GIVEN]] = table[0][slot]
    counters[_GIVEN] += 1
    counters[_OPEN] -= 1
    dequeue(queue, table[0], slot)
    evict(table, slot)


@helper
def _is_recent(flow: Any, now: int) -> bool:
    return 0 <= (end_of(flow) + patience(flow)) // SECOND - now < BUCKETS


@helper
def _release_due(
    table: Handle, queue: Array, counters: Array, until: int, jumped: bool, out: Array
) -> None:
    """Release what is due before `until`, and in a full table what is due first.

    The clock takes a long jump only after a few records, and those have yet to wait their time.
    """
    while (counters[_GIVEN] < len(out)) & (counters[_OPEN] > 0):
        if counters[_SOONEST] >= until and not is_full(table):
            return
        slot = first_in(queue, bucket_of(counters[_SOONEST]))
        if not slot:
            counters[_SOONEST] += 1
        elif jumped and not is_full(table) and _is_recent(table[0][slot], counters[_NOW]):
            dequeue(queue, table[0], slot)
            enqueue(queue, table[0], slot, ASIDE)
            counters[_OPEN] -= 1
        else:
            counters[_SHED] += counters[_SOONEST] >= until
            _release(table, queue, counters, slot, out)


@helper
def _schedule(table: Handle, queue: Array, counters: Array, slot: int) -> None:
    flow, now = table[0][slot], counters[_NOW]
    due = min(max(end_of(flow) // SECOND, now) + patience(flow) // SECOND, now + BUCKETS - 1)
    counters[_SOONEST] = min(counters[_SOONEST], due)
    enqueue(queue, table[0], slot, bucket_of(due))


@helper
def _advance(table: Handle, queue: Array, counters: Array, now: int, out: Array) -> None:
    step, counters[_NOW] = now - counters[_NOW], now
    jumped = not 0 <= step < TRUSTED_STEP // SECOND
    _release_due(table, queue, counters, now if step >= 0 else _NEVER, jumped, out)
    if not counters[_OPEN]:
        counters[_SOONEST] = _NEVER
    while jumped and first_in(queue, ASIDE) > 0:
        slot = first_in(queue, ASIDE)
        dequeue(queue, table[0], slot)
        counters[_OPEN] += 1
        _schedule(table, queue, counters, slot)


@helper
def _earlier_key(part: Any, reuse: int) -> int:
    return part["k2"] | (reuse % WAITING_REUSES + 1) << KEY_BITS  # type: ignore[no-any-return]


@helper
def _match(table: Handle, latest: int, part: Any) -> int:
    """The slot of the connection that a record belongs to, or 0. The nearest in time wins."""
    rows, best = table[0], 0
    for reuse in range(-1, min(rows[latest]["reuses"], WAITING_REUSES)):
        slot = (
            find(table, part["k0"], part["k1"], _earlier_key(part, reuse)) if reuse >= 0 else latest
        )
        if slot and belongs(rows[slot], part):
            distance = abs(start_of(rows[slot]) - start_of(part))
            if not best or distance < abs(start_of(rows[best]) - start_of(part)):
                best = slot
    return best


@helper
def _set_aside(table: Handle, queue: Array, counters: Array, slot: int, out: Array) -> None:
    """Keep a copy of a half whose ports are in use again, since its other half may yet come."""
    rows = table[0]
    flow = rows[slot]
    key = _earlier_key(flow, flow["reuses"])
    oldest = find(table, flow["k0"], flow["k1"], key)
    if oldest:
        _release(table, queue, counters, oldest, out)
    copy = insert(table, flow["k0"], flow["k1"], key)
    rows[copy] = flow
    rows[copy]["k2"] = key
    counters[_OPEN] += 1
    _schedule(table, queue, counters, copy)
    flow["reuses"] += 1 if flow["reuses"] < 2 * WAITING_REUSES - 1 else 1 - WAITING_REUSES


@helper
def _replace(
    table: Handle, queue: Array, counters: Array, slot: int, part: Any, goes_on: bool, out: Array
) -> None:
    """Give a slot to the next connection between its ports, or to its own next piece."""
    flow = table[0][slot]
    caller, piece, key = originator(flow), flow["piece"], flow["k2"]
    if lacks_half(flow) and not goes_on:
        _set_aside(table, queue, counters, slot, out)
    else:
        out[counters[_GIVEN]] = flow
        counters[_GIVEN] += 1
    reuses = flow["reuses"]
    table[0][slot] = part
    flow["reuses"], flow["k2"] = reuses, key
    if goes_on:
        flow["caller"], flow["piece"] = caller, min(piece + 1, MAX_DOUBLINGS)
        flow["marks"] |= DIRECTED


@kernel
def _join(
    table: Handle,
    queue: Array,
    counters: Array,
    parts: Array,
    clock: Array,
    origin: int,
    out: Array,
) -> None:
    rows = table[0]
    for row in range(len(parts)):
        ahead = parts[min(row + _AHEAD, len(parts) - 1)]
        warm_index(table, key_hash(table, ahead["k0"], ahead["k1"], ahead["k2"]))
        part = parts[row]
        _advance(table, queue, counters, clock[row] // SECOND, out)
        latest = find(table, part["k0"], part["k1"], part["k2"])
        match = _match(table, latest, part) if latest else 0
        slot = match or latest
        if slot:
            dequeue(queue, rows, slot)
        else:
            slot = insert(table, part["k0"], part["k1"], part["k2"])
            counters[_OPEN] += 1
        if match and not is_overdue(rows[slot], part):
            merge(rows[slot], part)
        else:
            if latest:
                _replace(table, queue, counters, slot, part, match != 0, out)
            else:
                rows[slot] = part
            rows[slot]["origin"] = origin + row
        _schedule(table, queue, counters, slot)


@kernel
def _drain(table: Handle, queue: Array, counters: Array, out: Array) -> None:
    _release_due(table, queue, counters, _NEVER, False, out)


class Joiner:
    def __init__(self) -> None:
        self._table = Table(FIELDS, MAX_OPEN_FLOWS)
        self._queue = empty_queue()
        self._counters = np.zeros(5, np.int64)
        self._clock = Clock()

    @property
    def shed(self) -> int:
        """How many flows came out before their time, because the table was full."""
        return int(self._counters[_SHED])

    def add(self, parts: Array, origin: int = 0) -> Array:
        """Take the next records, numbered from `origin`, and give the flows that are over."""
        times = {"start": parts["first"][:, 0], "duration": np.zeros(len(parts))}
        clock, _ = self._clock.advance(pa.record_batch({n: to_arrow(v) for n, v in times.items()}))
        out = np.empty(len(self._table) + len(parts), PART)
        table = self._table.reserve(len(parts))
        _join(table, self._queue, self._counters, parts, numbers(clock), origin, out)
        return self._given(out)

    def drain(self) -> Array:
        """The next of the flows that are still open."""
        out = np.empty(min(len(self._table), _FLUSH_ROWS), PART)
        _drain(self._table.reserve(0), self._queue, self._counters, out)
        return self._given(out)

    def _given(self, out: Array) -> Array:
        count, self._counters[_GIVEN] = self._counters[_GIVEN], 0
        return out[:count]

    def __len__(self) -> int:
        return len(self._table)

    def renumber(self) -> Array:
        """Number the open flows' origins from 0, and give the numbers that they had."""
        rows = self._table.rows
        slots = np.flatnonzero(rows["k2"] > 0)  # A part's key never ends in 0.
        origins: Array = rows["origin"][slots]
        rows["origin"][slots] = np.arange(len(slots))
        return origins

    def get_state(self) -> dict[str, Any]:
        return {
            "table": self._table.get_state(),
            "queue": self._queue.copy(),
            "counters": self._counters.copy(),
            "clock": self._clock.get_state(),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self._table.set_state(state["table"])
        self._queue[:], self._counters[:] = state["queue"], state["counters"]
        self._clock.set_state(state["clock"])
