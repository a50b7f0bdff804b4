"""A bounded hash table of fixed-size records, for per-flow loops.

A key is three int64 words, the last one not negative. A record keeps its slot for life, and slots
are handed out in an order that depends only on the inserts and removals. So a table behaves the
same however it was grown, saved or restored. Slot 0 means "none". The owner decides what to evict.
"""

import mmap
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from botsieve.arrays import Array
from botsieve.errors import BotsieveError
from botsieve.jit import helper, kernel, mix, prefetch, stir

Handle = tuple[Array, Array, Array]
"""What a kernel is given: the records, their index, and the counters."""

_USED, _FREE, _COUNT, _HAND, _SHED, _LIMIT, _SEED = range(7)
_SLOT = 0xFFFFFFFF
_VACANT = -1
_HUGE_PAGE_BYTES = 2 << 20


def record_type(fields: Sequence[tuple[Any, ...]]) -> np.dtype[np.void]:
    return np.dtype([("k0", "i8"), ("k1", "i8"), ("k2", "i8"), *fields], align=True)


class Table:
    def __init__(self, fields: Sequence[tuple[Any, ...]], limit: int) -> None:
        self.rows: Array = np.zeros(1, record_type(fields))
        self._index: Array = np.zeros(2, np.int64)
        self._counters = np.zeros(7, np.int64)
        self._counters[_LIMIT] = limit
        # Addresses are an attacker's choice; a secret seed keeps them from piling up in the index.
        self._counters[_SEED] = int.from_bytes(os.urandom(7))

    def __len__(self) -> int:
        return int(self._counters[_COUNT])

    @property
    def shed(self) -> int:
        """How many records were evicted."""
        return int(self._counters[_SHED])

    def reserve(self, inserts: int) -> Handle:
        """Make room for up to `inserts` more records, and give the handle for one kernel call."""
        used, limit = int(self._counters[_USED]), int(self._counters[_LIMIT])
        needed = min(max(used, len(self) + inserts), limit)
        if needed >= len(self.rows):
            capacity = min(limit, 4 ** ((needed.bit_length() + 1) // 2))
            self._move(self.rows[: used + 1], capacity)
        return self.rows, self._index, self._counters

    def _move(self, rows: Array, capacity: int) -> None:
        # Pages of its own cost nothing until they are used, and most room that is reserved for a
        # batch never is. They also start on a cache line.
        pages = mmap.mmap(-1, (capacity + 1) * rows.itemsize, access=mmap.ACCESS_COPY)
        if rows.nbytes > _HUGE_PAGE_BYTES:
            with suppress(AttributeError, OSError):
                pages.madvise(mmap.MADV_HUGEPAGE)
        memory = np.frombuffer(pages, np.uint8)
        memory[: rows.nbytes] = rows.view(np.uint8)
        self.rows = memory.view(rows.dtype)
        self._index = np.zeros(2 << max(capacity - 1, 0).bit_length(), np.int64)
        if len(rows) > 1:
            words = self.rows.view(np.int64).reshape(capacity + 1, -1)
            _reindex((words, self._index, self._counters))

    def get_state(self) -> dict[str, Any]:
        used = int(self._counters[_USED])
        rows = self.rows[: used + 1].view(np.uint8).copy().view(self.rows.dtype)
        return {"rows": rows, "counters": self._counters[:_LIMIT].copy()}

    def set_state(self, state: dict[str, Any]) -> None:
        rows, counters = np.ascontiguousarray(state["rows"]), state["counters"]
        if rows.dtype.descr != self.rows.dtype.descr or len(rows) != counters[_USED] + 1:
            raise BotsieveError("the saved state does not fit this table")
        if counters[_USED] > self._counters[_LIMIT]:
            raise BotsieveError("the saved state is larger than this table's bound")
        self._counters[:_LIMIT] = counters
        self._move(rows.view(self.rows.dtype), len(rows) - 1)


@helper
def key_hash(table: Handle, k0: int, k1: int, k2: int) -> int:
    return stir(mix(k0 ^ table[2][_SEED], k1) ^ k2) & 0x7FFFFFFF


@helper
def _link(index: Array, hashed: int, slot: int) -> None:
    at = hashed & (len(index) - 1)
    while index[at]:
        at = (at + 1) & (len(index) - 1)
    index[at] = hashed << 32 | slot


@kernel
def _reindex(table: Handle) -> None:
    words, index, counters = table
    for slot in range(1, counters[_USED] + 1):
        if words[slot, 2] != _VACANT:
            _link(index, key_hash(table, words[slot, 0], words[slot, 1], words[slot, 2]), slot)


@helper
def holds(table: Handle, slot: int, k0: int, k1: int, k2: int) -> bool:
    """Whether a slot, which may be 0 or out of date, has this key."""
    row = table[0][np.uint64(slot)]
    return (slot != 0) & (row["k0"] == k0) & (row["k1"] == k1) & (row["k2"] == k2)  # type: ignore[no-any-return]


@helper
def find(table: Handle, k0: int, k1: int, k2: int) -> int:
    """The key's slot, or 0."""
    index = table[1]
    hashed = key_hash(table, k0, k1, k2)
    at = hashed & (len(index) - 1)
    while index[at]:
        if index[at] >> 32 == hashed:
            slot: int = index[at] & _SLOT
            if holds(table, slot, k0, k1, k2):
                return slot
        at = (at + 1) & (len(index) - 1)
    return 0


@helper
def size(table: Handle) -> int:
    return table[2][_COUNT]  # type: ignore[no-any-return]


@helper
def slots(table: Handle) -> int:
    """The highest slot that has been in use."""
    return table[2][_USED]  # type: ignore[no-any-return]


@helper
def is_full(table: Handle) -> bool:
    return table[2][_COUNT] >= table[2][_LIMIT]  # type: ignore[no-any-return]


@helper
def insert(table: Handle, k0: int, k1: int, k2: int) -> int:
    """Add a record of zeros under a new key, to a table that is not full. Give its slot."""
    rows, index, counters = table
    slot: int = counters[_FREE]
    if slot:
        counters[_FREE] = rows[slot]["k0"]
        rows[slot] = rows[0]
    else:
        counters[_USED] += 1
        slot = counters[_USED]
    counters[_COUNT] += 1
    row = rows[slot]
    row["k0"], row["k1"], row["k2"] = k0, k1, k2
    _link(index, key_hash(table, k0, k1, k2), slot)
    return slot


@helper
def remove(table: Handle, slot: int) -> None:
    rows, index, counters = table
    row, mask = rows[slot], len(index) - 1
    hole = key_hash(table, row["k0"], row["k1"], row["k2"]) & mask
    while index[hole] & _SLOT != slot:
        hole = (hole + 1) & mask
    at = (hole + 1) & mask
    while index[at]:  # Pull back each later entry whose search would stop at the hole.
        if (at - (index[at] >> 32)) & mask >= (at - hole) & mask:
            index[hole] = index[at]
            hole = at
        at = (at + 1) & mask
    index[hole] = 0
    row["k0"], row["k2"] = counters[_FREE], _VACANT
    counters[_FREE] = slot
    counters[_COUNT] -= 1


@helper
def evict(table: Handle, slot: int) -> None:
    """Remove a record that was still wanted, and count it as shed."""
    remove(table, slot)
    table[2][_SHED] += 1


@helper
def next_candidate(table: Handle) -> int:
    """Each slot in turn, for choosing what to evict. Unless the table is full, some are vacant."""
    counters = table[2]
    counters[_HAND] = counters[_HAND] + 1 if counters[_HAND] < counters[_USED] else 1
    return counters[_HAND]  # type: ignore[no-any-return]


@helper
def warm_index(table: Handle, hashed: int) -> None:
    """Start fetching what `find` will read first."""
    prefetch(table[1], 8 * (hashed & (len(table[1]) - 1)))


@helper
def warm_slot(table: Handle, slot: int) -> None:
    """Start fetching a record, with the cache line in which it ends."""
    rows = table[0]
    for line in range(0, rows.itemsize, 64):
        prefetch(rows, slot * rows.itemsize + line)
    prefetch(rows, (slot + 1) * rows.itemsize - 1)


@helper
def warm_row(table: Handle, hashed: int) -> int:
    """Some time after `warm_index`, start fetching the record. Give its likely slot, or 0."""
    index = table[1]
    at = hashed & (len(index) - 1)
    while index[at] and index[at] >> 32 != hashed:
        at = (at + 1) & (len(index) - 1)
    slot: int = index[at] & _SLOT
    warm_slot(table, slot)
    return slot
