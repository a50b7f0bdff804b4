"""A sensor's pipeline, kept as a snapshot and a journal of what it has been given since."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from botsieve.archive import UnreadableError
from botsieve.arrays import to_arrow
from botsieve.errors import BotsieveError, ModelError, PluginError
from botsieve.incidents.revision import Revision
from botsieve.pipeline import Pipeline, Scored
from botsieve.triage.allow import Allowlist
from botsieve.watching.database import StateError
from botsieve.watching.repeats import Repeats
from botsieve.watching.setup import Setup
from botsieve.watching.store import Record, Store, pack, unpack
from botsieve.workers import Workers

_SMALL_BYTES = 2 << 20
"""A journal of this size is not worth a snapshot, however small that is."""
_MAX_UNSAVED_BYTES = 64 << 20
_KEPT_FLOWS = 1000
Given = tuple[pa.RecordBatch, str, list[str]]
"""Flows, their series, and the sensor's other series."""


class History:
    def __init__(self, sensor: str, key: str, setup: Setup, store: Store, workers: Workers) -> None:
        self.key = key
        """What the store keeps it under."""
        self._sensor, self._store, self._workers = sensor, store, workers
        self.setup, self.pipeline = setup, setup.pipeline(sensor)
        self._repeats, self._allowed = Repeats(), Allowlist()
        self._unsaved: list[Any] | None = None
        """The journal's next entries; None if the next commit takes a snapshot."""
        self._unsaved_bytes = self._journal_bytes = self.snapshot_bytes = 0
        self._latest: deque[pa.RecordBatch] = deque(maxlen=8)
        self.repeated = 0

    def restore(self, name: str, tell: Callable[..., None]) -> None:
        """The journal is replayed with the models and rules that it was first judged by."""
        path = self._store.snapshot_path(name)
        if not path.exists():
            tell("history_lost", f"{path} is gone; going on with no history of earlier flows")
            return
        try:
            saved, exact = self._store.read_snapshot(name), True
            try:
                self.setup = self.setup.as_it_was(saved["setup"])
            except ModelError as error:
                exact = False
                if next(self._store.journal(self.key), None):
                    tell("history_changed", f"{error}; the latest flows were judged again")
            self.pipeline = self.setup.pipeline(self._sensor)
            self.pipeline.set_state(saved["pipeline"])
            self._repeats.set_state(saved["repeats"])
            self.allow(Allowlist.from_state(saved["allowed"]))
            self._replay()
        except (BotsieveError, UnreadableError, LookupError, TypeError, ValueError) as error:
            raise StateError(
                f"cannot go on from {path}: {error}. Restore it, or delete that file to go on "
                f"from the same place in the logs with no history of earlier flows"
            ) from None
        self._unsaved, self._unsaved_bytes = [] if exact else None, 0
        self.snapshot_bytes = path.stat().st_size

    def _replay(self) -> None:
        for data in self._store.journal(self.key):
            self._journal_bytes += len(data)
            for entry in unpack(data)["entries"]:
                if isinstance(entry, tuple):
                    self._repeats.add(*entry)
                    deque(self.pipeline.run([entry[0]], self._workers), 0)
                else:
                    self.allow(Allowlist.from_state(entry["allowed"]))

    def run(self, given: Iterable[Given]) -> Iterator[Scored]:
        def batches() -> Iterator[pa.RecordBatch]:
            for read, series, rivals in given:
                flows = self._repeats.new(read, series, rivals)
                self.repeated += len(read) - len(flows)
                if flows:
                    self._repeats.add(flows, series, rivals)
                    self._note((flows, series, rivals), flows.get_total_buffer_size())
                    self._latest.append(flows)
                    yield flows

        yield from self.pipeline.run(batches(), self._workers)
        # They were judged, so no failure is to be found in them. A few serve to try out a model.
        if self._latest and (len(self._latest) > 1 or len(self._latest[0]) > _KEPT_FLOWS):
            last = self._latest[-1]
            self._latest.clear()
            self._latest.append(last.take(to_arrow(np.arange(len(last))[-_KEPT_FLOWS:])))

    def allow(self, allowed: Allowlist) -> list[Revision]:
        if allowed.rules or self._allowed.rules:
            self._note({"allowed": allowed.get_state()}, 0)
        self._allowed = allowed
        return self.pipeline.allow(allowed)

    def _note(self, entry: Any, size: int) -> None:
        self._unsaved_bytes += size
        # While catching up, the flows between two commits can outweigh the whole history.
        if self._unsaved_bytes > min(
            max(self.snapshot_bytes // 2, _SMALL_BYTES), _MAX_UNSAVED_BYTES
        ):
            self._unsaved = None
        elif self._unsaved is not None:
            self._unsaved.append(entry)

    def _successor(self, setup: Setup) -> Pipeline:
        pipeline = setup.pipeline(self._sensor)
        try:
            pipeline.set_state(self.pipeline.get_state())
        except BotsieveError as error:
            raise StateError(
                f"sensor {self._sensor!r} cannot keep its history with these settings: {error}"
            ) from None
        return pipeline

    def try_out(self, setup: Setup) -> None:
        """Raise unless a pipeline of `setup` can take over, and judge the latest flows."""
        pipeline = self._successor(setup)
        if pipeline.wanted == self.pipeline.wanted:
            deque(pipeline.run(list(self._latest)[-1:], self._workers), 0)

    def working_models(self) -> list[int]:
        """After a failure: those that can judge the latest flows by themselves."""
        working = []
        for number in range(len(self.setup.models)):
            try:
                pipeline = self.setup.only([number]).pipeline(self._sensor)
                deque(pipeline.run(self._latest, self._workers), 0)
            except PluginError:
                continue
            working.append(number)
        return working

    def change(self, setup: Setup) -> None:
        """Feature sets that both setups use keep their history, and incidents go on."""
        if not setup.judges_as(self.setup, self._sensor):
            self.pipeline, self._unsaved = self._successor(setup), None
            self.allow(self._allowed)
            self._latest.clear()
        self.setup = setup

    @property
    def is_saved(self) -> bool:
        return self._unsaved == []

    def prepare(self, change: Record, final: bool) -> None:
        """Add a journal entry or a snapshot. After a `final` one, nothing needs replaying."""
        size = self._journal_bytes + self._unsaved_bytes
        if self._unsaved is None or size > (0 if final else max(self.snapshot_bytes, _SMALL_BYTES)):
            document = {
                "setup": self.setup.get_state(self._sensor),
                "pipeline": self.pipeline.get_state(),
                "repeats": self._repeats.get_state(),
                "allowed": self._allowed.get_state(),
            }
            change.snapshot = self._store.write_snapshot(self.key, document)
        elif self._unsaved:
            change.journal = pack({"entries": list(_joined(self._unsaved))})

    def committed(self, change: Record) -> None:
        self._unsaved, self._unsaved_bytes = [], 0
        self._journal_bytes += len(change.journal)
        if change.snapshot:
            self._journal_bytes = 0
            self.snapshot_bytes = self._store.snapshot_path(change.snapshot).stat().st_size


def _joined(entries: list[Any]) -> Iterator[Any]:
    """Each batch carries its dictionaries, which outweigh a few flows."""
    for key, alike in groupby(
        entries, lambda entry: entry[1:] if isinstance(entry, tuple) else None
    ):
        if key is None:
            yield from alike
        else:
            yield pa.concat_batches([entry[0] for entry in alike]), *key
