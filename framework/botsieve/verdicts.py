"""Each flow's score, as a table and as events."""

import zlib
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from botsieve.arrays import Array, numbers, text_array, to_arrow
from botsieve.community import community_ids
from botsieve.contracts import Event
from botsieve.export import plain_batch
from botsieve.hashing import hex_texts, row_hashes
from botsieve.jsoncolumns import column_events
from botsieve.jsonl import EventLines
from botsieve.model import Judgement
from botsieve.schema import Direction
from botsieve.times import iso_times

_ENDPOINTS = ("proto", "src_ip", "src_port", "dst_ip", "dst_port")
COLUMNS = ("flow_id", "start", *_ENDPOINTS)
SCHEMA = pa.schema(
    {
        "sensor": pa.string(),
        "flow_id": pa.string(),
        "start": pa.timestamp("us", "UTC"),
        "proto": pa.string(),
        "src_ip": pa.string(),
        "src_port": pa.int64(),
        "dst_ip": pa.string(),
        "dst_port": pa.int64(),
        "score": pa.float64(),
        "flagged": pa.bool_(),
        "family": pa.string(),
    }
)


class Verdicts:
    """One batch's verdicts. A flow has the highest score that any detector gives it."""

    def __init__(self, sensor: str, flows: pa.RecordBatch, judgements: Sequence[Judgement]) -> None:
        self._sensor, self._flows, self._judgements = sensor, flows, judgements
        judged = numbers(flows["direction"]) != Direction.FOREIGN
        scores = np.fmax.reduce([judgement.scores for judgement in judgements])
        self._scores = np.round(scores.astype(np.float64), 6)
        self._judged = judged & ~np.isnan(scores)
        self.flagged: Array = judged & np.any([j.strengths > 0 for j in judgements], axis=0)

    def _families(self) -> pa.Array:
        """The family of a flagged flow, from the surest detector that names one."""
        names: list[str] = []
        picks, best = np.zeros(len(self._scores), np.int64), np.zeros(len(self._scores))
        for judgement in self._judgements:
            if judgement.family is not None:
                surer = judgement.strengths > best
                picks[surer], best[surer] = (
                    len(names) + judgement.family[surer],
                    judgement.strengths[surer],
                )
                names += judgement.families
        if not names:
            return pa.nulls(len(picks), pa.string())
        return text_array(names).take(to_arrow(picks, valid=self.flagged & (best > 0)))

    def batch(self) -> pa.RecordBatch:
        flows = plain_batch(self._sensor, self._flows.select(list(COLUMNS)))
        added = to_arrow(self._scores, valid=self._judged), to_arrow(self.flagged), self._families()
        return pa.RecordBatch.from_arrays([*flows.columns, *added], schema=SCHEMA)

    def lines(self, rows: Array) -> EventLines:
        """The events of these rows, which are in order."""
        flows, batch = self._flows.select(list(COLUMNS)), self.batch()
        if len(rows) < len(flows):
            flows, batch = flows.take(to_arrow(rows)), batch.take(to_arrow(rows))
        hashes = row_hashes(flows, COLUMNS, zlib.crc32(self._sensor.encode()) + 1)
        columns = {"id": hex_texts(hashes), "time": iso_times(batch["start"])}
        columns |= {name: batch[name] for name in SCHEMA.names if name != "start"}
        return column_events("verdict", columns | {"community_id": community_ids(flows)})

    def events(self, rows: Array) -> list[Event]:
        return list(self.lines(rows))
