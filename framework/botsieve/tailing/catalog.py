"""Works out which log each file holds, and makes a track for each new one."""

import time
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from botsieve.contracts import Wanted
from botsieve.errors import BotsieveError
from botsieve.reading.logfile import LogFile
from botsieve.reading.sources import Sources
from botsieve.reading.survey import Log, survey
from botsieve.summary import Summary
from botsieve.tailing.first_start import RECENT_SECONDS, older_archives
from botsieve.tailing.keys import Identity, Keys
from botsieve.tailing.names import PACKED, live_name
from botsieve.tailing.places import Sighting, Signature, signature
from botsieve.tailing.tracks import Copy, Track

QUIET_SECONDS = 2
"""A file that can only be read whole is taken for finished once it has stood still so long."""
STALLED_SECONDS = 60
"""How long to wait for more of an archive that is half written."""
_MAX_ABSENT = 128
_MAX_HEADERS = 32


def age(seen: Sighting) -> float:
    """Since it was written. A time stamp far in the future is no reason to wait."""
    return abs(time.time() - seen.status.st_mtime)


class Catalog:
    def __init__(self, tracks: Iterable[Track], headers: dict[str, str]) -> None:
        self.tracks = {track.key: track for track in tracks}
        self.headers = headers
        """The latest header under each live name, as Latin-1."""
        self.changed: set[str] = set()
        """The keys of tracks that were made, changed or forgotten."""
        self.copies: dict[str, list[Copy]] = {}
        self.unready: dict[str, Signature] = {}
        """Files that are new and may be logs, but cannot be told yet."""
        self.half_written: list[str] = []
        """Those among them that are archives."""
        self.expecting = False
        """One of them will be ready if it stands still."""
        self.problems: dict[str, str] = {}
        self._identities = {
            track.signature: Identity(track.key, *track.copy)
            for track in self.tracks.values()
            if track.signature
        }
        self._refused: dict[object, str | None] = {}

    def names(self) -> set[str]:
        return {track.name for track in self.tracks.values() if track.series}

    def forget_refusals(self) -> None:
        self._refused = {}

    def doubt(self, copy: Copy) -> None:
        self._identities.pop(signature(copy.seen.status), None)

    def update(
        self,
        sightings: Iterable[tuple[Sighting, bool]],
        sources: Sources,
        wanted: Wanted,
    ) -> list[Track]:
        """Each sighting says whether it belongs to a first start. Gives the new tracks."""
        known, self._identities = self._identities, {}
        self.copies, self.unready, self.half_written = defaultdict(list), {}, []
        self.problems, self.expecting = {}, False
        fresh: dict[str, list[tuple[Copy, Identity, bool]]] = defaultdict(list)
        names, present = self.names(), {}
        read = sorted((t for t in self.tracks.values() if t.series), key=lambda t: t.number)
        self._latest = {track.name: track for track in read}
        self._keys = Keys(self.tracks, self.changed, sources)
        for seen, first in sightings:
            present[seen.name] = seen.status.st_mtime
            try:
                found = known.get(signature(seen.status))
                if not found or (found.key not in self.tracks and not found.head_size):
                    found = self._keys.identify(seen)
            except FileNotFoundError:
                continue
            except (OSError, BotsieveError) as error:
                if seen.name.endswith(PACKED) and age(seen) < QUIET_SECONDS:
                    self.expecting = True  # gzip keeps its output private until it has finished.
                elif seen.named or live_name(seen.name) in names | {"conn.log", "eve.json"}:
                    self.problems[seen.path] = f"{seen.path}: {getattr(error, 'strerror', error)}"
                continue
            self._identities[signature(seen.status)] = found
            copy = Copy(seen, found.packed, found.length)
            if found.key is None:
                self._not_yet(seen, found)
            elif found.key in self.tracks:
                self._add_copy(self.tracks[found.key], copy)
            else:
                fresh[found.key].append((copy, found, first))
        refused, self._refused = self._refused, {}
        new = []
        is_older = older_archives(present)
        for key, files in sorted(
            fresh.items(), key=lambda pair: pair[1][0][0].seen.status.st_mtime
        ):
            copy, found, _ = min(files, key=lambda file: (file[0].packed, -file[0].length))
            track = Track(key, copy.seen.path, live_name(copy.seen.name), whole=found.whole)
            if all(first and is_older(one.seen) for one, _, first in files):
                track.done = True
            elif not self._inspect(track, copy.seen, found, refused, sources, wanted):
                continue
            else:
                self._latest[track.name] = track
            new.append(track)
            self.tracks[key] = track
            self.changed.add(key)
            for one, _, _ in files:
                self._add_copy(track, one)
        self._order(new)
        return new

    def _add_copy(self, track: Track, copy: Copy) -> None:
        self.copies[track.key].append(copy)
        mark = signature(copy.seen.status)
        self._identities[mark] = Identity(track.key, copy.packed, copy.length)
        if len(self.copies[track.key]) == 1 and track.done and track.signature != mark:
            track.path, track.signature = copy.seen.path, mark
            track.copy = copy.packed, copy.length
            self.changed.add(track.key)

    def _not_yet(self, seen: Sighting, found: Identity) -> None:
        if found.cut_off or (seen.name.endswith(PACKED) and not found.packed):
            if age(seen) < STALLED_SECONDS:
                self.half_written.append(seen.path)
            elif live_name(seen.name) in self.names():
                self.problems[seen.path] = f"{seen.path}: the archive ends before its first record"
        if live_name(seen.name) == seen.name or age(seen) < RECENT_SECONDS:
            self.unready[seen.path] = signature(seen.status)

    def _inspect(
        self,
        track: Track,
        seen: Sighting,
        found: Identity,
        refused: dict[object, Any],
        sources: Sources,
        wanted: Wanted,
    ) -> bool:
        """Fill in a new track, if it is a flow log."""
        if found.whole and age(seen) < QUIET_SECONDS:
            self.expecting = True
            return False
        attempt = track.key, found.head_size
        log, problem = (
            (None, refused[attempt]) if attempt in refused else _survey(seen, sources, wanted)
        )
        if attempt not in refused and not self._keys.still_holds(seen, found):
            self.unready[seen.path] = signature(seen.status)
            return False
        before = self._latest.get(track.name)
        if log:
            source = log.entry.declared.name
            streaming = " streaming" if seen.name.startswith("json_streaming_") else ""
            track.series = f"{source}{streaming} {log.dialect}"
            if before and before.series.startswith(f"{source} ") and before.whole == log.whole:
                track.series = before.series  # A log that changes its dialect repeats nothing.
            track.time, track.key_bytes = log.time, len(found.head) if found.whole else 0
            if found.head and not found.whole:
                self.headers.pop(track.name, None)
                self.headers[track.name] = found.head.decode("latin-1")
                for name in list(self.headers)[:-_MAX_HEADERS]:
                    del self.headers[name]
        elif before and not found.head and not found.whole and track.name in self.headers:
            track.series, track.headless = before.series, True
        else:
            self._refused[attempt] = problem
            if problem:
                self.problems[seen.path] = problem
        return bool(track.series)

    def _order(self, new: list[Track]) -> None:
        """Number the logs that have not been begun: by time, and a live one after its archives."""
        if not new:
            return
        unread = [t for t in self.tracks.values() if not t.position.offset and not t.done]
        latest: dict[str, float] = {}
        for track in unread:
            latest[track.name] = max(latest.get(track.name, track.time), track.time)

        def place(track: Track) -> tuple[float, bool, float]:
            live = self.is_live(track)
            written = [copy.seen.status.st_mtime for copy in self.copies.get(track.key, ())]
            return latest[track.name] if live else track.time, live, min(written, default=0)

        last = max(track.number for track in self.tracks.values())
        for number, track in enumerate(sorted(unread, key=place), last + 1):
            track.number = number
            self.changed.add(track.key)
        # Only new logs push old ones out, so a disk that is away for a while costs no memory.
        absent = [t for t in self.tracks.values() if t.done and t.key not in self.copies]
        absent.sort(key=lambda track: track.number)
        for track in absent[:-_MAX_ABSENT][: 2 * len(new)]:
            del self.tracks[track.key]
            self.changed.add(track.key)

    def best_copy(self, track: Track) -> Copy | None:
        """The fullest plain copy that reaches the track's position, or else the largest archive."""
        copies, offset = self.copies.get(track.key, ()), track.position.offset
        plain = [c for c in copies if not c.packed and (track.whole or c.length >= offset)]
        best = max(plain, key=lambda c: (c.length, c.seen.name == track.name), default=None)
        return best or max(
            (c for c in copies if c.packed), key=lambda c: c.seen.status.st_size, default=None
        )

    def has_more(self, track: Track) -> bool:
        """By the last listing."""
        if not (copy := self.best_copy(track)):
            return False
        size = copy.seen.status.st_size
        if track.whole:
            return not track.done or (copy.packed == track.ended_at[0] and size > track.ended_at[1])
        if (copy.packed, size) == track.ended_at:
            return False
        if copy.packed and track.ended_at[0]:  # A trailer speaks only for the last member.
            return True
        offset = track.position.offset
        return copy.length != (offset % (1 << 32) if copy.packed else offset) or not offset

    def is_live(self, track: Track) -> bool:
        return any(copy.seen.name == track.name for copy in self.copies.get(track.key, ()))


def _survey(seen: Sighting, sources: Sources, wanted: Wanted) -> tuple[Log | None, str | None]:
    summary = Summary()
    try:
        logs = survey([LogFile(seen.path, seen.named)], sources, wanted, summary)
    except OSError as error:
        return None, f"{seen.path}: {error.strerror}"
    except BotsieveError as error:
        return None, str(error)
    return next(iter(logs), None), next(iter(summary.failures), None)
