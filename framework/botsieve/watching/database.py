"""The state folder's SQLite file: its tables, its version, and reading it beside a watcher."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from botsieve.errors import BotsieveError

NAME, LOCK, FORMAT_VERSION = "state.db", "lock", 1
CAMPAIGNS_FORMAT = "campaigns_format"
"""The fact that holds the version of the campaigns table, once there is one."""
_BUSY_SECONDS = 30
TABLES = (
    "facts (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "sensors (name TEXT PRIMARY KEY, snapshot TEXT NOT NULL, progress TEXT NOT NULL)",
    "tracks (sensor TEXT, key TEXT, track TEXT NOT NULL, PRIMARY KEY (sensor, key))",
    "feeds (sensor TEXT, series TEXT, feed BLOB NOT NULL, PRIMARY KEY (sensor, series))",
    "journal (number INTEGER PRIMARY KEY, sensor TEXT NOT NULL, entries BLOB NOT NULL)",
    "incidents (id TEXT PRIMARY KEY, revision INTEGER NOT NULL, closed INTEGER, event TEXT)",
)


class StateError(BotsieveError):
    """The state folder cannot be used."""


def is_made(connection: sqlite3.Connection, folder: Path) -> bool:
    """Whether the tables are there. Refuses those of a later version."""
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise StateError(
            f"{folder} has format version {version}, which is newer than this botsieve reads "
            f"({FORMAT_VERSION}); upgrade botsieve, or give another --state"
        )
    return version > 0


def fact(connection: sqlite3.Connection, name: str) -> Any:
    row = connection.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
    return row and json.loads(row[0])


def set_fact(connection: sqlite3.Connection, name: str, value: Any) -> None:
    connection.execute("REPLACE INTO facts VALUES (?, ?)", (name, json.dumps(value)))


@contextmanager
def reading(folder: Path) -> Iterator[sqlite3.Connection]:
    """The state as of one commit. This never holds up a watcher."""
    absent = StateError(f"no watcher has kept its state in {folder}; give its --state")
    try:
        if not (folder / NAME).exists():
            raise absent
        uri = f"{(folder / NAME).absolute().as_uri()}?mode=ro"
        with closing(sqlite3.connect(uri, timeout=_BUSY_SECONDS, uri=True)) as connection:
            connection.execute("BEGIN")
            if not is_made(connection, folder):
                raise absent
            yield connection
    except (OSError, sqlite3.Error) as error:
        reason = getattr(error, "strerror", error)
        raise StateError(f"cannot read the state in {folder}: {reason}") from None
