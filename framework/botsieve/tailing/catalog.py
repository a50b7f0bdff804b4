"""Works out which log each file holds, and makes a track for each new one."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import Any, NamedTuple

from botsieve.contracts import Wanted
from botsieve.errors import BotsieveError
from botsieve.reading.logfile import LogFile
from botsieve.reading.sources import Sources
from botsieve.reading.survey import Log, survey
from botsieve.summary import Summary
from botsieve.tailing.content import Content, digest, first_record
from botsieve.tailing.names import PACKED, is_logrotate_copy, live_name
from botsieve.tailing.places import Sighting, Signature, signature, signature_at
from botsieve.tailing.tracks import Copy, Track

QUIET_SECONDS = 2
"""A file that can only be read whole is taken for finished once it has stood still so long."""
STALLED_SECONDS = 60
"""How long to wait for more of an archive that is half written."""
RECENT_SECONDS = 3600
"""At a first start in a folder of batches, those this recent stand for the live log."""
_WHOLE_KEY_BYTES = 4096
_MAX_ABSENT = 128
_MAX_HEADERS = 32


def age(seen: Sighting) -> float:
    """Since it was written. A time stamp far in the future is no reason to wait."""
    return abs(time.time() - seen.status.st_mtime)


class _Identity(NamedTuple):
    key: str | None
    """None until it has a record."""
    packed: bool
    length: int
    whole: bool = False
    head: bytes = b""
    """Its header; of a whole file, the bytes of its key."""
    head_size: int = 0
    cut_off: bool = False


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
            track.signature: _Identity(track.key, *track.copy)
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
        fresh: dict[str, list[tuple[Copy, _Identity, bool]]] = defaultdict(list)
        names, present = self.names(), {}
        read = sorted((t for t in self.tracks.values() if t.series), key=lambda t: t.number)
        self._latest = {track.name: track for track in read}
        self._small = {t.path: t for t in read if t.lines and 0 < t.key_bytes < _WHOLE_KEY_BYTES}
        self._grown = {track.grown_key: track for track in read if track.grown_key}
        for seen, first in sightings:
            present[seen.name] = seen.status.st_mtime
            try:
                found = known.get(signature(seen.status))
                if not found or (found.key not in self.tracks and not found.head_size):
                    found = self._identify(seen, sources)
            except FileNotFoundError:
                continue
            except (OSError, BotsieveError) as error:
                if seen.named or live_name(seen.name) in names | {"conn.log", "eve.json"}:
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
        is_older = _older_archives(present)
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
        self._identities[mark] = _Identity(track.key, copy.packed, copy.length)
        if len(self.copies[track.key]) == 1 and track.done and track.signature != mark:
            track.path, track.signature = copy.seen.path, mark
            track.copy = copy.packed, copy.length
            self.changed.add(track.key)

    def _not_yet(self, seen: Sighting, found: _Identity) -> None:
        if found.cut_off or (seen.name.endswith(PACKED) and not found.packed):
            if age(seen) < STALLED_SECONDS:
                self.half_written.append(seen.path)
            elif live_name(seen.name) in self.names():
                self.problems[seen.path] = f"{seen.path}: the archive ends before its first record"
        if live_name(seen.name) == seen.name or age(seen) < RECENT_SECONDS:
            self.unready[seen.path] = signature(seen.status)

    def _identify(self, seen: Sighting, sources: Sources) -> _Identity:
        with closing(Content(seen.path)) as content:
            if content.status.st_ino != seen.status.st_ino:
                raise FileNotFoundError
            start, facts = content.start, (content.packed, content.length())
            if start and sources.recognise(start, seen.name, whole=True):
                head = start[:_WHOLE_KEY_BYTES]
                if content.fault and len(head) < _WHOLE_KEY_BYTES:
                    return _Identity(None, *facts, head_size=1, cut_off=True)
                key = self._whole_key(seen.path, head)
                return _Identity(key, *facts, True, head, seen.status.st_size)
            if not (record := first_record(start)):
                return _Identity(None, *facts, head_size=1, cut_off=bool(content.fault))
            key = digest(start[: record[1]])
            # Another log that happens to start the same way is told apart by what was read last.
            while not content.packed and (track := self.tracks.get(key)):
                shorter = content.length() < track.position.offset and f"{key}+" not in self.tracks
                if shorter or content.holds(track.position):
                    break
                key += "+"
            return _Identity(key, *facts, False, start[: record[0]], len(start).bit_length())

    def _whole_key(self, path: str, head: bytes) -> str:
        """A file that was smaller than a key when it was first read keeps its track."""
        key = digest(head)
        track = self._grown.get(key) or self._small.get(path)
        if key in self.tracks or not track or not track.fits(head):
            return key
        if len(head) > track.key_bytes:
            track.grown_key, track.key_bytes = key, len(head)
            self._grown[key] = track
            self.changed.add(track.key)
        return track.key

    def _inspect(
        self,
        track: Track,
        seen: Sighting,
        found: _Identity,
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
        if attempt not in refused and not self._still_holds(seen, found, sources):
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

    def _still_holds(self, seen: Sighting, found: _Identity, sources: Sources) -> bool:
        """The survey opened the file by its name, which may have passed to another."""
        if signature_at(seen.path) == signature(seen.status):
            return True
        try:
            return self._identify(seen, sources).key == found.key
        except (OSError, BotsieveError):
            return False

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


def _older_archives(written: dict[str, float]) -> Callable[[Sighting], bool]:
    """What a first start leaves alone, given when each file that is there was written."""
    newest: dict[str, float] = {}
    for name, moment in written.items():
        newest[live_name(name)] = max(newest.get(live_name(name), moment), moment)

    def is_older(seen: Sighting) -> bool:
        name = live_name(seen.name)
        if seen.named or (name == seen.name and not seen.archived):
            return False
        if seen.archived or name in written or is_logrotate_copy(seen.name):
            return True
        being_written = not seen.name.endswith(PACKED) and seen.status.st_mtime == newest[name]
        arrived = max(seen.status.st_mtime, seen.status.st_ctime)
        return not being_written and time.time() - arrived > RECENT_SECONDS

    return is_older
