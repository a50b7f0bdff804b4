"""The queues' tables in the watcher's database.

A row of `outbox` is a run of events of one type for one sink, as compressed lines of JSON.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from isal import isal_zlib

from botsieve.contracts import Event
from botsieve.errors import OutputError
from botsieve.jsonl import EventLines

FORMAT_VERSION = 1
WAITING, CLAIMED, ASIDE = range(3)
"""A claimed row is being sent. It is never shed, so that a restart finds the same batch."""
RANKS = {"verdict": 0, "health": 1}
FINDING = 2
"""The rank of incidents and campaigns. The lowest rank is shed first."""
_ROW_EVENTS = 1000
_BUSY_SECONDS = 30

_TABLES = f"""
CREATE TABLE outbox_format AS SELECT {FORMAT_VERSION} AS version;

CREATE TABLE outbox_sinks (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE, kind TEXT, configured DEFAULT 1,
    delivered DEFAULT 0, shed DEFAULT 0, shed_findings DEFAULT 0, paused DEFAULT 0,
    error TEXT, mark TEXT);

CREATE TABLE outbox (
    id INTEGER PRIMARY KEY, sink, state, rank, events, bytes, reason TEXT, body BLOB);

CREATE INDEX outbox_in_order ON outbox (sink, state, id);

CREATE INDEX outbox_by_rank ON outbox (sink, state, rank, id);

CREATE TABLE outbox_totals (sink, state, events, bytes, PRIMARY KEY (sink, state)) WITHOUT ROWID;
"""
_ADD = """INSERT INTO outbox_totals VALUES (new.sink, new.state, new.events, new.bytes)
    ON CONFLICT (sink, state)
    DO UPDATE SET events = events + new.events, bytes = bytes + new.bytes;"""
_SUBTRACT = """UPDATE outbox_totals SET events = events - old.events, bytes = bytes - old.bytes
    WHERE sink = old.sink AND state = old.state;"""
_TRIGGERS = {"INSERT": _ADD, "DELETE": _SUBTRACT, "UPDATE": _SUBTRACT + _ADD}


class Run(NamedTuple):
    type: str
    events: int
    body: bytes


def runs(events: Sequence[Event]) -> Iterator[Run]:
    for kind, alike in EventLines.of(events).runs():
        for start in range(0, len(alike), _ROW_EVENTS):
            part = alike[start : start + _ROW_EVENTS]
            yield Run(kind, len(part), isal_zlib.compress(part.text, 1))


def events_of(bodies: Iterable[bytes]) -> EventLines:
    return EventLines(b"".join(map(isal_zlib.decompress, bodies)))


def connect(database: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(database, timeout=_BUSY_SECONDS, isolation_level=None)
    connection.execute("PRAGMA synchronous = FULL")  # A mark is on disk before its write begins.
    return connection


@contextmanager
def transaction(connection: sqlite3.Connection) -> Iterator[None]:
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        yield


@contextmanager
def reporting(database: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise OutputError(f"cannot use the queues in {database}: {error}") from None


def has_tables(connection: sqlite3.Connection) -> bool:
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'outbox'").fetchall():
        return False
    [(version,)] = connection.execute("SELECT version FROM outbox_format")
    if version != FORMAT_VERSION:
        raise OutputError(
            f"the queues have format {version}, and this botsieve reads {FORMAT_VERSION}; "
            "use the botsieve that wrote them, or a new state folder"
        )
    return True


def _create_tables(connection: sqlite3.Connection) -> None:
    for statement in _TABLES.split("\n\n"):
        connection.execute(statement)
    for change, action in _TRIGGERS.items():
        connection.execute(
            f"CREATE TRIGGER outbox_{change} AFTER {change} ON outbox BEGIN {action} END"
        )


def register(connection: sqlite3.Connection, sinks: Sequence[tuple[str, str]]) -> list[int]:
    """Each (name, kind)'s queue.

    Where one sink of a kind came and one went, an address was corrected: the queue carries over.
    Any other queue whose sink is gone is kept until it is empty.
    """
    run = connection.execute
    if not has_tables(connection):
        _create_tables(connection)
    stored = set(run("SELECT name, kind FROM outbox_sinks"))
    went = set(run("SELECT name, kind FROM outbox_sinks WHERE configured")) - set(sinks)
    run("UPDATE outbox_sinks SET configured = 0")
    for name, kind in sinks:
        old = [one for one in went if one[1] == kind]
        if len(old) == 1 and [one for one in set(sinks) - stored if one[1] == kind] == [
            (name, kind)
        ]:
            run("UPDATE OR IGNORE outbox_sinks SET name = ? WHERE name = ?", (name, old[0][0]))
        run(
            """INSERT INTO outbox_sinks (name, kind) VALUES (:name, :kind)
            ON CONFLICT (name) DO UPDATE SET configured = 1, kind = :kind,
                mark = CASE kind WHEN :kind THEN mark END""",
            {"name": name, "kind": kind},
        )
    run(
        """DELETE FROM outbox_sinks
        WHERE NOT configured AND id NOT IN (SELECT sink FROM outbox_totals WHERE events)"""
    )
    ids = sink_ids(connection)
    return [ids[name] for name, _ in sinks]


def sink_ids(connection: sqlite3.Connection) -> dict[str, int]:
    return dict(connection.execute("SELECT name, id FROM outbox_sinks"))
