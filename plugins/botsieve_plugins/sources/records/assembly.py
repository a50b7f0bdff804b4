"""Turns batches of parts into batches of flows. A flow keeps the text of its first record."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from botsieve.arrays import Array, to_arrow
from botsieve.parsing.values import DAY
from botsieve.schema import flow_batch
from botsieve_plugins.sources.records.flows import flow_columns
from botsieve_plugins.sources.records.joiner import Joiner
from botsieve_plugins.sources.records.part import COLUMN, NO_DATE, parts_of

_SPARE_TEXT_ROWS = 1 << 14
_EARLIEST_STEP = -2 * 3600 * 1_000_000
"""Where times have no date, a longer step back is a step into the next day."""


class Assembly:
    def __init__(self) -> None:
        self._joiner = Joiner()
        self._texts: pa.RecordBatch | None = None
        """Labels and the like, for the open flows and some that have gone."""
        self._undated: int | None = None
        """The time given to the latest record that had no date."""

    @property
    def shed(self) -> int:
        return self._joiner.shed

    def add(self, batch: pa.RecordBatch, names: Sequence[str]) -> pa.RecordBatch:
        origin = 0
        if batch.num_columns > 1:
            texts = batch.drop_columns([COLUMN])
            origin = 0 if self._texts is None else len(self._texts)
            self._texts = pa.concat_batches([self._texts, texts]) if origin else texts
        flows = self._flows(self._joiner.add(self._dated(parts_of(batch[COLUMN])), origin), names)
        if self._texts is not None and len(self._texts) > 2 * len(self._joiner) + _SPARE_TEXT_ROWS:
            self._texts = self._texts.take(to_arrow(self._joiner.renumber()))
        return flows

    def drain(self, names: Sequence[str]) -> pa.RecordBatch | None:
        return self._flows(self._joiner.drain(), names) if len(self._joiner) else None

    def _flows(self, joined: Array, names: Sequence[str]) -> pa.RecordBatch:
        columns = flow_columns(joined)
        if self._texts is not None:
            texts = self._texts.take(to_arrow(joined["origin"]))
            columns |= dict(zip(texts.schema.names, texts.columns, strict=True))
        return flow_batch(columns, names, len(joined))

    def _dated(self, parts: Array) -> Array:
        """Count days from 1970-01-01 for times of day."""
        rows = np.flatnonzero(parts["marks"] & NO_DATE)
        if not len(rows):
            return parts
        times = parts["first"][rows, 0]
        before = times[0] if self._undated is None else self._undated
        steps = (np.diff(times, prepend=before) - _EARLIEST_STEP) % DAY + _EARLIEST_STEP
        dated = before + np.cumsum(steps)
        self._undated, parts = int(dated[-1]), parts.copy()
        for name in ("first", "last"):
            parts[name][rows] += (dated - times)[:, None]
        parts.flags.writeable = False
        return parts

    def get_state(self) -> dict[str, Any]:
        return {"joiner": self._joiner.get_state(), "texts": self._texts, "undated": self._undated}

    def set_state(self, state: dict[str, Any]) -> None:
        self._joiner.set_state(state["joiner"])
        self._texts, self._undated = state["texts"], state["undated"]
