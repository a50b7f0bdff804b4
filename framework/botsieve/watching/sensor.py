"""One watched sensor. Its positions, history and events are committed together."""

import time
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from functools import partial
from typing import Any

from botsieve.contracts import Event, Wanted
from botsieve.jsonl import EventLines
from botsieve.parsing.tabular.names import wants_dataset
from botsieve.pipeline import Pipeline
from botsieve.reading.sensors import with_sensor
from botsieve.settings import url_scheme
from botsieve.tailing.lookout import Lookout
from botsieve.tailing.tailer import Tailer
from botsieve.transports import links_among
from botsieve.watching.histories import Histories, Services
from botsieve.watching.history import Given
from botsieve.watching.intake import Intake
from botsieve.watching.setup import Setup
from botsieve.watching.store import Record
from botsieve.watching.streams import Streams
from botsieve.watching.vitals import Vitals

_COMMIT_SECONDS = 1.0
"""How long flows that led to no event may go uncommitted. After a crash they are read again."""
_IDLE_BYTES_PER_SECOND = 100_000
"""Of its sources' state, which a sensor with no events rewrites at most this fast."""
_MAX_WAIT_SECONDS = 30.0
_COMMIT_SHARE = 0.1
"""Of the time, at most, that commits take while catching up."""
_MAX_EVENTS = 50_000
_MAX_SHOWN = 20


class Sensor:
    def __init__(self, name: str, setup: Setup, services: Services) -> None:
        store, tell, self._allowed = services.store, partial(services.tell, name), services.allowed
        self.name, saved = name, store.load(name)
        tracks = filter(None, saved.tracks.values())
        lookout = Lookout(tracks, saved.progress.get("lookout", {}), store.folder, tell)
        self.tailer = Tailer(lookout, tell)
        self.streams = Streams(saved.progress.get("streams", {}), tell, services.wake)
        with store.reporting():
            self.histories = histories = Histories(name, setup, saved, services)
            self.intake = Intake(self.tailer, self.streams, saved, services.workers, tell)
        self._wanted = _wanted(histories.own.pipeline, histories.splits)
        self.intake.bind(setup, self._wanted)
        self.is_new = not saved.snapshot
        self.vitals = Vitals(self.intake.totals, tell)
        self.events: list[Sequence[Event]] = []
        """Not yet committed. Incidents are in lists, and verdicts in `EventLines`."""
        self._status: dict[str, Any] = saved.progress.get("status", {})
        self._read_at: float | None = self._status.get("read_at")
        self._behind_since: float | None = None
        self._committed_at = self._commit_seconds = self._worked = 0.0

    def try_out(self, setup: Setup) -> None:
        """Raise if this sensor could not go on with `setup`."""
        for name, history in self.histories.all.items():
            if not setup.judges_as(history.setup, name):
                history.try_out(setup)
        current = {track.series for track in self.tailer.shown()} | self.streams.series
        for series in current & self.intake.feeds.keys():
            self.intake.feeds[series].try_out(setup.sources, setup.pipeline(self.name).wanted)

    def change(self, setup: Setup, paths: Sequence[str], archives: bool, splits: bool) -> None:
        """With `splits`, flows belong to the sensor that their column names."""
        wanted = _wanted(setup.pipeline(self.name), splits)
        self.streams.follow(links_among(paths, setup.settings, setup.registry))
        files = [path for path in paths if not url_scheme(path)]
        self.tailer.lookout.follow(files, setup.sources, wanted, archives)
        self.tailer.retry()
        self.tailer.look()
        if wanted != self._wanted:
            self._judge(self.intake.flush())
        for history in self.histories.all.values():
            history.change(setup)
        self.histories.splits, self._wanted = splits, wanted
        self.intake.bind(setup, wanted)

    def allow(self, changed: Container[str] | None = None) -> None:
        """Take up the allow-lists of those sensors, or of all."""
        for name, history in self.histories.all.items():
            is_new = changed is None or name in changed
            if is_new and (revisions := history.allow(self._allowed(name))):
                self.events.append([revision.event() for revision in revisions])

    def step(self, seconds: float) -> bool:
        """Read and judge for about so long. Gives whether more is waiting."""
        self.tailer.look()
        lines = self.intake.totals.total()
        self._judge(self.intake.read((began := time.monotonic()) + seconds))
        self._worked += time.monotonic() - began
        if self.intake.totals.total() != lines:
            self._read_at = time.time()
        behind = self.intake.is_behind or self.tailer.waiting_for or self.streams.is_behind
        self._behind_since = (self._behind_since or time.time()) if behind else None
        return self.intake.is_behind

    def _judge(self, given: Iterable[Given]) -> None:
        histories = self.histories
        for scored in histories.run(given):
            self.vitals.add(scored.flows)
            events = scored.events(histories.own.setup.settings.emit)
            if isinstance(events, EventLines):
                self.events += [r if kind == "verdict" else list(r) for kind, r in events.runs()]
            elif events:
                self.events.append(events)
        for history in histories.all.values():
            self.intake.totals["repeated"] += history.repeated
            history.repeated = 0

    def is_due(self) -> bool:
        waited = time.monotonic() - self._committed_at
        if self.intake.is_behind:
            # Among many sensors, most of the wait is the others' turns, and pays for no commit.
            is_paid = (
                self._worked > self._commit_seconds / _COMMIT_SHARE or waited > _MAX_WAIT_SECONDS
            )
            is_wanted = bool(self.events) or waited > _COMMIT_SECONDS
            return (is_paid and is_wanted) or sum(map(len, self.events)) > _MAX_EVENTS
        if self.events:
            return True
        size = sum(feed.saved_bytes for feed in self.intake.feeds.values() if not feed.whole)
        if waited < min(max(_COMMIT_SECONDS, size / _IDLE_BYTES_PER_SECOND), _MAX_WAIT_SECONDS):
            return False
        behind = self._behind_since != self._status.get("behind_since")
        moved = self.streams.changed or bool(self.tailer.catalog.changed)
        return behind or moved or not self.histories.is_saved

    def prepare(self, final: bool) -> Record:
        self._began = time.monotonic()
        catalog, intake = self.tailer.catalog, self.intake
        self.tailer.sync()
        progress = {"totals": intake.totals, "spans": intake.spans, "status": self._describe()}
        change = Record(
            progress | {"lookout": self.tailer.lookout.saved(), "streams": self.streams.saved()},
            {key: catalog.tracks.get(key) for key in catalog.changed},
            {series: feed.dump() for series, feed in intake.feeds.items() if feed.changed},
        )
        self.histories.prepare(change, final)
        return change

    def committed(self, change: Record) -> None:
        self.is_new = False
        self.histories.committed(change)
        self.tailer.catalog.changed.clear()
        self.streams.committed()
        for feed in self.intake.feeds.values():
            feed.changed = False
        self.events, self._status = [], change.progress["status"]
        self._committed_at, self._worked = time.monotonic(), 0.0
        self._commit_seconds = self._committed_at - self._began

    def _describe(self) -> dict[str, Any]:
        unread = {track: self.tailer.unread_bytes(track) for track in self.tailer.shown()}
        unread |= {one.track: one.subscription.unread_bytes for one in self.streams.open}
        pipelines, shed = [one.pipeline for one in self.histories.all.values()], Counter[str]()
        for pipeline in pipelines:
            shed.update(pipeline.shed())
        for feed in self.intake.feeds.values():
            shed.update(feed.shed())
        return {
            "files": [
                {"path": track.path, "flows": track.flows, "rejected": track.rejected}
                | {"other": track.other, "unread_bytes": size}
                for track, size in list(unread.items())[:_MAX_SHOWN]
            ],
            "unread_bytes": sum(unread.values()),
            "behind_since": self._behind_since,
            "read_at": self._read_at,
            "waiting_for": self.tailer.waiting_for,
            "hidden": sum(pipeline.hidden for pipeline in pipelines),
            "shed": shed,
        }

    def close(self) -> None:
        self.intake.close()
        self.tailer.close()
        self.streams.close()


def _wanted(pipeline: Pipeline, splits: bool) -> Wanted:
    plain = pipeline.wanted
    return with_sensor(plain) if splits and not wants_dataset(plain) else plain
