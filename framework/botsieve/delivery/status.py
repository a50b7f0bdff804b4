"""What `botsieve status` and the metrics say about the queues."""

import sqlite3
from typing import NamedTuple

from botsieve.delivery.store import ASIDE, has_tables


class QueueStatus(NamedTuple):
    name: str
    state: str
    """`ok`, `retrying`, `paused`, or `removed`: events remain for a sink that is not configured."""
    depth: int
    """Events not yet delivered."""
    bytes: int
    delivered: int
    shed: int
    shed_incidents: int
    """The incidents and campaigns among `shed`."""
    set_aside: int
    error: str | None
    """Why the last attempt failed, or else why the last event was set aside."""


def queue_status(connection: sqlite3.Connection) -> list[QueueStatus]:
    if not has_tables(connection):
        return []
    rows = connection.execute(
        """SELECT name,
            CASE WHEN NOT configured THEN 'removed' WHEN paused THEN 'paused'
                WHEN error IS NOT NULL THEN 'retrying' ELSE 'ok' END,
            coalesce(sum(events) FILTER (WHERE state != :aside), 0), coalesce(sum(bytes), 0),
            delivered, shed, shed_findings, coalesce(sum(events) FILTER (WHERE state = :aside), 0),
            coalesce(error, (SELECT reason FROM outbox WHERE sink = sinks.id AND state = :aside
                ORDER BY id DESC LIMIT 1))
        FROM outbox_sinks AS sinks LEFT JOIN outbox_totals ON sink = id GROUP BY id""",
        {"aside": ASIDE},
    )
    return [QueueStatus(*row) for row in rows]
