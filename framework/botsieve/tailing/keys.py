"""Finds the key of the log that a file holds."""

from collections.abc import Mapping
from contextlib import closing
from typing import NamedTuple

from botsieve.errors import BotsieveError
from botsieve.reading.sources import Sources
from botsieve.tailing.content import Content, digest, first_record
from botsieve.tailing.places import Sighting, signature, signature_at
from botsieve.tailing.tracks import Track

_WHOLE_KEY_BYTES = 4096


class Identity(NamedTuple):
    key: str | None
    """None until it has a record."""
    packed: bool
    length: int
    whole: bool = False
    head: bytes = b""
    """Its header; of a whole file, the bytes of its key."""
    head_size: int = 0
    """Changes as a file's start grows, so that a refused file is tried again. 0 if unknown."""
    cut_off: bool = False


class Keys:
    def __init__(self, tracks: Mapping[str, Track], changed: set[str], sources: Sources) -> None:
        self._tracks, self._changed, self._sources = tracks, changed, sources
        read = [track for track in tracks.values() if track.whole and track.lines]
        self._small = {track.path: track for track in read if track.key_bytes < _WHOLE_KEY_BYTES}
        self._grown = {track.grown_key: track for track in read if track.grown_key}

    def identify(self, seen: Sighting) -> Identity:
        with closing(Content(seen.path)) as content:
            if content.status.st_ino != seen.status.st_ino:
                raise FileNotFoundError
            start, facts = content.start, (content.packed, content.length())
            if start and self._sources.recognise(start, seen.name, whole=True):
                head = start[:_WHOLE_KEY_BYTES]
                if content.fault and len(head) < _WHOLE_KEY_BYTES:
                    return Identity(None, *facts, head_size=1, cut_off=True)
                key = self._whole_key(seen.path, head)
                return Identity(key, *facts, True, head, seen.status.st_size)
            if not (record := first_record(start)):
                return Identity(None, *facts, head_size=1, cut_off=bool(content.fault))
            key = digest(start[: record[1]])
            # Another log that happens to start the same way is told apart by what was read last.
            while not content.packed and (track := self._tracks.get(key)):
                shorter = content.length() < track.position.offset and f"{key}+" not in self._tracks
                if shorter or content.holds(track.position):
                    break
                key += "+"
            return Identity(key, *facts, False, start[: record[0]], len(start).bit_length())

    def _whole_key(self, path: str, head: bytes) -> str:
        """A file that was smaller than a key when it was first read keeps its track."""
        key = digest(head)
        track = self._grown.get(key) or self._small.get(path)
        if key in self._tracks or not track or not track.fits(head):
            return key
        if len(head) > track.key_bytes:
            track.grown_key, track.key_bytes = key, len(head)
            self._grown[key] = track
            self._changed.add(track.key)
        return track.key

    def still_holds(self, seen: Sighting, found: Identity) -> bool:
        """After a file was opened by its name, which may have passed to another."""
        if signature_at(seen.path) == signature(seen.status):
            return True
        try:
            return self.identify(seen).key == found.key
        except OSError, BotsieveError:
            return False
