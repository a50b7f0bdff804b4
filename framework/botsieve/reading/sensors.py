"""Takes flows apart by the sensor that each row names."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from botsieve.arrays import numbers, text_bytes, to_arrow
from botsieve.contracts import Wanted
from botsieve.errors import SourceError
from botsieve.parsing.tabular.cells import SENSOR, TableSource
from botsieve.parsing.tabular.names import find_columns, lacking_for_flows
from botsieve.reading.frames import Frame, Table, TableFile, is_table
from botsieve.reading.logfile import LogFile
from botsieve.reading.sources import Sources
from botsieve.reading.spill import Spill

MAX_SENSORS = 1024
Opened = tuple[Iterator[pa.RecordBatch], Set[str]]
Named = tuple[str, pa.RecordBatch]
_BATCH_ROWS, _GATHERED_ROWS = 1 << 15, 1 << 20


def with_sensor(wanted: Wanted) -> Wanted:
    return replace(wanted, optional=(*wanted.optional, SENSOR))


def _only_sensor(batch: pa.RecordBatch, unnamed: str) -> str | None:
    """The common case, which needs no hashing and no copy."""
    if SENSOR not in batch.schema.names or batch[SENSOR].null_count == len(batch):
        return unnamed
    if (column := batch[SENSOR]).null_count or column.type != pa.string():
        return None
    data, offsets = text_bytes(column)
    first = data[offsets[0] : offsets[1]].tobytes()
    is_even = (np.diff(offsets) == len(first)).all()
    if is_even and data[offsets[0] : offsets[-1]].tobytes() == first * len(batch):
        return first.decode() or unnamed
    return None


def by_sensor(batch: pa.RecordBatch, unnamed: str) -> Iterator[Named]:
    """Each sensor's rows, in order. Those that name none belong to `unnamed`."""
    if (only := _only_sensor(batch, unnamed)) is not None:
        yield only, batch
        return
    coded = batch[SENSOR].cast(pa.string()).dictionary_encode()
    places: dict[str, int] = {}
    known = [
        places.setdefault(name or unnamed, len(places))
        for name in (*coded.dictionary.to_pylist(), None)
    ]
    names, owners = list(places), np.array(known, np.min_scalar_type(len(known)))[numbers(coded)]
    order = np.argsort(owners, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1):
        yield names[owners[rows[0]]], batch.take(to_arrow(rows))


def split_stream(
    batches: Iterable[pa.RecordBatch], unnamed: str, expected: int = 0
) -> Iterator[Named]:
    """As `by_sensor`. Mixed batches are gathered first, since small ones are slow to score.

    `expected` is how many sensors the log has named before.
    """
    names: set[str] = set()
    waiting: list[pa.RecordBatch] = []

    def counted(name: str) -> str:
        names.add(name)
        if len(names) > MAX_SENSORS:
            raise SourceError(
                f"the column {SENSOR!r} names over {MAX_SENSORS:,} sensors; split the log, or give "
                "all of it one name with --sensor"
            )
        return name

    def release() -> Iterator[Named]:
        gathered, waiting[:] = list(waiting), []
        for _, alike in groupby(gathered, lambda batch: batch.schema):
            for name, part in by_sensor(pa.concat_batches(list(alike)), unnamed):
                for start in range(0, len(part), _BATCH_ROWS):
                    yield counted(name), part.slice(start, _BATCH_ROWS)

    try:
        for batch in batches:
            if not waiting and (only := _only_sensor(batch, unnamed)) is not None:
                yield counted(only), batch
                continue
            waiting.append(batch)
            enough = min(max(len(names), expected) * _BATCH_ROWS // 2, _GATHERED_ROWS)
            if sum(map(len, waiting)) >= enough:
                yield from release()
    except SourceError:
        yield from release()
        raise
    yield from release()


@dataclass(frozen=True)
class Naming:
    """Keeps a name that is found in an input apart from one that another input has."""

    given: str
    others: Collection[str]
    shares: Collection[str]

    def of_share(self, name: str) -> str:
        return f"{self.given}/{name}" if name in self.others else name

    def of_rows(self, name: str) -> str:
        is_taken = name in self.others or (name in self.shares and name != self.given)
        return f"{self.given}/{name}" if is_taken else name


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
    spill: Spill
    _opened: Opened | None = None

    def open(self, sensor: str, wanted: Wanted, reader: Callable[[Any, Wanted], Opened]) -> Opened:
        """Read each sensor's flows to their end before the next one's."""
        self._opened = self._opened or reader(self.group.data, with_sensor(wanted))
        return self._batches(sensor, self._opened[0]), self._opened[1]

    def _batches(self, sensor: str, stream: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        names = self.group.sensors
        for batch in stream:
            for name, part in by_sensor(batch, self.unnamed if self.unnamed in names else names[0]):
                if name == sensor:
                    yield part
                else:
                    self.spill.put(name, part)
        yield from self.spill.take(sensor)


@dataclass
class Share:
    """One sensor's flows within a group."""

    dealer: Dealer
    sensor: str

    def __iter__(self) -> Iterator[LogFile]:
        """The files that hold them."""
        return iter(() if is_table(data := self.dealer.group.data) else data)
