"""A correlator whose state is a table in the caller's SQLite file."""

import sqlite3

from botsieve.archive import UnreadableError
from botsieve.campaigns.correlator import Correlator
from botsieve.campaigns.rules import Linking
from botsieve.watching.database import CAMPAIGNS_FORMAT, StateError, fact, set_fact

FORMAT_VERSION = 1
_TABLE = "campaigns (kind TEXT, name TEXT, record BLOB NOT NULL, PRIMARY KEY (kind, name))"


class StoredCorrelator(Correlator):
    def __init__(self, connection: sqlite3.Connection, rules: Linking) -> None:
        """`connection` is a `Store`'s."""
        super().__init__(rules)
        self._connection = connection
        if (version := fact(connection, CAMPAIGNS_FORMAT) or 0) > FORMAT_VERSION:
            raise StateError(
                f"the saved campaigns have format version {version}, which is newer than this "
                f"botsieve reads ({FORMAT_VERSION}); upgrade botsieve, or give another --state"
            )
        if not version:
            connection.execute(f"CREATE TABLE IF NOT EXISTS {_TABLE}")
            set_fact(connection, CAMPAIGNS_FORMAT, FORMAT_VERSION)
        try:
            self.restore(connection.execute("SELECT * FROM campaigns ORDER BY rowid"))
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise UnreadableError(f"campaigns: {error}") from None

    def save(self) -> None:
        """Write what has changed, inside the caller's transaction. It may be repeated."""
        for key in self.changed:
            if (record := self.record(*key)) is None:
                self._connection.execute("DELETE FROM campaigns WHERE kind = ? AND name = ?", key)
            else:
                self._connection.execute("REPLACE INTO campaigns VALUES (?, ?, ?)", (*key, record))

    def committed(self) -> None:
        self.changed = {}
