"""CSV and Parquet tables: the flows that botsieve exports, and datasets of any columns."""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Literal

from botsieve import Input, Parsed, Wanted
from botsieve.errors import SourceError
from botsieve.parsing.tabular.cells import MAX_COLUMNS, SENSOR, Cells, TableSource
from botsieve.parsing.tabular.names import (
    distinct_names,
    find_columns,
    lacking_for_flows,
    not_flows,
)
from botsieve_plugins.sources.table.header import find_header

_PARQUET = b"PAR1\x15"
_FLOW_NAME = re.compile(rb"src[\W_]{0,3}ip")
_HEADER_BYTES = 16 << 10


class Table(TableSource):
    """`decimal` and `day_first` settle 1,234 and 01/02/2026 where a table's other values do not."""

    precedence = -10
    any_column = True

    def __init__(
        self, decimal: Literal[".", ","] | None = None, day_first: bool | None = None
    ) -> None:
        self.decimal, self.day_first = decimal, day_first
        self._notes: Counter[str] = Counter()

    def recognise_file(self, start: bytes, name: str) -> str | None:
        """Flows only. Parquet names its columns at its end, so there `read` has the last word."""
        if start.startswith(_PARQUET):
            return "parquet"
        if _FLOW_NAME.search(start[:_HEADER_BYTES].lower()) and (header := find_header(start)):
            return None if lacking_for_flows(header.cells) else "csv"
        return None

    def explain(self, head: bytes) -> str | None:
        if head.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
            return "it is UTF-16 text; save it as UTF-8"
        if head.startswith(b"PK\x03\x04") and b"xl/" in head:
            return "it is a spreadsheet's workbook; save it as CSV"
        header = find_header(head)
        return not_flows(header.cells) if header else None

    def header(self, file: Input, start: bytes) -> list[str] | None:
        if start.startswith(_PARQUET):
            from botsieve_plugins.sources.table.parquet import parquet_names

            names = parquet_names(file)
        elif header := find_header(start):
            names = distinct_names(header.cells)
        else:
            return None
        if len(names) > MAX_COLUMNS:
            raise SourceError(f"the table has more than {MAX_COLUMNS:,} columns")
        return names

    def cells(self, file: Input, start: bytes, only: Collection[str] = ()) -> Iterator[Cells]:
        if not start.startswith(_PARQUET) and (header := find_header(start)):
            from botsieve_plugins.sources.table.text import text_cells

            style = {"decimal": self.decimal, "day_first": self.day_first}
            return text_cells(
                file, start, header, only, {k: v for k, v in style.items() if v is not None}
            )
        from botsieve_plugins.sources.table.parquet import parquet_cells

        return parquet_cells(file, only)

    def begin(self, head: bytes, wanted: Wanted) -> None:
        self._start, self._wanted = head, wanted

    def read(self, file: Input) -> Iterator[Callable[[], Parsed]]:
        from botsieve.parsing.tabular.order import oldest_first

        return oldest_first(self._tasks(file), self._notes)

    def notes(self) -> Counter[str]:
        return self._notes

    def _tasks(self, file: Input) -> Iterator[Callable[[], Parsed]]:
        from botsieve.parsing.tabular.binding import Binding

        names = self.header(file, self._start) or []
        if lacking_for_flows(names):
            self.empty_hint = not_flows(names)
            yield partial(
                Parsed, other=sum(len(cells.batch) for cells in self.cells(file, self._start))
            )
            return
        binding = Binding(names, self._wanted)
        mixing = SENSOR not in self._wanted.names and find_columns(names, [SENSOR]).get(SENSOR)
        sensors: set[object] = set()
        for cells in self.cells(file, self._start, {*binding.found.values(), mixing or ""}):
            if mixing:
                sensors.update(cells.column(mixing).drop_null().unique().to_pylist())
            if len(sensors) > 1:
                raise SourceError("it holds the flows of several sensors, where one is expected")
            yield partial(binding.convert, cells)
