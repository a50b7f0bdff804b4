"""Turns what the tailer and transports give into flows, through the sources that `score` uses."""

import logging
import time
from collections import Counter, deque
from collections.abc import Generator, Iterator
from functools import partial

import pyarrow as pa

from botsieve.blocks import MAX_LINE_BYTES, Block, LastLine, without_long_lines
from botsieve.clock import middle_end
from botsieve.contracts import Parsed, Source, Wanted
from botsieve.errors import BotsieveError, PluginError, SourceError
from botsieve.reading.logfile import LogFile
from botsieve.summary import MAX_REPORTS_PER_FILE
from botsieve.tailing.content import Content, Cut, Position
from botsieve.tailing.lookout import Tell
from botsieve.tailing.tailer import Tailer
from botsieve.tailing.tracks import Track
from botsieve.times import iso_time
from botsieve.watching.feed import Feed, Work
from botsieve.watching.history import Given
from botsieve.watching.repeats import source_of
from botsieve.watching.setup import Setup
from botsieve.watching.store import Record
from botsieve.watching.streams import Stream, Streams
from botsieve.workers import Workers

log = logging.getLogger(__name__)
_HEAD_START = 16
"""The blocks that the best series is kept ahead by, so that its account of a flow comes first."""
_GAP_SECONDS, _GAP_FLOWS = 900, 200
"""A pause between two logs is a gap if it is this long, and would usually hold so many flows."""


class Intake:
    def __init__(
        self, tailer: Tailer, streams: Streams, saved: Record, workers: Workers, tell: Tell
    ) -> None:
        self._tailer, self._streams, self._workers, self._tell = tailer, streams, workers, tell
        self.feeds = {series: Feed(data) for series, data in saved.feeds.items()}
        self.totals: Counter[str] = Counter(saved.progress.get("totals", {}))
        self.spans: dict[str, list[float]] = saved.progress.get("spans", {})
        """For each series: when its first and its latest flows ended, and how many there were."""
        self._marks: deque[float] = deque(maxlen=_HEAD_START)
        self._files: dict[str, tuple[Track, Generator[pa.RecordBatch]]] = {}
        self.is_behind = False

    def bind(self, setup: Setup, wanted: Wanted) -> None:
        self.close()
        self._sources, self._wanted = setup.sources, wanted
        self._entries = {e.declared.name: (e, s.precedence) for e, s in setup.sources.available}
        for series, feed in self.feeds.items():
            if source_of(series) not in self._entries:
                raise PluginError(f"the state needs source {source_of(series)!r}; install it again")
            feed.bind(self._entries[source_of(series)][0], setup.sources, wanted)

    def close(self) -> None:
        while self._files:
            self._files.popitem()[1][1].close()

    def read(self, until: float) -> Iterator[Given]:
        """What is unread, but stop after that time. Then `is_behind` says whether more is left."""
        self.is_behind = False
        for stream, lines in self._streams.arrivals():
            yield from self._records(stream, lines) if lines else ()
            if time.monotonic() >= until:
                self.is_behind = True
                break
        while track := self._next():
            yield from self._read(track, until)
            if time.monotonic() >= until:
                self.is_behind = True
                return

    def flush(self) -> Iterator[Given]:
        for series, feed in self.feeds.items():
            if feed.is_midway and (track := self._tailer.catalog.tracks.get(feed.current or "")):
                yield from self._read(track, float("inf"))
            for flows in feed.flush():
                self.totals["flows"] += len(flows)
                yield flows, series, self._rivals(series)

    def _rivals(self, series: str) -> list[str]:
        return sorted((self._tailer.all_series | self._streams.series) - {series})

    def _next(self) -> Track | None:
        def rank(series: str) -> tuple[int, bool, str]:
            return -self._entries[source_of(series)][1], " streaming " in series, series

        for begun, _ in self._files.values():
            return begun
        ready: list[Track] = []
        for series in sorted(self._tailer.series(), key=rank):
            if track := self._tailer.ready(series):
                ready.append(track)
            elif self._tailer.waiting_for:
                break
        if len(ready) > 1:
            latest = [self.spans.get(track.series, [0, 0])[1] for track in ready]
            if len(self._marks) == _HEAD_START and min(latest[1:]) < self._marks[0]:
                return ready[latest.index(min(latest[1:]), 1)]
            self._marks.append(latest[0])
        return next(iter(ready), None)

    def _feed(self, series: str) -> Feed:
        if series not in self.feeds:
            self.feeds[series] = Feed(None)
            entry = self._entries[source_of(series)][0]
            self.feeds[series].bind(entry, self._sources, self._wanted)
        return self.feeds[series]

    def _records(self, stream: Stream, lines: bytes) -> Iterator[Given]:
        """A failure is the whole sensor's, which takes the position back to the last commit."""
        track, whole = stream.track, Block.of(lines)
        head = None if track.series else stream.recognise(lines, self._sources)
        if not track.series:
            self._count(track, Parsed(other=whole.lines), 0)
            track.lines += whole.lines
            return
        feed = self._feed(track.series)
        batches: list[pa.RecordBatch] = []
        try:
            with feed.entry.running():
                source = feed.for_stream(track.key, head)
                for block in without_long_lines(whole.buffer, 0, whole.stop):
                    self._count(track, parsed := _done(_start(source, block)), track.lines)
                    track.lines += block.lines if isinstance(block, Block) else 1
                    batches += map(source.join, parsed.batches)
        except SourceError as error:
            raise SourceError(f"{track.path}: {error}") from None
        for flows in filter(None, batches):
            self._follow_time(track, flows)
            yield flows, track.series, self._rivals(track.series)

    def _read(self, track: Track, until: float) -> Iterator[Given]:
        feed, rivals = self._feed(track.series), self._rivals(track.series)
        try:
            with feed.entry.running():
                try:
                    read = self._whole if track.whole else self._lines
                    for flows in read(track, feed, 0 if rivals and until < float("inf") else until):
                        self._follow_time(track, flows)
                        yield flows, track.series, rivals
                except OSError as error:
                    raise SourceError(error.strerror or str(error)) from None
        except BotsieveError as error:
            kind = "plugin_failed" if isinstance(error, PluginError) else "unreadable"
            self._tell(kind, f"{track.path}: {error}", file=track.path)
            self._files.pop(track.series, None)
            self._tailer.fail(track)
            if not track.whole:
                feed.current = None

    def _lines(self, track: Track, feed: Feed, until: float) -> Iterator[pa.RecordBatch]:
        tailer = self._tailer
        if not (content := tailer.open(track)):
            return
        header = tailer.catalog.headers.get(track.name, "") if track.headless else ""
        source = feed.for_lines(track, content.start, header.encode("latin-1"))
        tasks = (
            partial(_finish, cut, [_start(source, block) for block in cut.blocks])
            for cut in tailer.cuts(track, until)
        )
        for cut, parts in self._workers.run(tasks):
            flows = [source.join(batch) for parsed in parts for batch in parsed.batches]
            for block, parsed in zip(cut.blocks, parts, strict=True):
                if isinstance(block, LastLine):
                    feed.current = None  # Half a header line may have misled the source.
                    if track.done and not parsed.batches:
                        continue  # It was counted when the log was first taken for finished.
                self._count(track, parsed, track.lines)
                track.lines += block.lines if isinstance(block, Block) else 1
            tailer.advance(track, cut, not any(parsed.skipped for parsed in parts))
            yield from filter(None, flows)
        tailer.rest(track)

    def _whole(self, track: Track, feed: Feed, until: float) -> Iterator[pa.RecordBatch]:
        if track.series not in self._files:
            if not (content := self._tailer.open(track)):
                return
            if track.lines and feed.current != track.key:
                self._tailer.give_up(track, "it was not finished when a later file was read")
                self._tailer.finish_whole(track)
                return
            self._files[track.series] = track, self._file(track, feed, content)
        for flows in self._files[track.series][1]:
            if flows:
                yield flows
            if time.monotonic() >= until:
                return
        del self._files[track.series]

    def _file(self, track: Track, feed: Feed, content: Content) -> Generator[pa.RecordBatch | None]:
        """Gives None where there are no flows to give, so that the caller can pause."""
        file = LogFile(track.path)
        source, parts = feed.for_file(track, content.start, file)
        read, before = (
            Counter[str](),
            {n: getattr(track, n) for n in ("lines", "rejected", "other")},
        )
        try:
            for parsed in self._workers.run(partial(_done, work) for work in parts):
                records = (
                    sum(map(len, parsed.batches)) + parsed.held + parsed.skipped + parsed.other
                )
                read.update(lines=records, rejected=parsed.skipped, other=parsed.other)
                if read["lines"] > before["lines"]:
                    parsed.skipped = max(read["rejected"] - track.rejected, 0)
                    parsed.other = max(read["other"] - track.other, 0)
                    self._count(track, parsed, 0)
                    track.lines = read["lines"]
                self._tailer.catalog.changed.add(track.key)
                for flows in map(source.join, parsed.batches):
                    given = max(track.position.offset - read["flows"], 0)
                    read["flows"] += len(flows)
                    if given < len(flows):
                        track.position = Position(read["flows"])
                        self._tailer.catalog.changed.add(track.key)
                        yield flows.slice(given)
                yield None
        except SourceError as error:
            self._tailer.give_up(track, str(error))
        else:
            if file.fault:
                self._tailer.give_up(track, file.fault)
        feed.end_file(source)
        self._tailer.finish_whole(track)

    def _count(self, track: Track, parsed: Parsed, first_line: int) -> None:
        for at, problem in parsed.problems[: max(MAX_REPORTS_PER_FILE - track.rejected, 0)]:
            log.warning("%s:%d: skipped: %s", track.path, first_line + at + 1, problem)
        track.rejected += parsed.skipped
        track.other += parsed.other
        self.totals.update(rejected=parsed.skipped, other=parsed.other)

    def _follow_time(self, track: Track, flows: pa.RecordBatch) -> None:
        first, last = middle_end(flows.slice(0, 9)), middle_end(flows.slice(max(len(flows) - 9, 0)))
        began, latest, count = self.spans.get(track.series, (first, first, 0))
        usual = (latest - began) / max(count, 1)
        if (
            not track.flows
            and count > _GAP_FLOWS
            and first - latest > max(_GAP_SECONDS, _GAP_FLOWS * usual)
        ):
            since, to = iso_time(int(latest * 1000)), iso_time(int(first * 1000))
            message = (
                f"no log holds flows from {since} to {to}, before {track.path}; "
                "the sensor was down, or an archive is missing"
            )
            self._tell("gap", message, file=track.path, since=since, until=to)
        self.spans[track.series] = [began, max(latest, last), count + len(flows)]
        track.flows += len(flows)
        self.totals["flows"] += len(flows)


def _start(source: Source, block: object) -> Work:
    if isinstance(block, Block):
        return source.parse(block)
    return Parsed(skipped=1, problems=[(0, f"the line is longer than {MAX_LINE_BYTES >> 20} MiB")])


def _done(work: Work) -> Parsed:
    return work if isinstance(work, Parsed) else work()


def _finish(cut: Cut, work: list[Work]) -> tuple[Cut, list[Parsed]]:
    return cut, list(map(_done, work))
