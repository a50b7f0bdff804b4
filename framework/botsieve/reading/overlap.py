"""Recognises flows that another of a sensor's logs has already given."""

import numpy as np
import pyarrow as pa

from botsieve.arrays import Array, numbers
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


class _KeySet:
    """Sorted runs of keys, each knowing its span of time, so that a search visits few of them."""

    def __init__(self) -> None:
        self._runs: list[tuple[Array, int, int]] = []
        self._loose: list[tuple[Array, int, int]] = []

    def add(self, keys: Array, slots: Array) -> None:
        self._loose.append((keys, slots.min(), slots.max()))
        if sum(len(part[0]) for part in self._loose) >= _KEYS_PER_RUN:
            self._seal()

    def _seal(self) -> None:
        if self._loose:
            keys, firsts, lasts = zip(*self._loose, strict=True)
            self._runs.append((np.sort(np.concatenate(keys)), min(firsts), max(lasts)))
            self._loose = []

    def has(self, keys: Array, slots: Array) -> Array:
        self._seal()
        found = np.zeros(len(keys), np.bool_)
        order = np.argsort(keys)
        for run, first, last in self._runs:
            rows = order[((first <= slots) & (slots <= last))[order]]
            found[rows] |= run.take(np.searchsorted(run, keys[rows]), mode="clip") == keys[rows]
        return found


class Coverage:
    """The traffic in one series of logs, as seen from another series."""

    def __init__(self, same_program: bool) -> None:
        """Different programs cut a connection into different flows, so there it is enough that
        the same endpoints were talking at the time.
        """
        self._same_program = same_program
        self._keys = _KeySet()

    def add(self, flows: pa.RecordBatch) -> None:
        start = numbers(flows["start"]) / 1e6
        if self._same_program:
            self._keys.add(record_keys(flows), _slots(start))
            return
        last = _slots(start + np.maximum(numbers(flows["duration"], 0), 0) + _SLACK_SECONDS)
        counts = np.minimum(last - _slots(start - _SLACK_SECONDS) + 1, _MAX_SLOTS)
        back = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        slots = np.repeat(last, counts) - back
        self._keys.add(combine(np.repeat(_connection_keys(flows), counts), slots), slots)

    def has(self, flows: pa.RecordBatch) -> Array:
        slots = _slots(numbers(flows["start"]) / 1e6)
        keys = record_keys(flows) if self._same_program else combine(_connection_keys(flows), slots)
        return self._keys.has(keys, slots)
