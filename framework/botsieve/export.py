"""Writes flows and verdicts as CSV or Parquet."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa

from botsieve.addresses import address_texts
from botsieve.arrays import packed_text, present, text_array, text_bytes, to_arrow
from botsieve.errors import SettingsError
from botsieve.files import replacing
from botsieve.schema import ADDRESS
from botsieve.times import iso_times

_FORMULA_STARTS = np.isin(np.arange(256), list(b"=+-@\t\r\n'"))
"""With the apostrophe itself, so that a reader can tell which ones were added."""
_ROW_GROUP_ROWS, _ROW_GROUP_VALUES = 1 << 17, 1 << 22


def plain_batch(sensor: str, flows: pa.RecordBatch) -> pa.RecordBatch:
    """Flows as users see them: with their sensor, and with addresses and codes as text."""
    columns = {"sensor": text_array([sensor]).take(to_arrow(np.zeros(flows.num_rows, np.int8)))}
    for name, column in zip(flows.schema.names, flows.columns, strict=True):
        if column.type == ADDRESS:
            column = address_texts(column)
        elif pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        columns[name] = column
    return pa.RecordBatch.from_pydict(columns)


def _inert(text: pa.Array) -> pa.Array:
    """Put an apostrophe before any value that a spreadsheet would run as a formula."""
    data, offsets = text_bytes(text)
    if offsets[0] == offsets[-1]:
        return text
    risky = (offsets[1:] > offsets[:-1]) & _FORMULA_STARTS[data.take(offsets[:-1], mode="clip")]
    if not risky.any():
        return text
    shifted = (offsets + np.concatenate([[0], np.cumsum(risky)])).astype(np.int32)
    return packed_text(np.insert(data, offsets[:-1][risky], ord("'")), shifted, present(text))


def csv_lines(batch: pa.RecordBatch, header: bool = False) -> pa.Buffer:
    import pyarrow.csv

    columns = [
        iso_times(column) if pa.types.is_timestamp(column.type)
        else _inert(column) if pa.types.is_string(column.type)
        else column
        for column in batch.columns
    ]  # fmt: skip
    lines = pa.BufferOutputStream()
    options = pyarrow.csv.WriteOptions(include_header=header, batch_size=4096)
    pyarrow.csv.write_csv(pa.RecordBatch.from_arrays(columns, batch.schema.names), lines, options)
    return lines.getvalue()


class TableWriter:
    """`prepare` may run on any thread; `write` takes its results in order.

    With `aside`, a Parquet row group is written on a thread of its own while the next one fills.
    """

    def __init__(self, file: IO[bytes], schema: pa.Schema, parquet: bool, aside: bool) -> None:
        self._file = file
        self._thread = ThreadPoolExecutor(1, "botsieve-parquet") if parquet and aside else None
        self._writing: Future[None] | None = None
        self._parquet = None
        self._waiting: list[pa.RecordBatch] = []
        if parquet:
            from pyarrow.parquet import ParquetWriter

            repeating = [f.name for f in schema if f.type == pa.string() and f.name != "flow_id"]
            self._parquet = ParquetWriter(
                file,
                schema,
                use_dictionary=repeating,
                write_statistics=["start"],
                write_batch_size=8192,
                data_page_size=64 << 10,  # A page then stays in the cache while it is compressed.
            )
        else:
            empty = [pa.nulls(0, field.type) for field in schema]
            file.write(csv_lines(pa.RecordBatch.from_arrays(empty, schema=schema), header=True))

    def prepare(self, batch: pa.RecordBatch) -> pa.RecordBatch | pa.Buffer:
        return batch if self._parquet else csv_lines(batch)

    def write(self, prepared: pa.RecordBatch | pa.Buffer) -> None:
        if not self._parquet:
            self._file.write(prepared)
            return
        self._waiting.append(prepared)
        rows = sum(map(len, self._waiting))
        if rows >= _ROW_GROUP_ROWS or rows * prepared.num_columns >= _ROW_GROUP_VALUES:
            self._flush()

    def _flush(self) -> None:
        if self._parquet and self._waiting:
            group, self._waiting = pa.Table.from_batches(self._waiting), []
            self._wait()
            if self._thread:
                self._writing = self._thread.submit(self._parquet.write_table, group)
            else:
                self._parquet.write_table(group)

    def _wait(self) -> None:
        if self._writing:
            self._writing.result()

    def close(self) -> None:
        if self._parquet:
            try:
                self._flush()
                self._wait()
            finally:
                if self._thread:
                    self._thread.shutdown()
                self._parquet.close()


@contextmanager
def table_file(path: Path, schema: pa.Schema, aside: bool = False) -> Iterator[TableWriter]:
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise SettingsError(f"{path}: the name must end in .csv or .parquet")
    with replacing(path) as file:
        writer = TableWriter(file, schema, path.suffix.lower() == ".parquet", aside)
        try:
            yield writer
        finally:
            writer.close()
