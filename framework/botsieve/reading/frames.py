"""A table's rows as they stand, from a file, an Arrow table or a pandas DataFrame."""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import pyarrow as pa

from botsieve.contracts import Wanted
from botsieve.parsing.tabular.cells import BATCH_ROWS, Cells, TableSource
from botsieve.parsing.tabular.names import distinct_names, find_columns, wants_dataset
from botsieve.reading.logfile import LogFile
from botsieve.reading.sources import Sources
from botsieve.registry import Entry

HOSTLESS = "{n} row{s} without addresses or a time"
"""The summary's note on a dataset's rows that can get a verdict, but join no incident."""


def is_table(data: Any) -> bool:
    is_column = getattr(data, "ndim", 2) != 2 or isinstance(data, pa.ChunkedArray)
    return hasattr(data, "__arrow_c_stream__") and not is_column


def as_table(data: Any) -> pa.Table:
    """A table from anything that Arrow reads. A DataFrame's named index becomes a column."""
    if not hasattr(data, "reset_index"):
        return pa.table(data)
    index = [name for name in data.index.names if name is not None and name not in data.columns]
    columns = [*((name, data.index.get_level_values(name)) for name in index), *data.items()]
    arrays = []
    for _, values in columns:
        try:
            arrays.append(pa.array(values, from_pandas=True))
        except pa.ArrowException, OverflowError:  # Mixed types: each value speaks for itself.
            arrays.append(pa.array(values.astype("string"), from_pandas=True))
    return pa.table(arrays, [str(name) for name, _ in columns])


class Frame:
    """A table in memory."""

    file = None
    name = "table"

    def __init__(self, data: Any) -> None:
        table = as_table(data)
        self.names = distinct_names(table.column_names)
        self.table = table.rename_columns(self.names)

    def adapted(self, sources: Sources, wanted: Wanted) -> Frame:
        """With the flow columns' names, if it holds some log's records."""
        if wants_dataset(wanted) or len(find_columns(self.names, ["src_ip", "start"])) == 2:
            return self
        tables = (source.adapt(self.table, wanted) for _, source in sources.available)
        return next((Frame(table) for table in tables if table is not None), self)

    def cells(self, only: Collection[str] = ()) -> Iterator[Cells]:
        for first in range(0, len(self.table), BATCH_ROWS):
            part = self.table.slice(first, BATCH_ROWS)
            batch = pa.record_batch([c.combine_chunks() for c in part.columns], self.names)
            yield Cells(batch, first + np.arange(len(batch)), first)

    def naming_errors(self) -> AbstractContextManager[None]:
        return nullcontext()

    def place(self, line: int) -> str:
        return f"row {line}"


class TableFile:
    """A table in a file."""

    def __init__(self, file: LogFile, entry: Entry, source: TableSource, names: list[str]) -> None:
        self.file, self.name, self.names = file, file.name, names
        self._entry, self._source = entry, source
        self.naming_errors = file.naming_errors

    @classmethod
    def open(cls, file: LogFile, sources: Sources) -> TableFile | None:
        """None if the file holds no table."""
        for entry, source in sources.available:
            if isinstance(source, TableSource):
                with entry.running(), file.naming_errors():
                    if names := source.header(file, file.start()):
                        return cls(file, entry, source, names)
        return None

    def cells(self, only: Collection[str] = ()) -> Iterator[Cells]:
        """Read it inside `naming_errors`."""
        with self._entry.running():
            yield from self._source.cells(self.file, self.file.start(), only)

    def place(self, line: int) -> str:
        return f"{self.name}:{line + 1}"


Table = Frame | TableFile
