"""Keeps the catalog of one sensor's files up to date, at little cost while nothing happens."""

import logging
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from botsieve.contracts import Wanted
from botsieve.reading.sources import Sources
from botsieve.summary import counted
from botsieve.tailing.catalog import Catalog
from botsieve.tailing.places import Place, signature_at
from botsieve.tailing.tracks import Track

log = logging.getLogger(__name__)
Tell = Callable[..., None]
"""Reports a health event: its kind, its message, and details by name."""

LATE_SECONDS = 7 * 86_400
"""A dated folder is no longer looked at once it has stood still, and read, for so long."""
_SWEEP_SECONDS = 2.0
_IDLE_SHARE, _BUSY_SHARE = 0.002, 0.2
"""Of the time, at most, that listing all files takes: as a matter of course, and after a change."""
_MAX_PASSES = 5
_CHEAP_SECONDS = 0.02


class Lookout:
    def __init__(
        self, tracks: Iterable[Track], saved: dict[str, Any], private: Path, tell: Tell
    ) -> None:
        self.catalog = Catalog(tracks, saved.get("headers", {}))
        self._horizons: dict[str, float] = saved.get("horizons", {})
        self._stopped_at: float = saved.get("time", float("inf"))
        """What was written since is no older archive, even under a path that is new."""
        self._private, self._tell = private, tell
        self._places: dict[str, Place] = {}
        self._first: set[str] = set()
        self._problems: dict[str, str] = {}
        self._due = self._earliest = 0.0
        self.settled = False
        """The catalog can be trusted. Whoever finds otherwise clears this."""

    def follow(self, paths: Sequence[str], sources: Sources, wanted: Wanted, old: bool) -> None:
        """With `old`, a path that is new to this sensor is read from its oldest archive."""
        self._sources, self._wanted = sources, wanted
        for path in sorted(self._horizons.keys() & paths) if old else ():
            log.warning("--archives has no effect on %s now; that takes a new --state", path)
        start = 0 if old else time.time() - LATE_SECONDS
        self._first = set() if old else set(paths) - self._horizons.keys()
        self._places = {p: Place(p, self._private, self._horizons.get(p, start)) for p in paths}
        self._problems, self.settled = {}, False
        self.catalog.forget_refusals()
        self.hurry()

    def saved(self) -> dict[str, Any]:
        saved: dict[str, Any] = {"horizons": self._horizons, "headers": self.catalog.headers}
        return saved | ({"time": time.time()} if self._horizons else {})

    @property
    def folders(self) -> list[str]:
        return [folder for place in self._places.values() for folder in place.folders]

    @property
    def problems(self) -> list[str]:
        return list(self._problems.values())

    def hurry(self) -> None:
        self._due = self._earliest = 0

    def advance(self) -> None:
        """Call when no log waits to be begun, to stop looking at old dated folders."""
        for place in self._places.values():
            place.horizon = max(place.horizon, time.time() - LATE_SECONDS)

    def look(self, expecting: bool) -> bool:
        """List the files again if that is due, or a live folder has changed. Gives whether."""
        now = time.monotonic()
        if now < self._earliest and self.settled:
            return False
        marks: list[Mapping[str, object]] = [
            self.catalog.unready,
            *(place.folders for place in self._places.values()),
        ]
        changes = (signature_at(path) != mark for one in marks for path, mark in one.items())
        if not (now >= self._due or expecting or any(changes)):
            return False
        cost, now = min(self._sweep(), 1), time.monotonic()
        self._earliest = now + (cost / _BUSY_SHARE if cost > _CHEAP_SECONDS else 0)
        self._due = now + min(max(_SWEEP_SECONDS, cost / _IDLE_SHARE), 60)
        return True

    def _sweep(self) -> float:
        """A log is begun only after a listing that was made since it appeared, and that did not
        change meanwhile. So no earlier log is passed over while it is being renamed or copied.

        Gives the CPU time of the last listing.
        """
        catalog, before, left = self.catalog, None, 0
        for _ in range(_MAX_PASSES):
            began, names = time.thread_time(), catalog.names()
            sightings = {
                seen.path: (seen, path in self._first and seen.status.st_mtime < self._stopped_at)
                for path, place in self._places.items()
                for seen in place.look(names)
            }
            new = catalog.update(sightings.values(), self._sources, self._wanted)
            left += sum(not track.series for track in new)
            files = {path: seen.status.st_ino for path, (seen, _) in sightings.items()}
            unread = [t for t in catalog.tracks.values() if not t.done]
            quiet = all(t.position.offset and catalog.best_copy(t) for t in unread)
            self.settled = not new and (quiet or files == before)
            if self.settled:
                break
            before = files
        if left:
            log.warning(
                "left %s alone; --archives, with a new --state, reads them",
                counted(left, "older file"),
            )
        if self.settled and not (self._first and catalog.half_written):
            self._first = set()
            self._horizons |= {path: place.horizon for path, place in self._places.items()}
        self._report()
        return time.thread_time() - began

    def _report(self) -> None:
        catalog = self.catalog
        problems = catalog.problems.copy()
        for place in self._places.values():
            problems |= place.problems
        for path in problems.keys() - self._problems.keys():
            self._tell("unreadable", problems[path], file=path)
        self._problems = problems
