"""The headers of open flows' packets, kept only for statistics: linked lists in one pool."""

from typing import Any

import numpy as np

from botsieve.arrays import Array
from botsieve.jit import helper, kernel, prefetch
from botsieve_plugins.sources.pcap.connection import Record
from botsieve_plugins.sources.pcap.packet import HEADER

MAX_FLOW_PACKETS = 1 << 18
_USED, _FREE, _COUNT, _LIMIT = range(4)
Handle = tuple[Array, Array]


class PacketLog:
    def __init__(self, limit: int) -> None:
        self._pool: Array = np.zeros(1, HEADER)
        self._counters = np.array([0, 0, 0, limit], np.int64)

    def reserve(self, packets: int, flows: Array) -> Handle:
        """Make room for more packets, if need be by cutting the longest of the flows' logs."""
        _, _, count, limit = self._counters.tolist()
        if limit and count >= limit:
            keep = int(flows["logged"].max())
            while self._counters[_COUNT] > limit * 7 // 8:
                _cut((self._pool, self._counters), flows, keep := keep // 2)
        if (needed := min(count + packets, limit)) >= len(self._pool):
            pool, self._pool = self._pool, np.zeros(min(2 * needed, limit) + 1, HEADER)
            self._pool.view(np.uint8)[: pool.nbytes] = pool.view(np.uint8)
        return self._pool, self._counters

    def get_state(self) -> Any:
        return self._pool[: self._counters[_USED] + 1].copy(), self._counters[:_LIMIT].copy()

    def set_state(self, state: Any) -> None:
        self._pool, self._counters[:_LIMIT] = state[0].copy(), state[1]


@helper
def is_kept(log: Handle) -> bool:
    return log[1][_LIMIT] > 0  # type: ignore[no-any-return]


@helper
def is_crowded(log: Handle) -> bool:
    return 0 < log[1][_LIMIT] <= log[1][_COUNT]  # type: ignore[no-any-return]


@helper
def append(log: Handle, flow: Record, header: Record) -> None:
    pool, counters = log
    flow["log_cut"] |= flow["logged"] == MAX_FLOW_PACKETS
    if flow["log_cut"]:
        return
    place = counters[_FREE]
    if place:
        counters[_FREE] = pool[place]["next"]
        prefetch(pool, counters[_FREE] * pool.itemsize)
    else:
        place = counters[_USED] = counters[_USED] + 1
    counters[_COUNT] += 1
    pool[place] = header
    if flow["logged"]:
        pool[flow["log_last"]]["next"] = place
    else:
        flow["log_first"] = place
    flow["log_last"] = place
    flow["logged"] += 1


@helper
def warm(log: Handle, flow: Record) -> None:
    """Start fetching what `take` will read."""
    prefetch(log[0], flow["log_first"] * log[0].itemsize)
    prefetch(log[0], flow["log_last"] * log[0].itemsize)


@helper
def _release(log: Handle, first: int, last: int, count: int) -> None:
    pool, counters = log
    pool[last]["next"], counters[_FREE] = counters[_FREE], first
    counters[_COUNT] -= count


@helper
def take(log: Handle, flow: Record, out: Array) -> None:
    """Move a flow's packets to the start of `out`."""
    place = flow["log_first"]
    for row in range(flow["logged"]):
        out[row] = log[0][place]
        place = out[row]["next"]
    if flow["logged"]:
        _release(log, flow["log_first"], flow["log_last"], flow["logged"])
    flow["logged"] = 0


@kernel
def _cut(log: Handle, flows: Array, keep: int) -> None:
    pool = log[0]
    for slot in range(len(flows)):
        flow = flows[slot]
        if flow["logged"] > keep:
            last = flow["log_first"]
            for _ in range(keep - 1):
                last = pool[last]["next"]
            _release(log, pool[last]["next"], flow["log_last"], flow["logged"] - keep)
            flow["log_last"], flow["logged"], flow["log_cut"] = last, keep, True
