"""A sensor's transports, such as Kafka topics, and how far each has been read."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from botsieve.reading.logfile import HEAD_BYTES
from botsieve.reading.sources import Sources
from botsieve.tailing.lookout import Tell
from botsieve.tailing.tracks import Track
from botsieve.transports import Link, Subscription

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Stream:
    track: Track
    """Holds its counts, and its series once a source has recognised it."""
    subscription: Subscription
    problem: str | None = None
    """The last one that was told."""

    def recognise(self, lines: bytes, sources: Sources) -> bytes | None:
        """The first lines that a source takes. Other logs' records may come before them."""
        at = 0
        while at < len(lines):
            head = lines[at : (at := lines.find(b"\n", at + HEAD_BYTES) + 1 or len(lines))]
            if found := sources.recognise(head, ""):
                self.track.series = f"{found[0].declared.name} {self.track.key}"
                return head
        if not self.track.other:
            log.warning("%s: no flow log so far: %s", self.track.path, sources.explain(head))
        return None


class Streams:
    def __init__(self, saved: dict[str, Any], tell: Tell, wake: Callable[[], None]) -> None:
        self._saved, self._tell, self._wake = saved, tell, wake
        self.open: list[Stream] = []
        self.changed = False

    def follow(self, links: Sequence[Link]) -> None:
        self.close()
        for link in links:
            track, position = self._saved.get(link.name) or (None, None)
            track = Track.load(track) if track else Track(link.name, link.name, link.name)
            self.open.append(Stream(track, Subscription(link, position, self._wake)))

    def arrivals(self) -> Iterator[tuple[Stream, bytes]]:
        """What has been fetched, from each stream in turn. A position moves as lines are given."""
        waiting = list(self.open)
        while waiting:
            stream = waiting.pop(0)
            self._report(stream)
            if fetched := stream.subscription.take():
                self.changed, name = True, stream.track.path
                for gap in fetched.gaps:
                    self._tell("gap", f"{name}: flows may be missing: {gap}", file=name)
                waiting.append(stream)
                yield stream, fetched.lines

    def _report(self, stream: Stream) -> None:
        name, problem = stream.track.path, stream.subscription.problem
        if problem and problem != stream.problem:
            self._tell("unreadable", problem, file=name)
        elif stream.problem and not problem:
            self._tell("resumed", f"{name} can be read again", severity="low", file=name)
        stream.problem = problem

    @property
    def series(self) -> set[str]:
        return {stream.track.series for stream in self.open} - {""}

    @property
    def is_starting(self) -> bool:
        """One of them has neither caught up since it was opened, nor failed."""
        return any(not (one.subscription.caught_up or one.problem) for one in self.open)

    @property
    def is_behind(self) -> bool:
        return any(one.subscription.unread_bytes or one.problem for one in self.open)

    def saved(self) -> dict[str, Any]:
        """Also those that are no longer followed, which may be again."""
        return self._saved | {
            one.track.key: [one.track.dump(), one.subscription.position] for one in self.open
        }

    def committed(self) -> None:
        self.changed = False
        for stream in self.open:
            stream.subscription.stored()

    def close(self) -> None:
        self._saved = self.saved()
        while self.open:
            self.open.pop().subscription.close()
