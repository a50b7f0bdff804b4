"""What every job needs in order to read flows."""

from collections.abc import Iterator, Set
from typing import Any, Self

import pyarrow as pa

from botsieve.contracts import Wanted
from botsieve.errors import SourceError
from botsieve.reading.paths import find_files
from botsieve.reading.reader import Progress, Reader
from botsieve.reading.sources import Sources
from botsieve.registry import Registry
from botsieve.settings import Settings
from botsieve.summary import Summary, counted
from botsieve.workers import Workers


def is_table(data: Any) -> bool:
    return hasattr(data, "__arrow_c_stream__")


class Inputs:
    """One job's settings, plugins and threads, and its account of what was read."""

    def __init__(
        self, settings: Settings, registry: Registry | None = None, progress: Progress | None = None
    ) -> None:
        self.settings, self.registry = settings, registry or Registry()
        self.workers, self.summary = Workers(settings.threads), Summary()
        self._sources, self._progress = Sources(self.registry, settings.sources), progress

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.workers.close()

    def open(self, data: Any, wanted: Wanted) -> tuple[Iterator[pa.RecordBatch], Set[str]]:
        """The flows of a table or a list of `LogFile`s, and the columns that have values."""
        if is_table(data):
            from botsieve.reading.frames import FrameReader

            frames = FrameReader(data, self._sources, wanted, self.workers, self.summary)
            return frames.batches(), frames.columns
        reader = Reader(data, self._sources, wanted, self.workers, self.summary)
        return reader.batches(self._progress), {c for log in reader.logs for c in log.columns}

    def open_sensor(self, data: Any, wanted: Wanted) -> tuple[Iterator[pa.RecordBatch], Set[str]]:
        """As `open`, for a table or a list of paths, among which there must be a flow log."""
        if is_table(data):
            return self.open(data, wanted)
        summary, files = self.summary, find_files(data)
        before = len(summary.left_alone)
        batches, columns = self.open(files, wanted)
        left_alone = len(summary.left_alone) - before
        nothing = f"no flow log in {', '.join(map(str, data))}, among {counted(len(files), 'file')}"
        if left_alone == len(files):
            raise SourceError(nothing)

        def checked() -> Iterator[pa.RecordBatch]:
            start = len(summary.left_alone)
            yield from batches
            if left_alone + len(summary.left_alone) - start == len(files):
                summary.failures.append(nothing)

        return checked(), columns
