"""What every job needs in order to read flows."""

import copy
import logging
import os
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa

from botsieve.blocks import BLOCK_BYTES
from botsieve.contracts import Wanted
from botsieve.errors import BotsieveError, SettingsError, SourceError
from botsieve.parsing.tabular.names import wants_dataset
from botsieve.reading.frames import Frame
from botsieve.reading.frames import is_table as is_table
from botsieve.reading.logfile import LogFile
from botsieve.reading.paths import find_files
from botsieve.reading.reader import Progress, Reader
from botsieve.reading.remote import Backlog, remote_files, shown
from botsieve.reading.sensors import (
    Dealer,
    Named,
    Naming,
    Opened,
    Share,
    group_by_sensor,
    is_export,
    is_log,
    split_stream,
    with_sensor,
)
from botsieve.reading.sources import Sources
from botsieve.reading.spill import Spill
from botsieve.registry import Registry
from botsieve.settings import DEFAULT_SENSOR, Settings
from botsieve.summary import MAX_REPORTS, Summary, counted
from botsieve.transports import Link, is_transport
from botsieve.workers import Workers

if TYPE_CHECKING:
    from botsieve.cluster.session import Session

log = logging.getLogger(__name__)


class Inputs:
    """One job's settings, plugins and threads, and its account of what was read."""

    def __init__(
        self,
        settings: Settings,
        registry: Registry | None = None,
        progress: Progress | None = None,
        outputs: Iterable[Path | None] = (),
    ) -> None:
        """`outputs` are the files that the job will write, which are never taken as input."""
        self.settings, self.registry = settings, registry or Registry()
        self.workers, self.summary = Workers(settings.threads), Summary()
        self.sources, self._progress = Sources(self.registry, settings.sources), progress
        self._scratch = ExitStack()
        self.size, self.is_piped = 0, False
        """Of one of the `parts`: about how many bytes it reads, and whether from a pipe."""
        written = (*outputs, *_sink_files(settings, self.registry))
        self.outputs = [path for path in written if path and os.path.isfile(path)]  # noqa: PTH113

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.workers.close()
        self._scratch.close()

    @cached_property
    def cluster(self) -> Session:
        """The settings' scheduler, which is kept until the job ends."""
        try:
            from botsieve.cluster.session import Session
        except ModuleNotFoundError as error:
            raise SettingsError(
                f'--scheduler needs {error.name}; install it with: pip install "botsieve[cluster]"'
            ) from None
        session = Session(self.settings.scheduler, self.settings.threads)
        return self._scratch.enter_context(closing(session))

    def parts(self, data: Mapping[str, Any]) -> dict[str, Self]:
        """For reading each table or list of files on a thread of its own, with its own account."""
        parts = {name: copy.copy(self) for name in data}
        for name, part in parts.items():
            part.summary, part._scratch = Summary(), self._scratch.enter_context(ExitStack())
            if not is_table(files := data[name]):
                part.size = sum(file.size for file in files)
                part.is_piped = any(file.is_pipe for file in files)
        if len(parts) < 2:
            return parts
        total, lock = sum(part.size for part in parts.values()), threading.Lock()
        read: dict[str, tuple[int, int]] = {}

        def update(name: str, done: int, _: int, flows: int) -> None:
            with lock:
                read[name] = done, flows
                done, flows = map(sum, zip(*read.values(), strict=True))
                if self._progress:
                    self._progress(min(done, total), total, flows)

        for name, part in parts.items():
            part._progress = partial(update, name)
            if part.size * self.workers.threads < total:  # One thread is its share.
                part.workers = Workers(1)
        return parts

    @contextmanager
    def uncounted(self) -> Iterator[None]:
        """For a reading that another one accounts for."""
        kept, self.summary = self.summary, Summary(_reports=MAX_REPORTS)
        try:
            yield
        finally:
            self.summary = kept

    def files(self, paths: Sequence[Any]) -> list[LogFile]:
        """What paths, folders and globs hold, without an earlier run's output among them."""
        if paths and isinstance(paths[0], LogFile):
            return list(paths)
        files = []
        for file in find_files(paths, self._remote):
            if not (file.path and any(map(file.path.samefile, self.outputs))):
                files.append(file)
            elif file.chosen or is_log(file, self.sources):
                raise SettingsError(
                    f"{file.name} is both an input and an output; choose another name"
                )
        return files

    def listed(self, paths: Sequence[Any]) -> list[LogFile]:
        """As `files`, where there has to be one."""
        if not (files := self.files(paths)):
            raise SourceError(f"no flow log in {_where(paths)}, among 0 files")
        return files

    def _remote(self, url: str) -> Iterable[LogFile]:
        if is_transport(url, self.registry):
            return [Backlog(Link(url, self.settings, self.registry))]
        return remote_files(url)

    def rereadable(self, file: LogFile) -> LogFile:
        """The file itself, or a copy on disk of all that a pipe holds."""
        if not file.is_pipe:
            return file
        folder = self._scratch.enter_context(tempfile.TemporaryDirectory(prefix="botsieve-"))
        path, buffer = Path(folder, Path(file.name).name), memoryview(bytearray(BLOCK_BYTES))
        with file.naming_errors(), file.open() as stream, path.open("wb") as saved:
            while size := stream.readinto(buffer):
                saved.write(buffer[:size])
        if file.fault:
            self.summary.cut.append(file.name)
            log.warning("%s: %s", file.name, file.fault)
        return LogFile(str(path))

    def split_sensors(self, sensors: Mapping[str, Any]) -> dict[str, Any]:
        """Give exported flows back to the sensors that they name, for `open_sensor`.

        A name that the user chose replaces an export's one sensor, and goes before its several.
        """
        split: dict[str, Any] = {}
        for given, data in sensors.items():
            for name, own in self._split(given, data).items():
                if name in split and not (isinstance(own, list) and isinstance(split[name], list)):
                    raise SettingsError(
                        f"two inputs both hold the sensor {name!r}; give one of them another name"
                    )
                split[name] = split[name] + own if name in split else own
        return split

    def _split(self, given: str, data: Any) -> dict[str, Any]:
        if is_table(data):
            groups = group_by_sensor(Frame(data), given, self.sources)
        else:
            files = [
                self.rereadable(file) if file.is_pipe and is_export(file, self.sources) else file
                for file in self.listed(data)
            ]
            groups = group_by_sensor(files, given, self.sources)
        shares: dict[str, Any] = {}
        for group in groups:
            if len(group.sensors) == 1:
                shares[group.sensors[0]] = group.data
                continue
            spill = Spill(self._scratch.enter_context(tempfile.TemporaryFile()))  # noqa: SIM115
            dealer = Dealer(group, given, spill)
            shares |= {name: Share(dealer, name) for name in group.sensors}
        if given == DEFAULT_SENSOR:
            return shares
        if len(shares) == 1:
            return dict.fromkeys([given], *shares.values())
        return {n if n == given else f"{given}/{n}": share for n, share in shares.items()}

    def open(self, data: Any, wanted: Wanted) -> Opened:
        """The flows of a table, a `Share` or a list of `LogFile`s, and the columns it has."""
        if isinstance(data, Share):
            return data.dealer.open(data.sensor, wanted, self.open)
        if not is_table(data) and not wants_dataset(wanted):
            reader = Reader(data, self.sources, wanted, self.workers, self.summary)
            return reader.batches(self._progress), {c for one in reader.logs for c in one.columns}
        from botsieve.reading.rows import RowReader, datasets_among

        tables = (
            [Frame(data).adapted(self.sources, wanted)]
            if is_table(data)
            else datasets_among(data, self.sources, wanted, self.summary)
        )
        rows = RowReader(tables, wanted, self.workers, self.summary)
        return rows.batches(), rows.columns

    def open_sensor(self, data: Any, wanted: Wanted) -> Opened:
        """As `open`, also for a list of paths. Among files there must be one that can be read."""
        if is_table(data) or isinstance(data, Share):
            return self.open(data, wanted)
        summary, files = self.summary, self.files(data)
        before = len(summary.left_alone)
        batches, columns = self.open(files, wanted)
        left_alone = len(summary.left_alone) - before
        what = "table with the model's columns" if wants_dataset(wanted) else "flow log"
        nothing = f"no {what} in {_where(data)}, among {counted(len(files), 'file')}"
        if left_alone == len(files):
            raise SourceError(nothing + self._hint(files, wanted))

        def checked() -> Iterator[pa.RecordBatch]:
            start = len(summary.left_alone)
            yield from batches
            if left_alone + len(summary.left_alone) - start == len(files):
                summary.failures.append(nothing)

        return checked(), columns

    def open_named(
        self, name: str, data: Any, wanted: Wanted, naming: Naming
    ) -> tuple[Iterator[Named], Set[str]]:
        """As `open_sensor`, for one of `split_sensors`, and with each batch's sensor.

        Logs that nobody has named are split by their sensor column as they are read.
        """
        if name != DEFAULT_SENSOR or isinstance(data, Share) or wants_dataset(wanted):
            batches, columns = self.open_sensor(data, wanted)
            return ((naming.of_share(name), batch) for batch in batches), columns
        batches, columns = self.open_sensor(data, with_sensor(wanted))
        return ((naming.of_rows(n), batch) for n, batch in split_stream(batches, name)), columns

    def _hint(self, files: Sequence[LogFile], wanted: Wanted) -> str:
        """Why the first table in a folder of them was not taken for flows."""
        table = next((f for f in files if ".csv" in f.name.lower()[-8:]), None)
        if not table or wants_dataset(wanted):
            return ""
        with table.naming_errors():
            return f"; {Path(table.name).name}: {self.sources.explain(table.head())}"


def _sink_files(settings: Settings, registry: Registry) -> Iterator[Path]:
    for sink in settings.sinks:
        from botsieve.delivery.choices import choose

        with suppress(BotsieveError):  # Reported if the job opens its sinks.
            if path := choose(sink, registry).options.get("path"):
                yield Path(str(path))


def _where(data: Sequence[Any]) -> str:
    if data and isinstance(data[0], LogFile):
        return os.path.commonpath([Path(file.name).absolute().parent for file in data])
    return ", ".join(map(shown, data))
