"""Gives one sensor's unread lines and files in order, and says where some may be missing."""

import time
from collections.abc import Iterator

from botsieve.blocks import LastLine
from botsieve.tailing.catalog import QUIET_SECONDS, STALLED_SECONDS, age
from botsieve.tailing.content import ChangedError, Content, Cut
from botsieve.tailing.lookout import Lookout, Tell
from botsieve.tailing.tracks import Track

_MAX_OPEN = 128
_RETRY_SECONDS = 60
_LINGER_SECONDS = 30
"""How long a rotated log stays open after its last line."""


class Tailer:
    def __init__(self, lookout: Lookout, tell: Tell) -> None:
        self.lookout, self._tell = lookout, tell
        self.catalog = lookout.catalog
        self._active: list[Track] = []
        self._last: list[Track] = []
        self._open: dict[Track, Content] = {}
        self._failed: dict[Track, float] = {}
        self._level: set[Track] = set()
        """Read to their end since the last `look`. Going back for each new line wastes CPU."""
        self._ended = self._reopen = False
        self._last_of: dict[str, int] = {}
        self.all_series: set[str] = set()
        self.waiting_for: str | None = None
        """A file that is being written, and that has to be read before any other."""

    @property
    def expecting(self) -> bool:
        """More is about to be ready, though nothing is now."""
        return bool(self.waiting_for) or self.catalog.expecting or not self.lookout.settled

    def look(self) -> None:
        """Begin a turn."""
        now, expecting = time.monotonic(), self.expecting
        self.waiting_for, self._level = None, set()
        self._failed = {track: due for track, due in self._failed.items() if due > now}
        if self.lookout.look(expecting):
            self._take_stock()

    def _take_stock(self) -> None:
        catalog = self.catalog
        for track, content in list(self._open.items()):
            idle = time.time() - content.stat().st_ctime > _LINGER_SECONDS
            tailed = not content.packed and not track.whole
            if (track.done and idle and tailed) or track.key not in catalog.tracks:
                self._close(track)
        read = sorted((t for t in catalog.tracks.values() if t.series), key=lambda t: t.number)
        self._last_of = {name: t.number for t in read for name in (t.name, t.series)}
        self.all_series, self._last = {track.series for track in read}, read[-1:]
        self._active = [
            t for t in read if not t.done or t in self._open or self.catalog.has_more(t)
        ]
        if self.lookout.settled and all(track.position.offset for track in self._active):
            self.lookout.advance()

    def series(self) -> set[str]:
        return {track.series for track in self._active}

    def unread_bytes(self, track: Track) -> int:
        """About how far behind a track is. An archive counts as it lies on disk."""
        if (content := self._open.get(track)) and not content.packed and not track.whole:
            return max(content.length() - track.position.offset, 0)
        if not (copy := self.catalog.best_copy(track)) or not self.catalog.has_more(track):
            return 0
        plain = not copy.packed and not track.whole
        return copy.length - track.position.offset if plain else copy.seen.status.st_size

    def shown(self) -> list[Track]:
        """The logs that are being read or wait to be, or else the last one."""
        return [track for track in self._active if not track.done] or self._last

    def ready(self, series: str) -> Track | None:
        """The first log of a series that has something to read."""
        if not self.lookout.settled:
            return None
        for track in self._active:
            if track.series != series or track in self._failed or track in self._level:
                continue
            if self.catalog.half_written and self._may_need_archive(track):
                self.waiting_for = self.catalog.half_written[0]
                return None
            if (content := self._open.get(track)) and content.packed:
                return track
            if content and self._is_behind_a_copy(track, content):
                self._close(track)
            elif content:
                if content.has_grown() or (not track.done and self._is_over(track)):
                    return track
                continue
            if (found := self._ready_to_open(track)) is not None:
                return track if found else None
        return None

    def _may_need_archive(self, track: Track) -> bool:
        """An archive that is too short to be told may hold this log, or one before it."""
        lost = track not in self._open and not self.catalog.best_copy(track)
        return not track.done and (lost or not track.position.offset)

    def _is_behind_a_copy(self, track: Track, content: Content) -> bool:
        copy = self.catalog.best_copy(track)
        if not copy or copy.seen.status.st_ino == content.status.st_ino:
            return False
        if copy.packed:  # What is open may be a copy that was never finished.
            return (
                not content.stat().st_nlink
                and not content.has_grown()
                and self.catalog.has_more(track)
            )
        return copy.length > content.length()

    def _ready_to_open(self, track: Track) -> bool | None:
        """True to read it, False to wait for it, None to go on to the next."""
        if not (copy := self.catalog.best_copy(track)):
            if not track.done and self._last_of[track.series] > track.number:
                self.give_up(track, "it is gone, and no archive of it was found")
            return None
        if not copy.packed and not track.whole:
            return not track.done or self.catalog.has_more(track) or None
        if self.catalog.has_more(track):
            retry = track.whole or track.done or track.ended_at[0]
            if not retry or age(copy.seen) >= QUIET_SECONDS:
                return True
            if track.done and not track.whole:
                self.catalog.expecting = True
                return None
        elif track.done:
            return None
        elif (True, copy.seen.status.st_size) != track.ended_at:  # Its trailer matches.
            self._finish(track)
            return None
        elif age(copy.seen) >= STALLED_SECONDS:
            self.give_up(track, f"{copy.seen.path} is cut off or damaged")
            return None
        self.waiting_for = copy.seen.path
        return False

    def _is_over(self, track: Track) -> bool:
        """It was rotated, and its writer has begun the next."""
        return self._last_of[track.name] > track.number and not self.catalog.is_live(track)

    def give_up(self, track: Track, why: str) -> None:
        after = f"after line {track.lines:,}" if not track.whole else "at the end"
        self._tell("gap", f"{track.path}: flows may be missing {after}: {why}", file=track.path)
        self._finish(track)

    def _finish(self, track: Track) -> None:
        track.done = True
        self.catalog.changed.add(track.key)

    def open(self, track: Track) -> Content | None:
        """None if the files have moved on since they were listed."""
        if track in self._open:
            return self._open[track]
        if not (copy := self.catalog.best_copy(track)):
            return None
        try:
            content = Content(copy.seen.path)
        except FileNotFoundError:
            self.lookout.settled = False
            return None
        self._open[track], track.path = content, copy.seen.path
        try:
            if not track.fits(content.start):
                raise ChangedError
            if not track.whole:
                content.seek(track.position)
        except ChangedError:
            self._close(track)
            self.catalog.doubt(copy)
            self.lookout.settled = False
            return None
        if len(self._open) > _MAX_OPEN:
            idlest = min(self._open.keys() - {track}, key=lambda t: self._open[t].status.st_mtime)
            self._close(idlest)
            self._finish(idlest)
        return content

    def cuts(self, track: Track, until: float) -> Iterator[Cut]:
        """An open log's lines, to its end or that time. Pass each to `advance`, then `rest`."""
        content, over = self._open[track], self._is_over(track)
        self._ended = False
        try:
            while cut := content.take():
                yield cut
                if content.is_level:
                    break
                if time.monotonic() >= until:
                    return
        except ChangedError:
            if not content.packed:
                self._close(track)
                self.lookout.settled = False
            elif not track.done:
                self.give_up(track, "it starts as it did, but goes on differently")
            self._ended = content.packed
            return
        if not content.packed:
            self._level.add(track)
        self._ended = content.packed or over
        if self._ended and not content.fault and (cut := content.last_line()):
            yield cut

    def advance(self, track: Track, cut: Cut, is_good: bool) -> None:
        """Half a record at the end of a plain file stays unread, in case the rest comes."""
        if cut.blocks and isinstance(cut.blocks[0], LastLine):
            content = self._open[track]
            if not content.packed and not is_good:
                return
            self._reopen = True
        track.position = cut.position
        self.catalog.changed.add(track.key)

    def rest(self, track: Track) -> None:
        """Call when the cuts that were given have been taken in."""
        if not self._ended:
            return
        content = self._open[track]
        track.ended_at = content.packed, content.status.st_size
        self.catalog.changed.add(track.key)
        if not content.fault:
            self._finish(track)
        if content.packed or self._reopen:
            self._close(track)
        self._reopen = False

    def finish_whole(self, track: Track) -> None:
        if content := self._open.get(track):
            track.ended_at = content.packed, content.status.st_size
        self._close(track)
        self._finish(track)

    def retry(self) -> None:
        self._failed = {}

    def fail(self, track: Track) -> None:
        """Pass over a log for a while."""
        self._close(track)
        self._failed[track] = time.monotonic() + _RETRY_SECONDS

    def _close(self, track: Track) -> None:
        if content := self._open.pop(track, None):
            content.close()

    def sync(self) -> None:
        for track, content in self._open.items():
            if track.key in self.catalog.changed and not content.packed:
                content.sync()

    def close(self) -> None:
        for track in list(self._open):
            self._close(track)
