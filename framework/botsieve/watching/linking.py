"""Campaigns among one watcher's sensors, and what `correlate` needs to tell watchers apart."""

import os
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from botsieve.contracts import Event
from botsieve.health import health_event
from botsieve.settings import Settings
from botsieve.watching.database import fact, set_fact
from botsieve.watching.incidents import keep_incidents, stored_incidents
from botsieve.watching.options import PRINTING
from botsieve.watching.store import Store

if TYPE_CHECKING:
    from botsieve.campaigns.stored import StoredCorrelator

_QUICK_SECONDS, _REVISING_SHARE = 0.05, 0.1
"""A large campaign is worked out anew for each change. Where that is slow, changes are gathered."""


class Linker:
    """The correlator is loaded once two sensors have had incidents."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._connection, self.settings = store.connection, settings
        self.watcher: str = fact(store.connection, "watcher") or os.urandom(6).hex()
        """Stands for this state folder."""
        self._stored: set[str] = set(fact(store.connection, "reporting") or ())
        self._sensors = set(self._stored)
        self._correlator: StoredCorrelator | None = None
        self._rules_in_use, self._is_fresh = settings.campaigns, False
        self._pending: list[Event] = []
        self._owed, self._revise_at = False, 0.0
        self.expect([])

    def expect(self, incidents: Sequence[Event]) -> None:
        """Call before the transaction that has these."""
        for sensor in sorted({event["sensor"] for event in incidents} - self._sensors):
            self._sensors.add(sensor)
            text = f"this sensor's incidents come from the watcher {self.watcher}"
            details = {"watcher": self.watcher, "sensors": [sensor]}
            if self.settings.sinks != [PRINTING]:
                self._pending.append(health_event("identity", text, sensor, "low", **details))
        old, rules = self._correlator, self.settings.campaigns
        is_outdated = old is None or (rules != self._rules_in_use and not old.changed)
        if len(self._sensors) > 1 and is_outdated:
            from botsieve.campaigns.stored import StoredCorrelator

            self._correlator = StoredCorrelator(self._connection, rules)
            self._rules_in_use, self._is_fresh = rules, True

    @property
    def is_due(self) -> bool:
        is_time = self._owed and time.monotonic() >= self._revise_at
        return self._is_fresh or is_time or bool(self._pending)

    def hurry(self) -> None:
        """Revise at the next commit."""
        self._revise_at = 0

    def save(self, incidents: Sequence[Event]) -> list[Event]:
        """The new events, once `incidents` are kept. It may be repeated after a rollback."""
        if (correlator := self._correlator) is not None and (incidents or self.is_due):
            earlier = [] if len(correlator) else stored_incidents(self._connection)
            latest = {event["id"]: event for event in (*earlier, *incidents)}
            self._pending += correlator.take(latest.values())
            # What is owed survives a kill, since a correlator that is loaded revises everything.
            self._owed = (began := time.monotonic()) < self._revise_at
            if not self._owed:
                self._pending += correlator.add([])
                took = time.monotonic() - began
                self._revise_at = began + took / _REVISING_SHARE if took > _QUICK_SECONDS else 0
            self._is_fresh = True  # Until this is committed.
            correlator.save()
            keep_incidents(self._connection, self._pending)
        if self._sensors != self._stored:
            set_fact(self._connection, "reporting", sorted(self._sensors))
        return self._pending

    def committed(self) -> None:
        self._pending, self._is_fresh = [], False
        self._stored |= self._sensors
        if self._correlator is not None:
            self._correlator.committed()
