"""Recognises flows that another of a sensor's logs has already given."""

import os
import tempfile
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol

import numpy as np
import pyarrow as pa

from botsieve.arrays import Array, numbers
from botsieve.errors import OutputError
from botsieve.hashing import combine, row_hashes
from botsieve.schema import TCP, UDP

_SLOT_SECONDS = 300
_SLACK_SECONDS = 2
_MAX_SLOTS = 2016
"""A week. A flow that claims to be longer covers its last week only."""
_KEYS_PER_RUN = 1 << 21


def record_keys(flows: pa.RecordBatch) -> Array:
    """Equal for one record in any dialect of one program."""
    return row_hashes(flows, ("start", "proto", "src_ip", "src_port", "dst_ip", "dst_port"))


def _connection_keys(flows: pa.RecordBatch) -> Array:
    """Equal for one connection, whichever end a program takes for the originator."""
    protocol = numbers(flows["proto"])
    has_ports = (protocol == TCP) | (protocol == UDP)
    src, dst = (
        combine(row_hashes(flows, [f"{side}_ip"]), numbers(flows[f"{side}_port"]) * has_ports)
        for side in ("src", "dst")
    )
    return combine(src + dst, protocol * has_ports)


def _slots(seconds: Array) -> Array:
    return (seconds // _SLOT_SECONDS).astype(np.int64)


def _mapped(descriptor: int, dtype: np.dtype[np.int64], offset: int, count: int) -> Array:
    with open(descriptor, "rb", closefd=False) as file:
        return np.memmap(file, dtype, "r", offset, count)


class Keys(Protocol):
    """A set of keys, each in a slot of time."""

    def add(self, keys: Array, slots: Array) -> None: ...

    def has(self, keys: Array, slots: Array) -> Array: ...


class _KeySet:
    """Sorted runs of keys, each knowing its span of time, so that a search visits few of them.

    Long runs are kept in a temporary file, and mapped only while they are searched.
    """

    def __init__(self) -> None:
        self._runs: list[tuple[Callable[[], Array], int, int]] = []
        self._descriptor: int | None = None
        self._loose: list[tuple[Array, int, int]] = []

    def add(self, keys: Array, slots: Array) -> None:
        self._loose.append((keys, slots.min(), slots.max()))
        if sum(len(part[0]) for part in self._loose) >= _KEYS_PER_RUN:
            self._seal()

    def _seal(self) -> None:
        if self._loose:
            keys, firsts, lasts = zip(*self._loose, strict=True)
            run = np.sort(np.concatenate(keys))
            load = self._spill(run) if len(run) >= _KEYS_PER_RUN else run.view
            self._runs.append((load, min(firsts), max(lasts)))
            self._loose = []

    def _spill(self, run: Array) -> Callable[[], Array]:
        try:
            if self._descriptor is None:
                with tempfile.TemporaryFile() as created:
                    self._descriptor = os.dup(created.fileno())
                weakref.finalize(self, os.close, self._descriptor)
            with open(self._descriptor, "ab", closefd=False) as file:
                offset = file.tell()
                file.write(run.data)
        except OSError as error:
            raise OutputError(f"cannot write a temporary file: {error.strerror}") from None
        return partial(_mapped, self._descriptor, run.dtype, offset, len(run))

    def has(self, keys: Array, slots: Array) -> Array:
        self._seal()
        found = np.zeros(len(keys), np.bool_)
        order = np.argsort(keys)
        for load, first, last in self._runs:
            rows = order[((first <= slots) & (slots <= last))[order]]
            if len(rows):
                run = load()
                found[rows] |= run.take(np.searchsorted(run, keys[rows]), mode="clip") == keys[rows]
        return found


class Coverage:
    """The traffic in one series of logs, as seen from another series."""

    def __init__(self, same_program: bool, keys: Keys | None = None) -> None:
        """Different programs cut a connection into different flows, so there it is enough that
        the same endpoints were talking at the time.
        """
        self._same_program = same_program
        self._keys = _KeySet() if keys is None else keys

    def add(self, flows: pa.RecordBatch) -> None:
        start = numbers(flows["start"]) / 1e6
        if self._same_program:
            self._keys.add(record_keys(flows), _slots(start))
            return
        last = _slots(start + np.maximum(numbers(flows["duration"], 0), 0) + _SLACK_SECONDS)
        counts = np.minimum(last - _slots(start - _SLACK_SECONDS) + 1, _MAX_SLOTS)
        if counts.sum() > _KEYS_PER_RUN and len(flows) > 1:  # A long flow has many keys.
            self.add(flows.slice(0, len(flows) // 2))
            self.add(flows.slice(len(flows) // 2))
            return
        back = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        slots = np.repeat(last, counts) - back
        self._keys.add(combine(np.repeat(_connection_keys(flows), counts), slots), slots)

    def has(self, flows: pa.RecordBatch) -> Array:
        slots = _slots(numbers(flows["start"]) / 1e6)
        keys = record_keys(flows) if self._same_program else combine(_connection_keys(flows), slots)
        return self._keys.has(keys, slots)


class Repeats:
    """Notices a later file's first flow inside an earlier file, as when a day's logs were joined.

    From there on the earlier file's flows are remembered, so this takes no first pass.
    """

    def __init__(self, first_flows: Sequence[int | None]) -> None:
        """`first_flows` are the files' first record keys, in the order of reading."""
        known = [(key, place) for place, key in enumerate(first_flows) if key is not None]
        self._keys, self._places = np.array(known, np.int64).reshape(-1, 2).T
        self._of: dict[int, Coverage] = {}
        self._earlier: dict[int, set[int]] = {}

    def covers(self, place: int, flows: pa.RecordBatch) -> list[Coverage]:
        """Take a file's next flows. Give what earlier files are known to share with that file."""
        if (later := self._places > place).any():
            keys, firsts = np.sort(record_keys(flows)), self._keys[later]
            inside = keys.take(np.searchsorted(keys, firsts), mode="clip") == firsts
            for other in self._places[later][inside].tolist():
                self._earlier.setdefault(other, set()).add(place)
                self._of.setdefault(place, Coverage(same_program=True))
        if place in self._of:
            self._of[place].add(flows)
        return [self._of[one] for one in self._earlier.get(place, ())]
