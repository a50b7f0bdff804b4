"""Pairs Suricata's one-way netflow records, and drops those that a flow record repeats.

Suricata writes all the records of a connection together, the originator's netflow record before
the responder's, though other threads' lines may come between. So a netflow record waits until
the log has moved on by `WINDOW_RECORDS` or `WINDOW_MICROSECONDS`.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from botsieve.arrays import Array, numbers, to_arrow
from botsieve.hashing import row_hashes
from botsieve.jit import kernel

WINDOW_RECORDS = 16_384
WINDOW_MICROSECONDS = 60_000_000
_FLOW, _HALF, _REPEATED, _REPLY, _PAIRED = range(5)
_SEEN = np.dtype([("key", np.int64), ("origin", np.int64), ("clock", np.int64), ("role", np.int64)])
_REPLY_COLUMNS = {
    "dst_packets": "src_packets",
    "dst_bytes": "src_bytes",
    " dst_flags": " src_flags",
}


@kernel
def _decide(
    seen: Array, first: int, before: Array, after: Array, final: bool, replies: Array
) -> int:
    """Give the records from `first` on their roles. Return the first that has to wait."""
    for at in range(first, len(seen)):
        record = seen[at]
        if record["role"] != _HALF:
            continue
        earlier = before[at]
        if earlier >= 0 and at - earlier <= WINDOW_RECORDS:
            role = seen[earlier]["role"]
            if role == _FLOW or role == _REPEATED:
                record["role"] = _REPEATED
                continue
        deadline = record["clock"] + WINDOW_MICROSECONDS
        reply, later = -1, after[at]
        for _ in range(8):  # A connection has three records; more are copies.
            if later < 0 or later - at > WINDOW_RECORDS or seen[later]["clock"] > deadline:
                break
            other = seen[later]
            if other["role"] == _FLOW:
                record["role"] = _REPEATED
            elif reply < 0 and other["role"] == _HALF and other["origin"] != record["origin"]:
                reply = later
            later = after[later]
        if record["role"] == _REPEATED:
            continue
        if not final and len(seen) - at <= WINDOW_RECORDS and seen[-1]["clock"] <= deadline:
            return at
        record["role"] = _PAIRED
        if reply >= 0:
            seen[reply]["role"] = _REPLY
            replies[at - first] = reply - first
    return len(seen)


class Pairer:
    def __init__(self) -> None:
        self._seen = np.zeros(0, _SEEN)
        """The latest records, ending with the held ones."""
        self._held: pa.RecordBatch | None = None

    def add(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Take the next records, and give the flows that are complete, in log order."""
        new = np.zeros(batch.num_rows, _SEEN)
        new["key"] = row_hashes(batch, ["flow_id", "start", "proto"])
        new["origin"] = row_hashes(batch, ["src_ip", "src_port"])
        new["role"] = halves = numbers(batch[" half"])
        new["clock"] = np.maximum.accumulate(numbers(batch[" logged"]))
        if len(self._seen):
            new["clock"] = np.maximum(new["clock"], self._seen["clock"][-1])
        self._seen = np.concatenate([self._seen, new])
        if self._held is None and not halves.any():
            self._seen = self._seen[-WINDOW_RECORDS:]
            return batch
        return self._release(
            batch if self._held is None else pa.concat_batches([self._held, batch])
        )

    def flush(self) -> pa.RecordBatch | None:
        return None if self._held is None else self._release(self._held, final=True)

    def _release(self, batch: pa.RecordBatch, final: bool = False) -> pa.RecordBatch:
        seen = self._seen
        order = np.argsort(seen["key"], kind="stable")
        same = np.flatnonzero(np.diff(seen["key"][order]) == 0)
        before, after = np.full((2, len(seen)), -1)
        before[order[same + 1]], after[order[same]] = order[same], order[same + 1]
        first = len(seen) - batch.num_rows
        replies = np.full(batch.num_rows, -1)
        waiting = _decide(seen, first, before, after, final, replies)

        self._held = batch.slice(waiting - first) if waiting < len(seen) else None
        self._seen = seen[max(0, waiting - WINDOW_RECORDS) :]
        rows = np.flatnonzero(np.isin(seen["role"][first:waiting], (_FLOW, _PAIRED)))
        flows = batch.take(to_arrow(rows))
        replies = replies[rows]
        picks = to_arrow(np.where(replies < 0, rows, replies + batch.num_rows))
        for ours, theirs in _REPLY_COLUMNS.items():
            column = pa.concat_arrays([batch[ours], batch[theirs]]).take(picks)
            flows = flows.set_column(flows.schema.get_field_index(ours), ours, column)
        return flows

    def get_state(self) -> Any:
        return {"seen": self._seen.copy(), "held": self._held}

    def set_state(self, state: Any) -> None:
        self._seen, self._held = state["seen"].astype(_SEEN), state["held"]
