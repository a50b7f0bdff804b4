"""The watcher's side of delivery: a durable queue and a thread for each sink."""

import sqlite3
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from botsieve.contracts import Event
from botsieve.delivery.courier import Courier
from botsieve.delivery.notices import Notices
from botsieve.delivery.outlet import open_outlets
from botsieve.delivery.queue import Queue
from botsieve.delivery.status import queue_status
from botsieve.delivery.store import connect, register, reporting, runs, transaction
from botsieve.registry import Registry
from botsieve.settings import Settings
from botsieve.summary import counted
from botsieve.watching.options import PRINTING

_LOOK_SECONDS = 0.02
_CLOSE_SECONDS = 2.0


class Outbox:
    """Use it from one thread. Only `enqueue` may be called while that holds a transaction."""

    def __init__(self, database: Path, settings: Settings, registry: Registry) -> None:
        self._database, self._registry = database, registry
        self._notices, self._started = Notices(), False
        self._couriers: list[Courier] = []
        self._latest: dict[int, Courier] = {}
        self._allowed: Mapping[str, Any] | None = None
        self.reload(settings)

    def __bool__(self) -> bool:
        return bool(self._couriers)

    def reload(self, settings: Settings) -> None:
        """Change to these sinks, or raise and keep the old ones."""
        outlets = open_outlets(settings.sinks, self._registry)
        with reporting(self._database), closing(connect(self._database)) as connection:
            connection.execute("PRAGMA journal_mode = WAL")
            with transaction(connection):
                # Printing is what a watcher does when its sink was forgotten, and takes no queue.
                kinds = [(one.name, "" if one.name == PRINTING else one.kind) for one in outlets]
                ids = register(connection, kinds)
                removed = [one for one in queue_status(connection) if one.state == "removed"]
        for one in removed:
            text = (
                f"no longer configured; keeping {counted(one.depth + one.set_aside, 'event')} "
                "until a sink has this name again, or `botsieve sinks drop`"
            )
            self._notices.tell("sink_removed", one.name, text, "medium")
        self._stop()
        self._couriers = [
            Courier(outlet, sink, self._database, self._notices, self._latest.get(sink))
            for outlet, sink in zip(outlets, ids, strict=True)
        ]
        if self._started:
            self.start()

    def enqueue(self, connection: sqlite3.Connection, events: Sequence[Event]) -> None:
        """Add events to every queue, as part of the caller's transaction."""
        new = list(runs(events)) if self else []
        for courier in self._couriers if new else ():
            queue = Queue(connection, courier.sink, courier.outlet.queue_bytes)
            queue.add(run for run in new if run.type in courier.outlet.types)
            self._notices.shed(courier.name, queue.shed())

    def allow(self, lists: Mapping[str, Any]) -> None:
        """Tell the sinks each sensor's allow-list, so that a block feed can retract a peer."""
        self._allowed = dict(lists)
        for courier in self._couriers:
            courier.allowed = self._allowed
        self.wake()

    def wake(self) -> None:
        for courier in self._couriers:
            courier.wake()

    def start(self) -> None:
        self._started = True
        for courier in self._couriers:
            if courier.ident is None:
                self._latest[courier.sink], courier.allowed = courier, self._allowed
                courier.start()

    def drain(self, timeout: float, patient: bool = False) -> bool:
        """Wait for empty queues, but not for a sink that is paused.

        If `patient`, the time counts from each sink's last delivery.
        """
        began = time.monotonic()
        self.start()
        for courier in self._couriers:
            courier.hurry()
        with reporting(self._database), closing(connect(self._database)) as connection:
            while busy := [one for one in self._couriers if Queue(connection, one.sink).depth()]:
                hopes = [
                    max(began, one.progressed_at if patient else began) + timeout
                    for one in busy
                    if one.paused_at < began
                ]
                if time.monotonic() >= max(hopes, default=0):
                    return False
                time.sleep(_LOOK_SECONDS)
        return True

    def health(self) -> list[Event]:
        """New health events, for the caller to show and enqueue. Their `sensor` is None."""
        return self._notices.take()

    def _stop(self) -> None:
        for courier in self._couriers:
            courier.stop()
            if courier.ident is None:
                courier.outlet.close()

    def close(self) -> None:
        """A write that does not end soon is left behind, as if the process had been killed."""
        self._stop()
        self._couriers, due = [], time.monotonic() + _CLOSE_SECONDS
        for courier in self._latest.values():
            courier.join(max(0, due - time.monotonic()))
