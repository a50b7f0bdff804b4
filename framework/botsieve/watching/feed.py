"""One source, as it goes from log to log of a series, and from run to run."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from botsieve.blocks import Block
from botsieve.contracts import Parsed, Source, Wanted
from botsieve.reading.logfile import LogFile
from botsieve.reading.sources import Sources
from botsieve.registry import Entry
from botsieve.tailing.content import first_record
from botsieve.tailing.tracks import Track
from botsieve.watching.store import pack, unpack

Work = Parsed | Callable[[], Parsed]


class Feed:
    """The state of a source of lines can be saved after any block. That of a source of whole
    files can be saved only between them, so a file is resumed by reading it again from the state
    before it, and passing over the flows that were given.
    """

    def __init__(self, saved: bytes | None) -> None:
        fields = unpack(saved) if saved else {}
        self.current: str | None = fields.get("current")
        """The key of the log that the source was last given."""
        self.whole: bool = fields.get("whole", False)
        self._head, self._state, self._before = (
            fields[name].tobytes() if fields else b"" for name in ("head", "state", "before")
        )
        self._source: Source | None = None
        self.changed = False
        self.saved_bytes = 0

    def bind(self, entry: Entry, sources: Sources, wanted: Wanted) -> None:
        self._keep()
        self.entry, self._sources, self._wanted, self._source = entry, sources, wanted, None

    @property
    def is_midway(self) -> bool:
        return self.whole and bool(self.current) and not self._state

    def _keep(self) -> None:
        if self._source and not self.whole:
            self._state = self._packed(self._source)

    def _packed(self, source: Source) -> bytes:
        with self.entry.running():
            return pack({"source": source.get_state()})

    def dump(self) -> bytes:
        self._keep()
        blobs = {"head": self._head, "state": self._state, "before": self._before}
        fields: dict[str, Any] = {name: np.frombuffer(b, np.uint8) for name, b in blobs.items()}
        saved = pack(fields | {"current": self.current, "whole": self.whole})
        self.saved_bytes = len(saved)
        return saved

    def _restored(self, state: bytes) -> Source:
        source = self._sources.create(self.entry)
        self._sources.check(self.entry, source, self._wanted)
        if state:
            source.begin(self._head, self._wanted)
            source.set_state(unpack(state)["source"])
        return source

    def try_out(self, sources: Sources, wanted: Wanted) -> None:
        """Raise if a log like the last one lacks what is wanted."""
        if self._head:
            with self.entry.running():
                source = sources.create(self.entry)
                sources.check(self.entry, source, wanted)
                source.begin(self._head, wanted)
                if not self.whole:
                    source.parse(Block.of(self._head))

    def for_lines(self, track: Track, start: bytes, header: bytes) -> Source:
        """`header` is for a log that has none. Flows stay open from one log to the next."""
        self._source = source = self._source or self._restored(self._state)
        self.changed = True
        if self.current != track.key:
            begins, ends = first_record(start) or (0, 0)
            if not track.headless and track.position.offset:
                header = start[:begins].removeprefix(BOM_UTF8)
            lead = header if track.headless else b""
            source.begin(
                lead + start[: start.rfind(b"\n") + 1].removeprefix(BOM_UTF8), self._wanted
            )
            if header:
                source.parse(Block.of(header))
            self._head, self.current = lead + start[:ends].removeprefix(BOM_UTF8), track.key
        return source

    def for_stream(self, key: str, head: bytes | None) -> Source:
        """`head` is given once, with the first lines."""
        if head is not None:
            self._head, self._source, self._state = head, None, b""
        if not self._source:
            self._source = self._restored(self._state)
            if not self._state:
                self._source.begin(self._head, self._wanted)
        self.current, self.changed = key, True
        return self._source

    def for_file(self, track: Track, start: bytes, file: LogFile) -> tuple[Source, Iterator[Work]]:
        if self.current != track.key:
            self._before = self._before if self.is_midway else self._state
        elif self._source:
            self._source = None
        source = self._source or self._restored(self._before)
        self._source, self._state, self._head = None, b"", start
        self.current, self.whole, self.changed = track.key, True, True
        source.begin(start, self._wanted)
        return source, source.read(file)

    def end_file(self, source: Source) -> None:
        self._source, self._state, self.changed = source, self._packed(source), True

    def flush(self) -> Iterator[pa.RecordBatch]:
        """The open flows, which cannot be kept when other columns are wanted."""
        if self._state or self._before or self._source:
            with self.entry.running():
                source = self._source or self._restored(self._state or self._before)
                while flows := source.flush():
                    yield flows
        self.current, self._source, self._state, self._before = None, None, b"", b""
        self.changed = True

    def shed(self) -> dict[str, int]:
        counts = self._source.shed() if self._source else {}
        return {f"{self.entry.declared.name} {table}": count for table, count in counts.items()}
