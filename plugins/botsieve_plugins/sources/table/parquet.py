"""Reads the rows of a Parquet file."""

import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from botsieve import Input
from botsieve.errors import SourceError
from botsieve.parsing.tabular.cells import BATCH_ROWS, Cells
from botsieve.parsing.tabular.names import distinct_names

_CELLS_AT_ONCE = 1 << 21


@contextmanager
def _opened(file: Input) -> Iterator[ParquetFile]:
    """Its index is at its end, so a compressed file is first unpacked to disk."""
    if file.is_pipe:
        raise SourceError("Parquet cannot be read from a pipe; give it as a file")
    try:
        with file.stored() as plain, tempfile.TemporaryFile() as unpacked:
            packed = plain.read(4) != b"PAR1"
            if packed:
                buffer = memoryview(bytearray(1 << 20))
                with file.open() as stream:
                    while size := stream.readinto(buffer):
                        unpacked.write(buffer[:size])
            yield ParquetFile(unpacked if packed else plain)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise SourceError(f"the Parquet file is cut off or damaged ({error!s:.200})") from None


def parquet_names(file: Input) -> list[str]:
    with _opened(file) as parquet:
        return distinct_names(parquet.schema_arrow.names)


def parquet_cells(file: Input, only: Collection[str]) -> Iterator[Cells]:
    with _opened(file) as parquet:
        stored, count = parquet.schema_arrow.names, 0
        names, columns = distinct_names(stored), None
        if only and names == stored:
            names = columns = [name for name in names if name in only]
        rows = min(BATCH_ROWS, _CELLS_AT_ONCE // max(len(names), 1) + 1)
        for batch in parquet.iter_batches(rows, columns=columns, use_threads=False):
            batch.validate(full=True)
            yield Cells(batch.rename_columns(names), count + np.arange(len(batch)), count)
            count += len(batch)
