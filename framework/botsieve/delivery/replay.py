"""Resends or forgets what was set aside. Safe while the watcher runs."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from sqlite3 import Connection
from typing import NamedTuple

from botsieve.delivery.outlet import Outlet
from botsieve.delivery.queue import Queue
from botsieve.delivery.status import queue_status
from botsieve.delivery.store import connect, reporting, sink_ids, transaction
from botsieve.errors import OutputError, unknown
from botsieve.sinks import RETRY_SECONDS, deliver


class Replayed(NamedTuple):
    name: str
    events: int
    delivered: int | None
    """None where they were handed back to the watcher."""
    why: str = ""
    """Why the others are still set aside."""


@contextmanager
def _opened(database: Path) -> Iterator[Connection]:
    if not database.is_file():
        raise OutputError(f"no watcher has kept its state in {database.parent}; give --state")
    with reporting(database), closing(connect(database)) as connection:
        yield connection


def replay(database: Path, outlets: Sequence[Outlet]) -> Iterator[Replayed]:
    """Send to the outlet with the queue's name. Without one, the events rejoin their queue."""
    named = {outlet.name: outlet for outlet in outlets}
    with _opened(database) as connection:
        for status in filter(lambda one: one.set_aside, queue_status(connection)):
            queue = Queue(connection, sink_ids(connection)[status.name])
            if status.name not in named:
                with transaction(connection):
                    queue.requeue()
                yield Replayed(status.name, status.set_aside, None)
                continue
            total, why = 0, ""
            for last, batch in queue.aside():
                outcome = deliver(named[status.name], batch, RETRY_SECONDS)
                delivered = len(batch) - len(outcome.left) - len(outcome.rejected)
                with transaction(connection):
                    queue.replayed(last, delivered, outcome)
                total, why = total + delivered, outcome.why or why
                if outcome.error:
                    break
            yield Replayed(status.name, status.set_aside, total, why)


def drop(database: Path, name: str) -> int:
    """Forget a sink's set-aside events, or all if it is no longer configured. Gives how many."""
    with _opened(database) as connection, transaction(connection):
        queues = {status.name: status for status in queue_status(connection)}
        if (status := queues.get(name)) is None:
            raise OutputError(unknown("sink", name, queues))
        removed = status.state == "removed"
        Queue(connection, sink_ids(connection)[name]).drop(removed)
    return status.set_aside + status.depth * removed
