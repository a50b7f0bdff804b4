"""Reads flows from an Arrow table or a pandas DataFrame, under the rules that hold for logs."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from botsieve.arrays import Array, numbers, present, text_bytes, to_arrow
from botsieve.blocks import PADDING
from botsieve.contracts import MAX_PROBLEMS, Wanted
from botsieve.errors import SourceError
from botsieve.parsing.convert import Converter, complaint, typed_column
from botsieve.parsing.fields import Field, Type, column_field
from botsieve.parsing.spans import RECORD, Spans, empty_marks
from botsieve.parsing.values import MICRO, MILLISECONDS_FROM
from botsieve.reading.sources import Sources
from botsieve.schema import ADDRESS, flow_batch
from botsieve.summary import Summary
from botsieve.workers import Workers

BATCH_ROWS = 32_768
_PER_MICROSECOND = {"s": 1e-6, "ms": 1e-3, "us": 1, "ns": 1000}


def as_table(data: Any) -> pa.Table:
    """A table from anything that Arrow reads. A DataFrame's named index becomes a column."""
    if not hasattr(data, "reset_index"):
        return pa.table(data)
    index = [name for name in data.index.names if name is not None and name not in data.columns]
    columns = [(name, data.index.get_level_values(name)) for name in index]
    arrays = {}
    for name, values in [*columns, *data.items()]:
        try:
            arrays[str(name)] = pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError):  # Mixed types: each value speaks for itself.
            arrays[str(name)] = pa.array(values.astype("string"), from_pandas=True)
    return pa.table(arrays)


class FrameReader:
    def __init__(
        self, data: Any, sources: Sources, wanted: Wanted, workers: Workers, summary: Summary
    ) -> None:
        table = as_table(data)
        if "src_ip" not in table.column_names or "start" not in table.column_names:
            adapted = (source.adapt(table, wanted) for _, source in sources.available)
            table = next((one for one in adapted if one is not None), table)
        missing = [name for name in wanted.required if name not in table.column_names]
        if missing and table.num_columns:
            raise SourceError(f"the table has no column {', '.join(map(repr, missing))}")
        self._table = table.select([name for name in wanted.names if name in table.column_names])
        self._wanted, self._workers, self._summary = wanted, workers, summary
        self.columns = {n for n in self._table.column_names if table[n].null_count < len(table)}
        self._fields = {name: column_field(name, name) for name in self._table.column_names}
        self._converters = {
            name: Converter({name: (0, field)}, b"-") for name, field in self._fields.items()
        }

    def batches(self) -> Iterator[pa.RecordBatch]:
        starts = range(0, len(self._table), BATCH_ROWS)
        first_problem, reports, usable = "", 0, 0
        for flows, skipped, problems in self._workers.run(
            partial(self._convert, start) for start in starts
        ):
            for row, problem in problems[: MAX_PROBLEMS - reports]:
                self._summary.report(f"row {row}", problem)
                first_problem, reports = first_problem or f"row {row}: {problem}", reports + 1
            self._summary.skipped += skipped
            self._summary.flows += flows.num_rows
            usable += flows.num_rows
            if flows.num_rows:
                yield flows
        if first_problem and not usable:
            self._summary.failures.append(f"no row of the table is usable ({first_problem})")

    def _convert(self, start: int) -> tuple[pa.RecordBatch, int, list[tuple[int, str]]]:
        part = self._table.slice(start, BATCH_ROWS)
        columns, problems, bad = {}, {}, np.zeros(len(part), np.bool_)
        for name, field in self._fields.items():
            given = part[name].combine_chunks()
            columns[name], wrong = self._column(name, field, given)
            for row in np.flatnonzero(wrong)[:MAX_PROBLEMS].tolist():
                problems[start + row] = complaint(field, given[row].as_py())
            bad |= wrong
        flows = flow_batch(columns, self._wanted.names, len(part))
        if problems:
            flows = flows.filter(to_arrow(~bad))
        return flows, int(bad.sum()), sorted(problems.items())

    def _column(self, name: str, field: Field, given: pa.Array) -> tuple[pa.Array, Array]:
        """The flow column, and which of its values are bad."""
        if pa.types.is_dictionary(given.type):
            given = given.dictionary_decode()
        if given.type == ADDRESS and field.type is Type.ADDRESS:
            return given, ~present(given)
        try:
            values = _as_numbers(given, field)
            text = None if values is not None else given.cast(pa.string())
        except pa.ArrowException:
            raise SourceError(f"column {name!r} holds {given.type}, not {field.expected}") from None
        if values is None:
            if field.type is Type.TEXT:
                return text, np.zeros(len(given), np.bool_)
            records = self._converters[name].convert(_spans(text))
            return records.columns[name], records.bad
        known = present(given) & (values == values)
        good = known & (field.low <= values) & (values <= field.high) & (values == np.floor(values))
        cells = np.where(good, values, 0).astype(np.int64)
        return typed_column(name, field, cells, good), ~good & (known | field.required)


def _as_numbers(given: pa.Array, field: Field) -> Array | None:
    """Numbers and times in the field's own unit, or None for what has to be read as text."""
    timed = field.type in (Type.TIME, Type.SECONDS)
    if timed and (pa.types.is_timestamp(given.type) or pa.types.is_duration(given.type)):
        per = _PER_MICROSECOND[given.type.unit]
        ticks = numbers(given, 0)
        return (ticks + 500) // 1000 if per == 1000 else np.round(ticks / per)
    numeric = pa.types.is_integer(given.type) or pa.types.is_floating(given.type)
    if field.type in (Type.TEXT, Type.ADDRESS) or not (numeric or pa.types.is_boolean(given.type)):
        return None
    values = numbers(given, 0).astype(np.float64)
    if field.type is Type.TIME:
        return np.round(values * np.where(values < MILLISECONDS_FROM / MICRO, MICRO, 1000))
    return np.round(values * MICRO) if timed else values


def _spans(text: pa.Array) -> Spans:
    data, offsets = text_bytes(pc.fill_null(text, "") if text.null_count else text)
    padded = np.concatenate([data[offsets[0] : offsets[-1]], np.zeros(PADDING, np.uint8)])
    marks = empty_marks(2, len(text))
    marks[:, : len(text)] = offsets[:-1] - offsets[0] - 1, offsets[1:] - offsets[0]
    return Spans(
        padded, marks, 2, len(text), np.full(len(text), RECORD, np.uint8), str, bytes.decode
    )
