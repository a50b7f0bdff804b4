"""The thread that empties one sink's queue."""

import logging
import random
import threading
import time
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from sqlite3 import Connection
from typing import Any

from botsieve.delivery.failures import Paused
from botsieve.delivery.notices import Notices
from botsieve.delivery.outlet import Outcome, Outlet
from botsieve.delivery.queue import Queue
from botsieve.delivery.store import connect, transaction
from botsieve.errors import BotsieveError, PluginError

log = logging.getLogger(__name__)
TICK_SECONDS = 5.0
FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 0.2, 30.0
OUTAGE_SECONDS = 30.0
"""A shorter outage raises no health event."""


class Courier(threading.Thread):
    def __init__(
        self, outlet: Outlet, sink: int, database: Path, notices: Notices, before: Courier | None
    ) -> None:
        """`before` had this queue until a reload, and may still be in the middle of a write."""
        super().__init__(name=outlet.name, daemon=True)
        self.outlet, self.sink = outlet, sink
        self._database, self._notices, self._before = database, notices, before
        self._work, self._hurry, self._stopping = (threading.Event() for _ in range(3))
        self._tick_due, self._delay = 0.0, FIRST_RETRY_SECONDS
        self._failing_since: float | None = None
        self._noted: tuple[str | None, bool] | None = None
        self._told = ""
        self.allowed: Mapping[str, Any] | None = None
        self._applied: Mapping[str, Any] | None = None
        self.progressed_at = 0.0
        self.paused_at = 0.0
        """When the last attempt began, if it showed that the set-up is wrong."""

    def wake(self) -> None:
        self._work.set()

    def hurry(self) -> None:
        """Cut the back-off short."""
        self._delay = FIRST_RETRY_SECONDS
        self._hurry.set()
        self._work.set()

    def stop(self) -> None:
        self._stopping.set()
        self.hurry()

    def run(self) -> None:
        if self._before and self._before.is_alive():
            self._before.join()
        self._before = None
        while not self._stopping.is_set():
            try:
                with closing(connect(self._database)) as connection:
                    self._serve(connection)
            except Exception as error:  # A full disk, say. The thread must outlive it.
                self._failed(BotsieveError(f"cannot update its queue: {error}"))
                self._back_off()
        try:
            self.outlet.close()
        except BotsieveError as error:
            log.warning("%s: %s", self.name, error)

    def _serve(self, connection: Connection) -> None:
        queue = Queue(connection, self.sink, self.outlet.queue_bytes)
        while not self._stopping.is_set():
            self._work.clear()
            self._hurry.clear()
            began = time.monotonic()
            try:
                busy = self._step(connection, queue)
            except BotsieveError as error:
                self._note(connection, queue, str(error), paused := self._failed(error))
                self.paused_at = began if paused else 0.0
                self._back_off()
                continue
            self._recovered()
            self._note(connection, queue, None, False)
            if not busy and not self._stopping.is_set():
                self._work.wait(max(0, self._tick_due - time.monotonic()))

    def _step(self, connection: Connection, queue: Queue) -> bool:
        """Send one batch, if there is one."""
        new = None if self.allowed is self._applied else self.allowed
        if new is not None or time.monotonic() >= self._tick_due:
            self.outlet.tick(new)
            self._applied = self._applied if new is None else new
            self._tick_due = time.monotonic() + TICK_SECONDS
        if (mark := queue.mark()) is not None:
            self._settle(connection, queue, Outcome(self.outlet.missing(mark, queue.claimed())))
        if not queue.depth():
            return False
        mark = self.outlet.mark()
        with transaction(connection):
            queue.claim(mark)
        batch, due = queue.claimed(), time.monotonic() + TICK_SECONDS
        outcome = self.outlet.send(batch, lambda: self._stopping.is_set() or time.monotonic() > due)
        if len(outcome.left) < len(batch):
            self.progressed_at, self._delay = time.monotonic(), FIRST_RETRY_SECONDS
        self._settle(connection, queue, outcome)
        if outcome.error:
            raise outcome.error
        return True

    def _settle(self, connection: Connection, queue: Queue, outcome: Outcome) -> None:
        with transaction(connection):
            self._notices.shed(self.name, queue.settle(outcome))
            self._notices.set_aside(self.name, outcome.rejected)

    def _note(self, connection: Connection, queue: Queue, error: str | None, paused: bool) -> None:
        if self._noted != (error, paused):
            with transaction(connection):
                queue.note(error, paused)
            self._noted = error, paused

    def _failed(self, error: BotsieveError) -> bool:
        """Say so, once. Gives whether only a person can mend it."""
        paused, now = isinstance(error, Paused | PluginError), time.monotonic()
        if self._failing_since is None:
            self._failing_since = now
            if not paused:
                log.warning("%s: %s; its events are kept and tried again", self.name, error)
        kind = "sink_paused" if paused else "sink_down"
        if self._told not in (kind, "sink_paused") and (
            paused or now - self._failing_since >= OUTAGE_SECONDS
        ):
            self._told = kind
            self._notices.tell(kind, self.name, f"{error}; its events are kept", "high")
        return paused

    def _recovered(self) -> None:
        if self._told:
            self._notices.tell("sink_recovered", self.name, "delivering again", "low")
        self._told, self._failing_since, self._delay = "", None, FIRST_RETRY_SECONDS
        self.paused_at = 0.0

    def _back_off(self) -> None:
        delay, self._delay = self._delay, min(2 * self._delay, LAST_RETRY_SECONDS)
        if not self._stopping.is_set() and self._hurry.wait(delay * random.uniform(0.5, 1)):
            self._hurry.clear()
