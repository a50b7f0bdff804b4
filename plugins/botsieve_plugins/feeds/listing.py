"""Remembers which incident named which control server, and until when that counts."""

import ipaddress
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from botsieve import Event
from botsieve.errors import OutputError

Allowed = Callable[[str, str, str, int | None], bool]
"""Whether an allow rule covers a sensor's host calling a peer on a port."""

VERSION = 1
_BUSY_SECONDS = 30
_TABLES = (
    "CREATE TABLE incidents (id TEXT PRIMARY KEY, revision INTEGER, expires REAL)",
    """CREATE TABLE claims (
        incident TEXT REFERENCES incidents ON DELETE CASCADE,
        sensor TEXT, host TEXT, peer TEXT, port INTEGER)""",
    "CREATE INDEX claims_by_incident ON claims (incident)",
    f"PRAGMA user_version = {VERSION}",
)
_EXAMPLE_NETWORKS = tuple(
    map(ipaddress.ip_network, "192.0.2.0/24 198.51.100.0/24 203.0.113.0/24 2001:db8::/32".split())
)


def _blockable(text: str) -> str | None:
    """An address's usual spelling, if it can be one machine outside any private network."""
    try:
        address = ipaddress.ip_address(ipaddress.ip_address(text).packed)  # Without a %scope.
    except ValueError:
        return None
    address = getattr(address, "ipv4_mapped", None) or address
    public = address.is_global or any(address in network for network in _EXAMPLE_NETWORKS)
    return str(address) if public and not address.is_multicast else None


def _control_peers(incident: Event) -> set[tuple[str, int | None]]:
    peers = incident["peers"] if incident["severity"] == "high" else ()
    return {
        (address, peer["port"])
        for peer in peers
        if peer.get("control") and (address := _blockable(peer["ip"]))
    }


class Listing:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._run = connection.execute

    def expire(self, now: float) -> None:
        self._run("DELETE FROM incidents WHERE expires <= ?", [now])

    def revise(self, incident: Event, expires: float) -> None:
        """Replace what the incident's earlier revisions claimed."""
        key, revision, peers = incident["id"], incident["revision"], _control_peers(incident)
        known = self._run("SELECT revision, expires FROM incidents WHERE id = ?", [key]).fetchone()
        if revision < known[0] if known else not peers:
            return
        if known and (revision == known[0] or incident["status"] != "open"):
            expires = known[1]  # Neither a repeat nor a closing is a new sighting.
        self._run("DELETE FROM incidents WHERE id = ?", [key])
        self._run("INSERT INTO incidents VALUES (?, ?, ?)", [key, revision, expires])
        for peer in peers:
            claim = [key, incident["sensor"], incident["host"], *peer]
            self._run("INSERT INTO claims VALUES (?, ?, ?, ?, ?)", claim)

    def retract(self, allowed: Allowed, incidents: set[str] | None = None) -> None:
        """Drop the allowed claims of these incidents, or of all."""
        claims = self._run("SELECT rowid, incident, sensor, host, peer, port FROM claims")
        for row, incident, *claim in claims.fetchall():
            if (incidents is None or incident in incidents) and allowed(*claim):
                self._run("DELETE FROM claims WHERE rowid = ?", [row])

    def addresses(self) -> dict[str, str]:
        """Each listed address, in order, with the id of an incident that names it."""
        return dict(self._run("SELECT peer, min(incident) FROM claims GROUP BY peer ORDER BY peer"))


@contextmanager
def open_listing(path: Path) -> Iterator[Listing]:
    """One transaction, which also keeps other processes from writing the same feed."""
    try:
        with closing(
            sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None)
        ) as connection:
            connection.execute("PRAGMA foreign_keys = ON")
            connection.execute("BEGIN IMMEDIATE")
            with connection:
                (version,) = connection.execute("PRAGMA user_version").fetchone()
                if version not in (0, VERSION):
                    raise OutputError(f"{path} has format {version}; this botsieve reads {VERSION}")
                for statement in () if version else _TABLES:
                    connection.execute(statement)
                yield Listing(connection)
    except sqlite3.Error as error:
        raise OutputError(f"cannot use {path}: {error}") from None
