"""Recognises a sensor that sees one direction only, so that silence is not taken for failure."""

import logging
from typing import Any

import numpy as np
import pyarrow as pa

from botsieve.arrays import Array, numbers, to_arrow
from botsieve.contracts import Stateful
from botsieve.jit import helper, kernel
from botsieve.schema import TCP

log = logging.getLogger(__name__)
BARE_PACKET_BYTES = 80
"""IPv6 and TCP headers with options, and no payload."""
_MEMORY, _ENOUGH = 256, 5


@helper
def conversed(proto: int, packets: int, size: int) -> bool:
    """Only a TCP call that was answered goes on to send data, or more than its retries."""
    return (proto == TCP) & ((packets > 2) & (size > BARE_PACKET_BYTES * packets) | (packets > 12))


@kernel
def _watch(state: Array, columns: Any, blind: Array) -> int:
    proto, packets, sizes, back = columns
    conversations, halves, count = state[0], state[1], 0
    for row in range(np.uint64(len(blind))):
        seen = conversed(proto[row], packets[row], sizes[row])
        conversations += seen
        halves += seen & (back[row] == 0)
        if conversations == _MEMORY:
            conversations, halves = conversations // 2, halves // 2
        blind[row] = (back[row] == 0) & (halves >= _ENOUGH) & (2 * halves > conversations)
        count += blind[row]
    state[0], state[1] = conversations, halves
    return count


class Sight(Stateful):
    """While most TCP conversations lack their answers, a missing answer is unknown, not zero."""

    def __init__(self) -> None:
        self._state = np.zeros(2, np.int64)
        self._told = False

    def correct(self, flows: pa.RecordBatch) -> pa.RecordBatch:
        columns = [numbers(flows[n]) for n in ("proto", "src_packets", "src_bytes", "dst_packets")]
        blind = np.empty(flows.num_rows, np.bool_)
        if not _watch(self._state, tuple(columns), blind):
            return flows
        if not self._told:
            self._told = True
            log.warning("the sensor sees one direction only; missing answers count as unknown")
        rows = np.arange(flows.num_rows)
        # A TCP caller's own flags still show whether it was answered.
        unknown = {"dst_packets": blind, "dst_bytes": blind, "state": blind & (columns[0] != TCP)}
        for name, mask in unknown.items():
            if (at := flows.schema.get_field_index(name)) >= 0:
                flows = flows.set_column(at, name, flows[name].take(to_arrow(rows, valid=~mask)))
        return flows

    def get_state(self) -> Any:
        return self._state.tolist()

    def set_state(self, state: Any) -> None:
        self._state[:] = state
