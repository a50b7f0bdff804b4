"""The job behind `correlate`: events from many watchers in, campaigns out."""

import logging
import sqlite3
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from botsieve.campaigns.eventfiles import Line
from botsieve.campaigns.inlets import Inlet, open_inlets
from botsieve.campaigns.sighting import seconds
from botsieve.campaigns.stored import StoredCorrelator
from botsieve.campaigns.topics import GapError
from botsieve.contracts import Event
from botsieve.delivery import Outbox, queue_status
from botsieve.delivery.store import transaction
from botsieve.errors import BotsieveError, OutputError, SourceError
from botsieve.health import health_event
from botsieve.registry import Registry
from botsieve.settings import Settings
from botsieve.summary import MAX_REPORTS_PER_FILE, counted
from botsieve.triage.eventfile import check_incident, native_event
from botsieve.watching.database import NAME, StateError, fact, set_fact
from botsieve.watching.incidents import keep_incidents
from botsieve.watching.signals import Signals
from botsieve.watching.store import Store

log = logging.getLogger(__name__)
POLL_SECONDS = 0.5
_ROUND_BYTES = 16 << 20
"""While catching up, this much is read for one commit, so that few revisions are passing ones."""
_DELIVER_SECONDS, _STOP_SECONDS, _PAUSE_SECONDS, _REPEAT_SECONDS = 10, 2, 5, 3600
_MAX_RECENT, _MAX_NAME = 20, 1000
_POSITIONS = "correlate_positions"


def usable_event(line: bytes) -> Event:
    """Raises ValueError for a line that the correlator could not use."""
    try:
        if (event := native_event(line))["type"] == "incident":
            check_incident(event)
            for time_text in (event.get("time"), event.get("opened") or event["first_seen"]):
                seconds(time_text)
            if not 0 < len(event["id"].encode() + event["sensor"].encode()) <= _MAX_NAME:
                raise ValueError("'id' or 'sensor' is too long")
            if event["severity"] == "none":
                raise ValueError("'severity' is wrong")
    except TypeError, AttributeError, RecursionError:
        raise ValueError("it is not one of botsieve's events") from None
    return event


class Central:
    """Positions, the correlator's state and its new events are committed together."""

    def __init__(
        self,
        texts: Sequence[str],
        settings: Settings,
        folder: Path,
        signals: Signals,
        once: bool = False,
        registry: Registry | None = None,
    ) -> None:
        self._signals, self._once, registry = signals, once, registry or Registry()
        self.counts: Counter[str] = Counter()
        self._pending: list[Event] = []
        self._problems: dict[str, str] = {}
        self._reports: Counter[str] = Counter()
        self._reports_due = 0.0
        self._usable: set[str] = set()
        self._first_bad: dict[str, str] = {}
        with ExitStack() as stack:
            self._inlets = open_inlets(texts, settings, registry, once)
            for inlet in self._inlets:
                stack.callback(inlet.close)
            self._store = store = stack.enter_context(closing(Store(folder)))
            with store.reporting():
                if fact(store.connection, "paths"):
                    raise StateError(
                        f"{folder} is a watcher's; give correlate a --state of its own"
                    )
                self._positions: dict[str, Any] = fact(store.connection, _POSITIONS) or {}
                self._recent: list[Event] = fact(store.connection, "health") or []
                for inlet in self._inlets:
                    inlet.resume(self._positions.get(inlet.name))
                self.correlator = StoredCorrelator(store.connection, settings.campaigns)
                self._outbox = Outbox(folder / NAME, settings, registry)
                stack.callback(self._outbox.close)
            self.close = stack.pop_all().close

    def run(self) -> None:
        self._outbox.start()
        while not self._signals.stop:
            behind = self._turn()
            while (trouble := self._commit()) and not (self._once or self._signals.stop):
                self._trouble("disk", "disk", f"{trouble}; reading waits for room")
                self._signals.wait(_PAUSE_SECONDS)
            if trouble:
                raise StateError(trouble)
            self._problems.pop("disk", None)
            if not behind and self._once:
                break
            if not behind:
                self._signals.wait(POLL_SECONDS)
        self._finish(self._once and not self._signals.stop)

    def _turn(self) -> bool:
        """Read from each inlet in turn. True if one has more."""
        events: list[Event] = []
        size, reading = 0, list(self._inlets)
        while reading and size < _ROUND_BYTES and not self._signals.stop:
            before = size
            for inlet in list(reading):
                lines = self._read(inlet)
                size += sum(len(line) for _, line in lines or ())
                events += self._parse(inlet, lines or [])
                if lines is None or inlet.caught_up:
                    reading.remove(inlet)
            if size == before:
                self._signals.wait(0.002 * bool(reading))  # A server may not have answered yet.
                break
        self._add(self.correlator.add(events))
        return bool(reading)

    def _read(self, inlet: Inlet) -> list[Line] | None:
        try:
            lines = inlet.read()
        except GapError as error:
            self._add([health_event("gap", str(error))])
            return []
        except (BotsieveError, OSError) as error:
            self._trouble(inlet.name, "unreadable", str(error))
            return None
        if inlet.caught_up and not self._once:
            self._problems.pop(inlet.name, None)
        return lines

    def _parse(self, inlet: Inlet, lines: Sequence[Line]) -> list[Event]:
        events = []
        for where, line in lines:
            try:
                events.append(usable_event(line))
            except ValueError as error:
                self.counts["skipped"] += 1
                self._first_bad.setdefault(inlet.name, f"{where}: {error}")
                if (now := time.monotonic()) > self._reports_due:
                    self._reports, self._reports_due = Counter(), now + _REPEAT_SECONDS
                self._reports[inlet.name] += 1
                if self._reports[inlet.name] <= MAX_REPORTS_PER_FILE:
                    log.warning("%s: skipped: %s", where, error)
        self.counts.update("incidents" if one["type"] == "incident" else "other" for one in events)
        self._usable |= {inlet.name} if events else set()
        return [event for event in events if event["type"] in ("incident", "health")]

    def _trouble(self, key: str, kind: str, message: str) -> None:
        """Told once while it lasts."""
        if key not in self._problems:
            self._problems[key] = message
            self._add([health_event(kind, message, severity="high")])

    def _add(self, events: Sequence[Event]) -> None:
        self._pending += events
        for event in events:
            if event["type"] == "health":
                log.warning("%s", event["message"])
                self._recent = [*self._recent, event][-_MAX_RECENT:]

    def _commit(self) -> str | None:
        """Say why not, if it cannot be written. It then stays in memory for the next try."""
        self._add(self._outbox.health())
        positions = self._positions | {inlet.name: inlet.position() for inlet in self._inlets}
        if not (self._pending or self.correlator.changed or positions != self._positions):
            return None
        connection = self._store.connection
        with self._store.reporting():
            try:
                with transaction(connection):
                    self.correlator.save()
                    keep_incidents(connection, self._pending)
                    set_fact(connection, _POSITIONS, positions)
                    set_fact(connection, "health", self._recent)
                    self._outbox.enqueue(connection, self._pending)
            except (OSError, sqlite3.OperationalError) as error:
                return f"cannot write to {self._store.folder}: {getattr(error, 'strerror', error)}"
        self._pending, self._positions = [], positions
        self.correlator.committed()
        self._outbox.wake()
        for inlet in self._inlets:
            try:
                inlet.committed()
            except BotsieveError as error:
                self._trouble(inlet.name, "unreadable", str(error))
        return None

    def _finish(self, once: bool) -> None:
        """With `once`, raise if the job could not be done."""
        delivered = self._outbox.drain(_DELIVER_SECONDS if once else _STOP_SECONDS, patient=once)
        self._commit()
        if delivered:
            self._outbox.drain(_STOP_SECONDS)
        if not once:
            return
        if not delivered:
            waiting = "; ".join(
                f"{one.name} has {counted(one.depth, 'event')} waiting ({one.error})"
                for one in queue_status(self._store.connection)
                if one.depth
            )
            raise OutputError(f"{waiting}; the next run delivers them")
        for problem in self._problems.values():
            raise SourceError(problem)
        for name in self._first_bad.keys() - self._usable:
            raise SourceError(
                f"{name} holds none of botsieve's events ({self._first_bad[name]}); a file sink "
                "writes them, unless its format is cef"
            )
