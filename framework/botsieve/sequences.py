"""Lays each host's last flows side by side, for a reducer or detector that reads sequences."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from botsieve.arrays import Array, address_words, numbers
from botsieve.contracts import Stateful
from botsieve.errors import BotsieveError
from botsieve.jit import kernel
from botsieve.schema import Direction
from botsieve.tables import Handle, Table, evict, find, insert, is_full, next_candidate

MAX_BYTES = 64 << 20
"""Of one sensor's history."""
MAX_HOSTS = 1 << 18


def sequence_names(names: Sequence[str], length: int) -> list[str]:
    """Oldest first, as `size[-2]`, `size[-1]`, `size`."""
    earlier = (f"{name}[-{back}]" for back in range(length - 1, 0, -1) for name in names)
    return [*earlier, *names]


def sequence_layout(names: Sequence[str]) -> Array:
    """A `(length, features)` matrix of indexes into `names`, oldest flow first.

    A feature that the earlier flows lack repeats its present value.
    """
    places = {name: place for place, name in enumerate(names)}
    lags = {name: re.fullmatch(r".+\[-(\d\d?)\]", name) for name in names}
    longest = max((int(lag[1]) for lag in lags.values() if lag), default=0)
    present = [name for name in names if not lags[name]]
    return np.array(
        [
            [places.get(f"{name}[-{back}]", places[name]) for name in present]
            for back in range(longest, -1, -1)
        ],
        np.int64,
    )


@kernel
def _extend(
    hosts: Handle, kept: Array, X: Array, src: Array, dst: Array, side: Array, out: Array
) -> None:
    earlier, width = kept.shape[1], kept.shape[2]
    for row in range(len(X)):
        slot = count = 0
        if side[row]:
            ends = src if side[row] == 1 else dst
            slot = find(hosts, ends[row, 0], ends[row, 1], 0)
            if slot:
                hosts[0][slot]["recent"] = 1
            else:
                while is_full(hosts):
                    slot = next_candidate(hosts)
                    if hosts[0][slot]["recent"]:
                        hosts[0][slot]["recent"] = 0
                    else:
                        evict(hosts, slot)
                slot = insert(hosts, ends[row, 0], ends[row, 1], 0)
            count = hosts[0][slot]["count"]
            hosts[0][slot]["count"] = count + 1
        for step in range(max(earlier - count, 0), earlier):
            for column in range(width):
                out[row, step, column] = kept[slot, (count + step) % earlier, column]
        for column in range(width):
            out[row, earlier, column] = kept[slot, count % earlier, column] = X[row, column]


class Sequences(Stateful):
    """One sensor's history. A flow's host is its local end, or its originator if both are."""

    def __init__(self, length: int, width: int) -> None:
        self._kept: Array = np.zeros((1, length - 1, width), np.float32)
        limit = min(MAX_BYTES // max(self._kept.nbytes, 1), MAX_HOSTS)
        self._hosts = Table([("count", "i8"), ("recent", "i8")], limit)

    @property
    def shed(self) -> int:
        return self._hosts.shed

    def extend(self, X: Array, flows: pa.RecordBatch) -> Array:
        """Each row after those of its host's earlier flows, with NaN where there were none."""
        direction = numbers(flows["direction"], Direction.FOREIGN)
        joins = (direction != Direction.FOREIGN) & ~numbers(flows["stray"], False)
        side = (joins * (1 + (direction == Direction.INBOUND))).astype(np.int64)
        hosts, (slots, earlier, width) = self._hosts.reserve(len(X)), self._kept.shape
        if slots < len(self._hosts.rows):
            self._kept, old = np.zeros((len(self._hosts.rows), earlier, width), "f4"), self._kept
            self._kept[:slots] = old
        out = np.full((len(X), earlier + 1, width), np.nan, np.float32)
        ends = address_words(flows["src_ip"]), address_words(flows["dst_ip"])
        _extend(hosts, self._kept, np.require(X, np.float32, ["C", "W"]), *ends, side, out)
        return out.reshape(len(X), (earlier + 1) * width)

    def get_state(self) -> Any:
        hosts = self._hosts.get_state()
        return {"hosts": hosts, "kept": self._kept[1 : len(hosts["rows"])].copy()}

    def set_state(self, state: Any) -> None:
        if state["kept"].shape != (len(state["hosts"]["rows"]) - 1, *self._kept.shape[1:]):
            raise BotsieveError("the saved sequences do not fit these features")
        self._hosts.set_state(state["hosts"])
        self._kept = np.concatenate([self._kept[:1], state["kept"]], dtype=np.float32)
