"""A transport. With the PATH `NAME://FILE.db`, its first option gets the file."""

import sqlite3
import time
from collections.abc import Generator
from contextlib import closing

from botsieve import Fetched

QUERY = "SELECT rowid, line FROM log WHERE rowid > ? ORDER BY rowid LIMIT 1000"


class Table:
    """The lines that some other program adds to an SQLite table."""

    def __init__(self, path: str) -> None:
        self.path = path

    def read(self, position: int | None) -> Generator[Fetched]:
        with closing(sqlite3.connect(self.path)) as database:
            while True:
                rows = database.execute(QUERY, [position or 0]).fetchall()
                position = rows[-1][0] if rows else position
                yield Fetched("".join(f"{line}\n" for _, line in rows).encode(), position, not rows)
                time.sleep(0 if rows else 0.2)
