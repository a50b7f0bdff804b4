"""Leaves out flows that another of a sensor's series of logs has already given."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from botsieve.arrays import Array, to_arrow
from botsieve.contracts import Stateful
from botsieve.reading.overlap import Coverage

_RUN_KEYS, _RUNS = 1 << 19, 8


def source_of(series: str) -> str:
    return series.partition(" ")[0]


class _RecentKeys:
    """The last few million keys, in sorted runs. Small runs are merged as they come."""

    def __init__(self, runs: Iterable[Array] = ()) -> None:
        self.runs = list(runs)

    def add(self, keys: Array, slots: Array) -> None:
        run = np.sort(keys)
        while self.runs and len(self.runs[-1]) < min(2 * len(run), _RUN_KEYS):
            run = np.sort(np.concatenate([self.runs.pop(), run]), kind="stable")
        self.runs.append(run)
        while sum(map(len, self.runs[1:])) > _RUNS * _RUN_KEYS:
            del self.runs[0]

    def has(self, keys: Array, slots: Array) -> Array:
        order = np.argsort(keys)
        keys, found = keys[order], np.zeros(len(keys), np.bool_)
        for run in self.runs:
            found[order] |= run.take(np.searchsorted(run, keys), mode="clip") == keys
        return found


class Repeats(Stateful):
    """`score` reads the better series twice to find what it holds. Here, the first to come wins."""

    def __init__(self) -> None:
        self._keys: dict[tuple[str, bool], _RecentKeys] = {}

    def _coverage(self, series: str, rival: str) -> Coverage:
        same_program = source_of(series) == source_of(rival)
        return Coverage(same_program, self._keys.setdefault((series, same_program), _RecentKeys()))

    def new(self, flows: pa.RecordBatch, series: str, rivals: list[str]) -> pa.RecordBatch:
        if not rivals:
            return flows
        repeated = np.any([self._coverage(rival, series).has(flows) for rival in rivals], axis=0)
        return flows.filter(to_arrow(~repeated))

    def add(self, flows: pa.RecordBatch, series: str, rivals: list[str]) -> None:
        for rival in {source_of(one) == source_of(series): one for one in rivals}.values():
            self._coverage(series, rival).add(flows)

    def get_state(self) -> Any:
        return {name: keys.runs for name, keys in self._keys.items()}

    def set_state(self, state: Any) -> None:
        self._keys = {name: _RecentKeys(runs) for name, runs in state.items()}
