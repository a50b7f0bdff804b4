"""Turns a table's cells into the columns that are wanted, under the rules that hold for logs."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from botsieve.arrays import Array, numbers, present, text_bytes, to_arrow
from botsieve.blocks import PADDING
from botsieve.contracts import MAX_PROBLEMS, Parsed, Wanted
from botsieve.errors import SourceError
from botsieve.parsing.convert import Converter, complaint, typed_column
from botsieve.parsing.fields import Field, Type, column_field
from botsieve.parsing.spans import RECORD, Spans, empty_marks
from botsieve.parsing.tabular.cells import Cells
from botsieve.parsing.tabular.names import (
    NUMBER,
    find_columns,
    find_usual,
    lacking_for_flows,
    listed,
    not_flows,
    own_name,
    wants_dataset,
)
from botsieve.parsing.tabular.spelling import Style, read_numbers, read_times
from botsieve.parsing.values import MICRO, MILLISECONDS_FROM
from botsieve.schema import ADDRESS, FLOW_COLUMNS, flow_batch

_PER_MICROSECOND = {"s": 1e-6, "ms": 1e-3, "us": 1, "ns": 1000}
_NUMBER = Field(Type.TEXT, "a number")
_NO_NUMBERS = "every column of numbers is empty"
_SPREADSHEET_DAYS = 36_526, 55_153
"""The years 2000 to 2050, as a spreadsheet counts them."""


class Binding:
    """Threads may share one.

    A dataset's time and endpoints are taken where they can be read, and are otherwise null.
    """

    def __init__(self, names: Sequence[str], wanted: Wanted, row_prefix: str = "") -> None:
        """A dataset's rows that have no id are called by `row_prefix` and their number."""
        self._wanted, self._lenient, self._row_prefix = wanted, set[str](), None
        self.found = find_columns(names, wanted.names)
        if wants_dataset(wanted):
            self._lenient, self._row_prefix = FLOW_COLUMNS.keys() - wanted.required, row_prefix
            usual = {c: name for c, name in find_usual(names).items() if c in wanted.names}
            self.found = usual | {c: n for c, n in self.found.items() if c not in self._lenient}
        if missing := [name for name in wanted.required if name not in self.found]:
            if not wants_dataset(wanted) and lacking_for_flows(names):
                raise SourceError(not_flows(names))
            raise SourceError(f"the table has no column {listed(missing)}")
        self._fields = {column: column_field(column, name) for column, name in self.found.items()}
        self._converters = {
            column: Converter({column: (0, field)}, b"-")
            for column, field in self._fields.items()
            if field.type is not Type.TEXT
        }

    def convert(self, cells: Cells) -> Parsed:
        rows = cells.batch.num_rows
        columns, problems, bad = {}, {}, np.zeros(rows, np.bool_)
        for column, field in self._fields.items():
            field = _NUMBER.named(field.name) if column.startswith(NUMBER) else field
            try:
                columns[column], wrong = self._column(column, field, cells)
            except (pa.ArrowException, SourceError) as error:
                if column in self._lenient:
                    continue
                kind = f"it holds {cells.batch[field.name].type}, not {field.expected}"
                cause = error if isinstance(error, SourceError) else kind
                raise SourceError(f"column {field.name!r}: {cause}") from None
            if column not in self._lenient:
                for row in np.flatnonzero(wrong)[:MAX_PROBLEMS].tolist():
                    value = cells.batch[field.name][row].as_py()
                    problems[int(cells.lines[row])] = complaint(field, value)
                bad |= wrong
        if len(measures := [c for name, c in columns.items() if name.startswith(NUMBER)]) > 2:
            empty = np.all([np.isnan(numbers(column)) for column in measures], axis=0) & ~bad
            problems |= dict.fromkeys(cells.lines[empty][:MAX_PROBLEMS].tolist(), _NO_NUMBERS)
            bad |= empty
        if self._row_prefix is not None and "flow_id" not in columns:
            count = to_arrow(np.arange(rows) + cells.first_row + 1).cast(pa.string())
            columns["flow_id"] = pc.binary_replace_slice(count, 0, 0, self._row_prefix)
        flows = flow_batch(columns, self._wanted.names, rows)
        flows = flows.filter(to_arrow(~bad)) if problems else flows
        parsed = Parsed([flows] if flows else [], int(bad.sum()), list(problems.items()))
        parsed.extend(cells.broken)
        return parsed

    def _column(self, column: str, field: Field, cells: Cells) -> tuple[pa.Array, Array]:
        """The wanted column, and which of its values are bad."""
        given = cells.column(field.name)
        if column.startswith(NUMBER):
            values, bad = read_numbers(given, cells.style)
            return to_arrow(values), bad
        if field.type is Type.TEXT:
            return _other(column, given, cells.style), np.zeros(len(given), np.bool_)
        if given.type == ADDRESS and field.type is Type.ADDRESS:
            return given, ~present(given)
        if field.type is Type.TIME:
            values, bad = self._times(given, cells), np.zeros(len(given), np.bool_)
        elif field.type in (Type.COUNT, Type.SECONDS):
            values, bad = read_numbers(given, cells.style)
            values = np.round(values * MICRO) if field.type is Type.SECONDS else values
        else:
            records = self._converters[column].convert(_spans(given.cast(pa.string())))
            return records.columns[column], records.bad
        known = bad | (values == values)
        good = (field.low <= values) & (values <= field.high) & (values == np.floor(values))
        typed = typed_column(column, field, np.where(good, values, 0).astype(np.int64), good)
        return typed, ~good & (known | field.required)

    def _times(self, given: pa.Array, cells: Cells) -> Array:
        if pa.types.is_timestamp(given.type):
            return _microseconds(given)
        if not pa.types.is_string(given.type):
            values = read_numbers(given, cells.style)[0]
            return np.round(values * np.where(values < MILLISECONDS_FROM / MICRO, MICRO, 1000))
        if cells.style.decimal == ",":
            given = pc.replace_substring_regex(given, r"(\d),(\d)", r"\1.\2")
        usual = self._converters["start"].convert(_spans(given)).columns["start"]
        values = np.where(present(usual), numbers(usual), np.nan)
        first, last = _SPREADSHEET_DAYS
        serial = (first * MICRO <= values) & (values <= last * MICRO)
        if not cells.first_row and len(given) and serial.all() and ":" not in given[0].as_py():
            raise SourceError(
                f"{given[0].as_py()} may count seconds, or a spreadsheet's days; "
                "write times as 2026-01-31 08:00:00"
            )
        if (others := np.isnan(values)).any():
            values[others] = read_times(given.filter(to_arrow(others)), cells.style)
        return values


def _other(column: str, given: pa.Array, style: Style) -> pa.Array:
    """Text, or a measurement that an export carries beside the flow columns."""
    if column in FLOW_COLUMNS or own_name(column):
        return given.cast(pa.string())
    if pa.types.is_floating(given.type):
        return given
    if style.decimal == ",":
        return pc.replace_substring_regex(given, r"^(-?\d+),(\d[\dEe+-]*)$", r"\1.\2")
    return given.cast(pa.string())


def _microseconds(given: pa.Array) -> Array:
    per, ticks = _PER_MICROSECOND[given.type.unit], numbers(given, 0)
    values = (ticks + 500) // 1000 if per == 1000 else np.round(ticks / per)
    return np.where(present(given), values, np.nan)


def _spans(text: pa.Array) -> Spans:
    data, offsets = text_bytes(text)
    padded = np.concatenate([data[offsets[0] : offsets[-1]], np.zeros(PADDING, np.uint8)])
    marks = empty_marks(2, len(text))
    starts = offsets[:-1] - offsets[0]
    marks[:, : len(text)] = starts - 1, starts + np.diff(offsets) * present(text)
    return Spans(
        padded, marks, 2, len(text), np.full(len(text), RECORD, np.uint8), str, bytes.decode
    )
