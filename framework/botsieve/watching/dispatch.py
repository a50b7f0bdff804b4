"""Commits what the sensors have done, and passes the events on once that is on disk."""

import logging
import sqlite3
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from botsieve.contracts import Event
from botsieve.delivery import Outbox
from botsieve.delivery.store import transaction
from botsieve.health import health_event
from botsieve.jsonl import EventLines, event_lines
from botsieve.watching.database import fact, set_fact
from botsieve.watching.incidents import keep_incidents
from botsieve.watching.linking import Linker
from botsieve.watching.sensor import Sensor
from botsieve.watching.store import Store

log = logging.getLogger(__name__)
_REPEAT_SECONDS = 3600
_FAILURES = ("unreadable", "plugin_failed", "sensor_failed")
_REPEATING = (*_FAILURES, "not_judged", "disk", "too_many_sensors")
"""Troubles that are found again and again while they last."""
_MAX_RECENT, _MAX_WAITING = 20, 1000


class Dispatch:
    def __init__(self, store: Store, outbox: Outbox, linker: Linker) -> None:
        self._store, self._outbox, self._linker = store, outbox, linker
        self._health: deque[Event] = deque(maxlen=_MAX_WAITING)
        self._recent: list[Event] = fact(store.connection, "health") or []
        self._told: dict[object, float] = {}
        self._facts: dict[str, Any] = {}
        self._stored: dict[str, Any] = {}
        self.failures: list[str] = []
        """The first few things that kept flows from being judged."""

    def tell(self, sensor: str | None, kind: str, message: str, **details: Any) -> None:
        now, key = time.monotonic(), (sensor, kind, details.get("file"), details.get("model"))
        if kind in _REPEATING:
            self._told = {key: due for key, due in self._told.items() if due > now}
            if key in self._told:
                return
            self._told[key] = now + _REPEAT_SECONDS
        if kind in _FAILURES and len(self.failures) < _MAX_RECENT:
            self.failures.append(message)
        self._add(health_event(kind, message, sensor, **details))

    def _add(self, event: Event) -> None:
        self._health.append(event)
        if event["kind"] != "heartbeat":
            log.warning("%s%s", f"{event['sensor']}: " if event["sensor"] else "", event["message"])
            self._recent = [*self._recent, event][-_MAX_RECENT:]
            self.note("health", self._recent)

    def forget_told(self) -> None:
        self._told = {}

    def note(self, name: str, value: Any) -> None:
        """Keep a fact for other commands, from the next commit on."""
        if name in self._facts or name not in self._stored or self._stored[name] != value:
            self._facts[name] = value

    def commit(self, sensor: Sensor | None = None, final: bool = False) -> None:
        """Raises OSError or sqlite3.Error, and can then be called again."""
        for event in self._outbox.health():
            self._add(event)
        linker = self._linker
        runs: list[Sequence[Event]] = list(sensor.events if sensor else ())
        incidents = [e for run in runs if not isinstance(run, EventLines) for e in run]
        linker.expect(incidents)
        if not (sensor or self._health or self._facts or linker.is_due):
            return
        store, connection = self._store, self._store.connection
        change = sensor.prepare(final) if sensor else None
        try:
            with transaction(connection):
                if sensor and change:
                    store.save(sensor.name, change)
                keep_incidents(connection, incidents)
                runs += linker.save(incidents), list(self._health)
                text = b"".join(map(event_lines, runs))
                if text:
                    self._outbox.enqueue(connection, EventLines(text))
                for name, value in self._facts.items():
                    set_fact(connection, name, value)
        finally:
            if change and any(part.snapshot for part in (change, *change.parts.values())):
                with suppress(OSError, sqlite3.Error):
                    store.tidy()
        if sensor and change:
            sensor.committed(change)
        linker.committed()
        self._health.clear()
        self._stored, self._facts = self._stored | self._facts, {}
        if text:
            self._outbox.wake()
