"""Keeps batches on disk until their turn comes."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import IO

import pyarrow as pa


class Spill:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._places: dict[Hashable, list[tuple[int, int, bool]]] = defaultdict(list)

    def put(self, key: Hashable, data: pa.RecordBatch | pa.Buffer) -> None:
        if is_batch := isinstance(data, pa.RecordBatch):
            packed = pa.BufferOutputStream()
            with pa.ipc.new_stream(packed, data.schema) as writer:
                writer.write_batch(data)
            data = packed.getvalue()
        self._places[key].append((self._file.seek(0, 2), self._file.write(data), is_batch))

    def take(self, key: Hashable) -> Iterator[pa.RecordBatch | pa.Buffer]:
        """What was put under `key`, in order."""
        for at, size, is_batch in self._places.pop(key, ()):
            self._file.seek(at)
            data = pa.py_buffer(self._file.read(size))
            yield pa.ipc.open_stream(data).read_next_batch() if is_batch else data
