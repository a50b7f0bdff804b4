"""The last revision of each of a watcher's incidents."""

import json
import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from botsieve.triage.withdrawn import superseding
from botsieve.watching.database import fact, reading

if TYPE_CHECKING:
    from botsieve.contracts import Event

MAX_CLOSED = 2000
"""The closed incidents that are kept. The open ones are bounded by `Rules.max_hosts`."""


def read_incidents(state: Path) -> list[Event]:
    """In the order in which they opened. Safe while the watcher runs."""
    with reading(state) as connection:
        return stored_incidents(connection)


def stored_incidents(connection: sqlite3.Connection) -> list[Event]:
    rows = connection.execute("SELECT event FROM incidents ORDER BY rowid")
    return [json.loads(event) for (event,) in rows]


def read_paths(state: Path) -> dict[str, list[str]]:
    """Each sensor's PATHs, made absolute. One that a column names has those of its log."""
    with reading(state) as connection:
        paths: dict[str, list[str]] = fact(connection, "paths") or {}
        for name, progress in connection.execute("SELECT name, progress FROM sensors"):
            for found in json.loads(progress).get("found", ()) if name in paths else ():
                paths.setdefault(found, paths[name])
        return paths


def keep_incidents(connection: sqlite3.Connection, events: Iterable[Event]) -> None:
    """Store the incidents among `events`, inside the caller's transaction.

    Where history was lost, revisions may start again. Those are numbered on from the stored one,
    since a SIEM drops an event whose id and revision it already has.
    """
    latest: dict[str, Event] = {}
    for event in events:
        if event["type"] == "incident":
            if before := latest.get(event["id"]):
                last = before["revision"]
            else:
                query = "SELECT revision, event FROM incidents WHERE id = ?"
                last, text = connection.execute(query, (event["id"],)).fetchone() or (0, None)
                before = json.loads(text) if text and not event["evidence"] else None
            event["revision"] = max(event["revision"], last + 1)
            latest[event["id"]] = superseding(before, event)
    if not latest:
        return
    query = "SELECT coalesce(max(closed), 0) FROM incidents"
    closed = connection.execute(query).fetchone()[0]
    for event in latest.values():
        is_closed = event["status"] == "closed"
        closed += is_closed
        connection.execute(
            "INSERT INTO incidents VALUES (?1, ?2, ?3, ?4) "
            "ON CONFLICT (id) DO UPDATE SET revision = ?2, closed = ?3, event = ?4",
            (event["id"], event["revision"], closed if is_closed else None, json.dumps(event)),
        )
    connection.execute("DELETE FROM incidents WHERE closed <= ?", (closed - MAX_CLOSED,))
