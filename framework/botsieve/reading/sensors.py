"""Takes exported flows apart again, by the sensor that each row names."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import IO, Any

import numpy as np
import pyarrow as pa

from botsieve.arrays import numbers, to_arrow
from botsieve.contracts import Wanted
from botsieve.errors import SourceError
from botsieve.parsing.tabular.cells import SENSOR, TableSource
from botsieve.parsing.tabular.names import find_columns, lacking_for_flows
from botsieve.reading.frames import Frame, Table, TableFile, is_table
from botsieve.reading.logfile import LogFile
from botsieve.reading.sources import Sources

MAX_SENSORS = 1024
Opened = tuple[Iterator[pa.RecordBatch], Set[str]]


@dataclass(eq=False)
class Group:
    """Files, or a table, that must be read together, and the sensors whose flows they hold."""

    data: Any
    sensors: list[str]


def is_export(file: LogFile, sources: Sources) -> bool:
    """Whether it may be. A file that cannot be read is left for the survey to report."""
    try:
        found = sources.recognise(file.start(), file.name, whole=True)
    except OSError:
        return False
    return bool(found and isinstance(found[1], TableSource))


def _sensors_in(table: Table | None, unnamed: str) -> list[str]:
    """Rows that name none belong to the table's one sensor, or else to `unnamed`."""
    if not table or lacking_for_flows(table.names):
        return []
    found: dict[str | None, None] = {}
    columns = find_columns(table.names, [SENSOR, "src_ip"])  # The second tells the empty rows.
    if column := columns.get(SENSOR):
        with table.naming_errors():
            for cells in table.cells(columns.values()):
                try:
                    named = cells.column(column).cast(pa.string())
                except pa.ArrowException:
                    raise SourceError(f"column {column!r} does not hold text") from None
                found |= dict.fromkeys(named.unique().to_pylist())
                if len(found) > MAX_SENSORS:
                    raise SourceError(f"its column {column!r} names over {MAX_SENSORS:,} sensors")
    names = [name for name in found if name]
    return (names or [unnamed]) if len(names) < 2 else [*{n or unnamed: 0 for n in found}]


def group_by_sensor(data: Frame | Sequence[LogFile], unnamed: str, sources: Sources) -> list[Group]:
    if isinstance(data, Frame):
        return [Group(data.table, _sensors_in(data, unnamed) or [unnamed])]
    groups: list[Group] = []
    others = []
    for file in data:
        try:
            table = TableFile.open(file, sources) if is_export(file, sources) else None
        except SourceError:
            table = None  # The survey reports it.
        if names := _sensors_in(table, unnamed):
            groups = _joined(groups, Group([file], names))
        else:
            others.append(file)
    if all(group.sensors == [unnamed] for group in groups):
        return [Group(list(data), [unnamed])]
    holds_flows = any(file.chosen or is_log(file, sources) for file in others)
    return _joined(groups, Group(others, [unnamed] if holds_flows else groups[0].sensors))


def is_log(file: LogFile, sources: Sources) -> bool:
    try:
        whole = sources.recognise(file.start(), file.name, whole=True)
        found = whole or sources.recognise(file.head(), file.name)
    except OSError:
        return False
    return bool(found and not isinstance(found[1], TableSource))


def _joined(groups: list[Group], new: Group) -> list[Group]:
    sharing = [*(group for group in groups if set(group.sensors) & set(new.sensors)), new]
    files = [file for group in sharing for file in group.data]
    names = [*dict.fromkeys(name for group in sharing for name in group.sensors)]
    rest = [group for group in groups if group not in sharing]
    rest.insert([*groups, new].index(sharing[0]), Group(files, names))
    return rest


@dataclass
class Dealer:
    """Reads a group once. The flows of sensors whose turn has not come wait in `spill`."""

    group: Group
    unnamed: str
    spill: IO[bytes]
    _opened: Opened | None = None
    _waiting: dict[str, list[tuple[int, int]]] = field(default_factory=lambda: defaultdict(list))

    def open(self, sensor: str, wanted: Wanted, reader: Callable[[Any, Wanted], Opened]) -> Opened:
        """Read each sensor's flows to their end before the next one's."""
        asked = replace(wanted, optional=(*wanted.optional, SENSOR))
        self._opened = self._opened or reader(self.group.data, asked)
        return self._batches(sensor, self._opened[0]), self._opened[1]

    def _batches(self, sensor: str, stream: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in stream:
            for name, part in self._parts(batch):
                if name == sensor:
                    yield part
                    continue
                packed = pa.BufferOutputStream()
                with pa.ipc.new_stream(packed, part.schema) as writer:
                    writer.write_batch(part)
                self._waiting[name].append((self.spill.tell(), self.spill.write(packed.getvalue())))
        for at, size in self._waiting[sensor]:
            self.spill.seek(at)
            yield pa.ipc.open_stream(self.spill.read(size)).read_next_batch()

    def _parts(self, batch: pa.RecordBatch) -> Iterator[tuple[str, pa.RecordBatch]]:
        names = self.group.sensors
        places = {name: place for place, name in enumerate(names)}
        coded, other = (
            batch[SENSOR].cast(pa.string()).dictionary_encode(),
            places.get(self.unnamed, 0),
        )
        known = [places.get(name, other) for name in coded.dictionary.to_pylist()]
        owners = np.array([*known, other])[numbers(coded)]
        order = np.argsort(owners, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1):
            yield names[owners[rows[0]]], batch.take(to_arrow(rows))


@dataclass
class Share:
    """One sensor's flows within a group."""

    dealer: Dealer
    sensor: str

    def __iter__(self) -> Iterator[LogFile]:
        """The files that hold them."""
        return iter(() if is_table(data := self.dealer.group.data) else data)
