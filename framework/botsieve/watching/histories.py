"""The history of a watched sensor, and of each sensor that a column of its logs names."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from botsieve.pipeline import Scored
from botsieve.reading.sensors import MAX_SENSORS, Naming, split_stream
from botsieve.tailing.lookout import Tell
from botsieve.triage.allow import Allowlist
from botsieve.watching.history import Given, History
from botsieve.watching.setup import Setup
from botsieve.watching.store import Record, Store
from botsieve.watching.vitals import Vitals
from botsieve.workers import Workers


class Services(NamedTuple):
    """What the watcher lends to each sensor. `tell` and `allowed` take a sensor's name first."""

    store: Store
    workers: Workers
    tell: Tell
    allowed: Callable[[str], Allowlist]
    wake: Callable[[], None]


class Histories:
    def __init__(self, name: str, setup: Setup, saved: Record, services: Services) -> None:
        self._name, self._services = name, services
        self.all: dict[str, History] = {}
        self.own = self.latest = self._open(name, setup, saved.snapshot)
        self._counts: dict[str, Counter[str]] = {}
        self._vitals: list[Vitals] = []
        for found, flows in saved.progress.get("found", {}).items():
            self._add(found, setup, services.store.load(self._key(found)).snapshot, flows)
        self.splits: bool = saved.progress.get("splits", False)
        self.taken: Collection[str] = ()
        """The names of the watcher's other sensors."""

    def _key(self, sensor: str) -> str:
        """No name that a user gives holds a tab."""
        return sensor if sensor == self._name else f"{self._name}\t{sensor}"

    def _open(self, sensor: str, setup: Setup, snapshot: str) -> History:
        store, workers, tell, *_ = self._services
        history = History(sensor, self._key(sensor), setup, store, workers)
        if snapshot:
            history.restore(snapshot, partial(tell, sensor))
        self.all[sensor] = history
        return history

    def _add(self, sensor: str, setup: Setup, snapshot: str = "", flows: int = 0) -> History:
        self._counts[sensor] = Counter(flows=flows)
        self._vitals.append(Vitals(self._counts[sensor], partial(self._services.tell, sensor)))
        return self._open(sensor, setup, snapshot)

    @property
    def found(self) -> dict[str, int]:
        """The sensors that the column has named, and their flows."""
        return {sensor: counts["flows"] for sensor, counts in self._counts.items()}

    def run(self, given: Iterable[Given]) -> Iterator[Scored]:
        if not self.splits:
            yield from self.own.run(given)
            return
        for (series, rivals), alike in groupby(given, itemgetter(1, 2)):
            named = split_stream(map(itemgetter(0), alike), self._name, len(self._counts))
            for name, own in groupby(named, itemgetter(0)):
                self.latest = self._history(name)
                for scored in self.latest.run((flows, series, rivals) for _, flows in own):
                    self._counts.get(scored.sensor, Counter())["flows"] += len(scored.flows)
                    yield scored

    def _history(self, written: str) -> History:
        sensor = Naming(self._name, self.taken, ()).of_rows(written)
        if sensor in self.all:
            return self.all[sensor]
        if len(self._counts) >= MAX_SENSORS:
            text = (
                f"its logs have named {MAX_SENSORS:,} sensors; any others' flows count as its own"
            )
            self._services.tell(self._name, "too_many_sensors", text)
            return self.own
        history = self._add(sensor, self.own.setup)
        history.allow(self._services.allowed(sensor))
        return history

    def check(self, silent_seconds: float) -> None:
        for vitals in self._vitals:
            vitals.check_growth(silent_seconds)

    @property
    def is_saved(self) -> bool:
        return all(history.is_saved for history in self.all.values())

    def prepare(self, change: Record, final: bool) -> None:
        change.progress |= {"splits": self.splits, "found": self.found}
        self.own.prepare(change, final)
        for sensor in self._counts:
            self.all[sensor].prepare(part := Record(), final)
            if part.snapshot or part.journal:
                change.parts[self._key(sensor)] = part

    def committed(self, change: Record) -> None:
        for history in self.all.values():
            part = change if history is self.own else change.parts.get(history.key, Record())
            history.committed(part)
