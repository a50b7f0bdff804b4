"""One watched sensor. Its positions, history and events are committed together."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from botsieve.contracts import Event
from botsieve.jsonl import EventLines
from botsieve.settings import url_scheme
from botsieve.tailing.lookout import Lookout, Tell
from botsieve.tailing.tailer import Tailer
from botsieve.triage.allow import Allowlist
from botsieve.watching.history import Given, History
from botsieve.watching.intake import Intake
from botsieve.watching.setup import Setup
from botsieve.watching.store import Record, Store
from botsieve.watching.streams import Streams, links_among
from botsieve.watching.vitals import Vitals
from botsieve.workers import Workers

_COMMIT_SECONDS = 1.0
"""How long flows that led to no event may go uncommitted. After a crash they are read again."""
_IDLE_BYTES_PER_SECOND = 100_000
"""Of its sources' state, which a sensor with no events rewrites at most this fast."""
_COMMIT_SHARE = 0.1
"""Of the time, at most, that commits take while catching up."""
_MAX_EVENTS = 50_000
_MAX_SHOWN = 20


class Sensor:
    def __init__(
        self,
        name: str,
        setup: Setup,
        store: Store,
        workers: Workers,
        tell: Tell,
        wake: Callable[[], None],
    ) -> None:
        self.name, saved = name, store.load(name)
        tracks = filter(None, saved.tracks.values())
        lookout = Lookout(tracks, saved.progress.get("lookout", {}), store.folder, tell)
        self.tailer = Tailer(lookout, tell)
        self.streams = Streams(saved.progress.get("streams", {}), tell, wake)
        self.history = History(name, setup, store, workers)
        with store.reporting():
            if saved.snapshot:
                self.history.restore(saved.snapshot, tell)
            self.intake = Intake(self.tailer, self.streams, saved, workers, tell)
        self.intake.bind(setup, self.history.pipeline.wanted)
        self.is_new = not saved.snapshot
        self.vitals = Vitals(self.intake.totals, tell)
        self.events: list[Sequence[Event]] = []
        """Not yet committed. Incidents are in lists, and verdicts in `EventLines`."""
        self._status: dict[str, Any] = saved.progress.get("status", {})
        self._read_at: float | None = self._status.get("read_at")
        self._behind_since: float | None = None
        self._committed_at = self._commit_seconds = 0.0

    def try_out(self, setup: Setup) -> None:
        """Raise if this sensor could not go on with `setup`."""
        if not setup.judges_as(self.history.setup, self.name):
            self.history.try_out(setup)
        current = {track.series for track in self.tailer.shown()} | self.streams.series
        for series in current & self.intake.feeds.keys():
            self.intake.feeds[series].try_out(setup.sources, setup.pipeline(self.name).wanted)

    def change(self, setup: Setup, paths: Sequence[str], archives: bool) -> None:
        wanted = setup.pipeline(self.name).wanted
        self.streams.follow(links_among(paths, setup))
        files = [path for path in paths if not url_scheme(path)]
        self.tailer.lookout.follow(files, setup.sources, wanted, archives)
        self.tailer.retry()
        self.tailer.look()
        if wanted != self.history.pipeline.wanted:
            self._judge(self.intake.flush())
        self.history.change(setup)
        self.intake.bind(setup, wanted)

    def allow(self, allowed: Allowlist) -> None:
        if revisions := self.history.allow(allowed):
            self.events.append([revision.event() for revision in revisions])

    def step(self, seconds: float) -> bool:
        """Read and judge for about so long. Gives whether more is waiting."""
        self.tailer.look()
        lines = self.intake.totals.total()
        self._judge(self.intake.read(time.monotonic() + seconds))
        if self.intake.totals.total() != lines:
            self._read_at = time.time()
        behind = self.intake.is_behind or self.tailer.waiting_for or self.streams.is_behind
        self._behind_since = (self._behind_since or time.time()) if behind else None
        return self.intake.is_behind

    def _judge(self, given: Iterable[Given]) -> None:
        history = self.history
        for scored in history.run(given):
            self.vitals.add(scored.flows)
            events = scored.events(history.setup.settings.emit)
            if isinstance(events, EventLines):
                self.events += [r if kind == "verdict" else list(r) for kind, r in events.runs()]
            elif events:
                self.events.append(events)
        self.intake.totals["repeated"] += history.repeated
        history.repeated = 0

    def is_due(self) -> bool:
        waited = time.monotonic() - self._committed_at
        if self.intake.is_behind:
            pace = max(0 if self.events else _COMMIT_SECONDS, self._commit_seconds / _COMMIT_SHARE)
            return waited > pace or sum(map(len, self.events)) > _MAX_EVENTS
        if self.events:
            return True
        size = sum(feed.saved_bytes for feed in self.intake.feeds.values() if not feed.whole)
        if waited < min(max(_COMMIT_SECONDS, size / _IDLE_BYTES_PER_SECOND), 30):
            return False
        behind = self._behind_since != self._status.get("behind_since")
        moved = self.streams.changed or bool(self.tailer.catalog.changed)
        return behind or moved or not self.history.is_saved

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
        self.history.prepare(change, final)
        return change

    def committed(self, change: Record) -> None:
        self.is_new = False
        self.history.committed(change)
        self.tailer.catalog.changed.clear()
        self.streams.committed()
        for feed in self.intake.feeds.values():
            feed.changed = False
        self.events, self._status = [], change.progress["status"]
        self._committed_at = time.monotonic()
        self._commit_seconds = self._committed_at - self._began

    def _describe(self) -> dict[str, Any]:
        unread = {track: self.tailer.unread_bytes(track) for track in self.tailer.shown()}
        unread |= {one.track: one.subscription.unread_bytes for one in self.streams.open}
        shed = self.history.pipeline.shed()
        for feed in self.intake.feeds.values():
            shed |= feed.shed()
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
            "hidden": self.history.pipeline.hidden,
            "shed": shed,
        }

    def close(self) -> None:
        self.intake.close()
        self.tailer.close()
        self.streams.close()
