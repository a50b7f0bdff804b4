"""Lists the files that one PATH stands for: the live logs, and wherever rotation puts them."""

import glob
import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from botsieve.errors import SourceError
from botsieve.tailing.names import DATED_FOLDER, PACKED, live_name

MAX_FILES = 500_000
_NOT_LOGS = ("extract_files", "filestore")
"""Where Zeek and Suricata keep the files that they carve out of traffic."""
_SETTLED_SECONDS = 2
"""A folder that changed more recently may change again without a new time stamp."""

Signature = tuple[int, int, int]


def signature(status: os.stat_result) -> Signature:
    return status.st_ino, status.st_size, status.st_ctime_ns


def signature_at(path: str) -> Signature | None:
    try:
        return signature(os.stat(path))  # noqa: PTH116 (several times as fast, on every poll)
    except OSError:
        return None


class Sighting(NamedTuple):
    path: str
    name: str
    status: os.stat_result
    named: bool
    """The user gave this very file."""
    archived: bool
    """It is in one of zeekctl's archive folders."""


class _Listing(NamedTuple):
    signature: Signature | None
    files: list[str]
    folders: list[str]


class Place:
    """`horizon` is the time before which nothing in a dated folder is looked at."""

    def __init__(self, path: str, private: Path, horizon: float) -> None:
        self._path, self._private, self.horizon = Path(path), private.resolve(), horizon
        self._listings: dict[Path, _Listing] = {}
        self._earlier: dict[Path, _Listing] = {}
        self.folders: dict[str, Signature | None] = {}
        """Where live logs are, as each folder stood before it was listed."""
        self.problems: dict[str, str] = {}

    def look(self, known: Collection[str]) -> list[Sighting]:
        """`known` holds the live names of the sensor's flow logs so far."""
        self._earlier, self._listings = self._listings, {}
        self.folders, self.problems, self._known = {}, {}, known
        found = []
        for sighting in self._sightings(self._path):
            found.append(sighting)
            if len(found) > MAX_FILES:
                raise SourceError(f"{self._path} has more than {MAX_FILES:,} files; narrow it")
        return found

    def _sightings(self, path: Path) -> Iterator[Sighting]:
        literal = not glob.has_magic(str(path)) or os.path.lexists(path)
        if literal and (path.is_dir() or path.name == "current"):
            yield from self._live_folder(path, lambda name: True, deep=True)
            return

        if path.is_symlink() and (target := Path(os.path.realpath(path))).is_file():
            yield from self._sightings(target)  # Its rotated copies lie beside the target.

        def matches(name: str) -> bool:
            names = name, live_name(name), Path(name).stem if name.endswith(PACKED) else name
            return path.name in names or (
                not literal and any(fnmatchcase(n, path.name) for n in names)
            )

        pattern = glob.escape(str(path.parent)) if literal else str(path.parent)
        for folder in map(Path, sorted(glob.glob(pattern, recursive=True))):  # noqa: PTH207
            yield from self._live_folder(folder, matches, deep=False)
            for name in filter(matches, self._list(folder).folders):
                yield from self._live_folder(folder / name, lambda name: True, deep=True)

    def _live_folder(
        self, folder: Path, matches: Callable[[str], bool], deep: bool
    ) -> Iterator[Sighting]:
        self.folders[str(folder)] = signature_at(str(folder))
        if deep:
            yield from self._tree(folder, set(), archived=False)
        else:
            yield from self._files(folder, matches, archived=False)
            yield from self._files(folder / "log-queue", matches, archived=True)
        real = folder.resolve()
        in_spool = real.parent.name == "spool"

        def ours(name: str) -> bool:
            return matches(name) and (
                "-logger" not in name or not in_spool or f"-{real.name}." in name
            )

        # A stopped Zeek's folder waits in tmp to be archived. Its name does not tell loggers apart.
        if in_spool and not any(_other_loggers(real)):
            for name in self._list(waiting := real.parent / "tmp").folders:
                if name.startswith("post-terminate") and "worker" not in name:
                    yield from self._dated(waiting / name, ours, archived=True)
        if folder.name == "current" or in_spool:
            logs = folder.parent if folder.name == "current" else real.parent.parent / "logs"
            for name in filter(DATED_FOLDER.fullmatch, self._list(logs).folders):
                yield from self._dated(logs / name, ours, archived=True)

    def _tree(self, folder: Path, visited: set[Path], archived: bool) -> Iterator[Sighting]:
        if (real := folder.resolve()) in visited:
            return
        visited.add(real)
        yield from self._files(folder, lambda name: True, archived)
        names = self._list(folder).folders
        for name in names:
            if DATED_FOLDER.fullmatch(name):
                yield from self._dated(folder / name, lambda name: True, "current" in names)
            elif name == "current":
                self.folders[str(folder / name)] = signature_at(str(folder / name))
                yield from self._tree(folder / name, visited, archived)
            elif name not in _NOT_LOGS:
                yield from self._tree(folder / name, visited, archived or name == "log-queue")

    def _dated(
        self, folder: Path, matches: Callable[[str], bool], archived: bool
    ) -> Iterator[Sighting]:
        def may_hold_flows(name: str) -> bool:  # Zeek archives some thirty other logs an hour.
            other = ".log" in name and "conn" not in name and live_name(name) not in self._known
            return not other and matches(name)

        try:
            if folder.stat().st_mtime < self.horizon:
                return
        except OSError:
            return
        for one in self._files(folder, may_hold_flows, archived):
            if max(one.status.st_mtime, one.status.st_ctime) >= self.horizon:
                yield one
        for name in self._list(folder).folders:
            yield from self._tree(folder / name, {folder.resolve()}, archived)

    def _files(
        self, folder: Path, matches: Callable[[str], bool], archived: bool
    ) -> Iterator[Sighting]:
        for name in filter(matches, self._list(folder).files):
            path = f"{folder}/{name}"
            try:
                status = os.stat(path)  # noqa: PTH116
            except OSError:
                continue
            yield Sighting(path, name, status, path == str(self._path), archived)

    def _list(self, folder: Path) -> _Listing:
        now = signature_at(str(folder))
        listing = self._listings.get(folder) or self._earlier.get(folder)
        if not listing or not now or listing.signature != now:
            settled = now and time.time() - now[2] / 1e9 > _SETTLED_SECONDS
            listing = _Listing(now if settled else None, [], [])
            try:
                self._fill(listing, folder)
            except FileNotFoundError, NotADirectoryError:
                pass
            except OSError as error:
                self.problems[str(folder)] = f"{folder}: {error.strerror}"
                listing = _Listing(None, [], [])
        self._listings[folder] = listing
        return listing

    def _fill(self, listing: _Listing, folder: Path) -> None:
        if folder.resolve() == self._private:  # Closing a database would drop SQLite's locks.
            return
        with os.scandir(folder) as entries:
            for entry in sorted(entries, key=lambda entry: entry.name):
                if entry.name.startswith((".", "nfcapd.current")):
                    continue
                if entry.is_dir():
                    listing.folders.append(entry.name)
                elif entry.is_file():
                    listing.files.append(entry.name)


def _other_loggers(folder: Path) -> Iterator[Path]:
    if folder.name.startswith("logger"):
        for sibling in sorted(folder.parent.glob("logger*")):
            if sibling != folder and sibling.is_dir():
                yield sibling


def unwatched_loggers(folders: Iterable[str]) -> list[Path]:
    """The folders of Zeek loggers that lie beside `folders` and are not among them."""
    watched = {Path(folder).resolve() for folder in folders}
    return sorted({other for one in watched for other in _other_loggers(one)} - watched)
