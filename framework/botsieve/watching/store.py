"""The state folder, as its one watcher writes it."""

import fcntl
import io
import json
import os
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from botsieve.archive import UnreadableError, read_archive, write_archive
from botsieve.delivery.store import connect, transaction
from botsieve.tailing.content import digest
from botsieve.tailing.tracks import Track
from botsieve.watching.database import FORMAT_VERSION, LOCK, NAME, TABLES, StateError, is_made

_KIND = "botsieve state"
_MAX_BYTES = 1 << 40
_LOCK_SECONDS = 0.5
"""`botsieve status` holds the lock for an instant, to see whether anyone else does."""


def pack(document: dict[str, Any]) -> bytes:
    _write(file := io.BytesIO(), document)
    return file.getvalue()


def unpack(data: bytes) -> dict[str, Any]:
    return read_archive(io.BytesIO(data), _KIND, FORMAT_VERSION, _MAX_BYTES)


def _write(file: IO[bytes], document: dict[str, Any]) -> None:
    marked = {"format": _KIND, "format_version": FORMAT_VERSION} | document
    write_archive(file, marked, compress=False)


@dataclass
class Record:
    """A sensor's state as it was committed, or what a commit changes in it."""

    progress: dict[str, Any] = field(default_factory=dict)
    tracks: dict[str, Track | None] = field(default_factory=dict)
    """None for one to forget."""
    feeds: dict[str, bytes] = field(default_factory=dict)
    snapshot: str = ""
    """The name of its file. A new one empties the journal."""
    journal: bytes = b""
    """What to add."""
    parts: dict[str, Record] = field(default_factory=dict)
    """For the sensors that a column of its logs names, by their keys."""


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder, self._snapshots = folder, folder / "snapshots"
        with ExitStack() as stack, self.reporting():
            folder.mkdir(0o750, parents=True, exist_ok=True)
            self._lock(stack.enter_context((folder / LOCK).open("a+")))
            self.connection = connection = connect(folder / NAME)
            stack.callback(connection.close)
            made = is_made(connection, folder)
            for pragma in (
                "journal_mode = WAL",
                "journal_size_limit = 8000000",
                "secure_delete = 0",
            ):
                connection.execute(f"PRAGMA {pragma}")
            if not made:
                with transaction(connection):
                    for table in TABLES:
                        connection.execute(f"CREATE TABLE {table}")
                    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            self._snapshots.mkdir(exist_ok=True)
            self.tidy()
            self.close = stack.pop_all().close

    def _lock(self, file: IO[str]) -> None:
        due = time.monotonic() + _LOCK_SECONDS
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if time.monotonic() > due:
                    raise StateError(
                        f"another watcher is using {self.folder}; stop it, or give another --state"
                    ) from None
                time.sleep(0.02)
            else:
                return

    @contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.OperationalError) as error:
            reason = getattr(error, "strerror", error)
            raise StateError(f"cannot keep the state in {self.folder}: {reason}") from None
        except (sqlite3.DatabaseError, UnreadableError) as error:
            raise StateError(
                f"the state in {self.folder} is damaged ({error}); restore it, or move it away "
                "to start afresh"
            ) from None

    def load(self, sensor: str) -> Record:
        def rows(query: str) -> list[Any]:
            return self.connection.execute(query, (sensor,)).fetchall()

        with self.reporting():
            if not (own := rows("SELECT snapshot, progress FROM sensors WHERE name = ?")):
                return Record()
            try:
                tracks = rows("SELECT key, track FROM tracks WHERE sensor = ?")
                return Record(
                    json.loads(own[0][1]),
                    {key: Track.load(text) for key, text in tracks},
                    dict(rows("SELECT series, feed FROM feeds WHERE sensor = ?")),
                    own[0][0],
                )
            except (LookupError, TypeError, ValueError) as error:
                raise UnreadableError(f"sensor {sensor!r}: {error}") from None

    def journal(self, sensor: str) -> Iterator[bytes]:
        query = "SELECT entries FROM journal WHERE sensor = ? ORDER BY number"
        return (entries for (entries,) in self.connection.execute(query, (sensor,)))

    def snapshot_path(self, name: str) -> Path:
        return self._snapshots / name

    def read_snapshot(self, name: str) -> dict[str, Any]:
        with self.snapshot_path(name).open("rb") as file:
            return read_archive(file, _KIND, FORMAT_VERSION, _MAX_BYTES)

    def write_snapshot(self, sensor: str, document: dict[str, Any]) -> str:
        """It counts once a commit names it."""
        name = f"{digest(ascii(sensor).encode())[:12]}-{os.urandom(6).hex()}.zip"
        try:
            with self.snapshot_path(name).open("xb") as file:
                _write(file, document)
                file.flush()
                os.fsync(file.fileno())
            folder = os.open(self._snapshots, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
        except OSError:
            self.snapshot_path(name).unlink(missing_ok=True)
            raise
        return name

    def save(self, sensor: str, change: Record) -> None:
        """Inside the caller's transaction."""
        run = self.connection.execute
        run(
            "INSERT INTO sensors VALUES (?1, ?2, ?3) ON CONFLICT (name) DO UPDATE "
            "SET snapshot = coalesce(nullif(?2, ''), snapshot), progress = ?3",
            (sensor, change.snapshot, json.dumps(change.progress)),
        )
        for key, track in change.tracks.items():
            if track:
                run("REPLACE INTO tracks VALUES (?, ?, ?)", (sensor, key, track.dump()))
            else:
                run("DELETE FROM tracks WHERE sensor = ? AND key = ?", (sensor, key))
        for series, feed in change.feeds.items():
            run("REPLACE INTO feeds VALUES (?, ?, ?)", (sensor, series, feed))
        if change.snapshot:
            run("DELETE FROM journal WHERE sensor = ?", (sensor,))
        elif change.journal:
            run("INSERT INTO journal VALUES (NULL, ?, ?)", (sensor, change.journal))
        for key, part in change.parts.items():
            self.save(key, part)

    def tidy(self) -> None:
        """Delete the snapshots that were replaced, or never committed."""
        used = {name for (name,) in self.connection.execute("SELECT snapshot FROM sensors")}
        for path in self._snapshots.glob("*.zip"):
            if path.name not in used:
                path.unlink(missing_ok=True)

    def shortage(self, reserve_mb: int | None, needed: int) -> str | None:
        """Why writing `needed` more bytes would leave the disk too full."""
        disk = shutil.disk_usage(self.folder)
        reserve = min(disk.total // 20, 10**9) if reserve_mb is None else reserve_mb * 10**6
        if disk.free - needed >= reserve:
            return None
        return (
            f"the disk of {self.folder} has {disk.free // 10**6:,} MB free, and "
            f"{reserve // 10**6:,} MB are left to others (free_disk_mb)"
        )
