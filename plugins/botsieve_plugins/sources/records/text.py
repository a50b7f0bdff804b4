"""Reads records under a header row, which may be repeated or replaced further down."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from botsieve import Block, Parsed, Wanted
from botsieve.arrays import Array
from botsieve.errors import SourceError
from botsieve.jit import find_bytes, kernel, lowest_bit
from botsieve.parsing.columns import ColumnSplitter
from botsieve.parsing.wallclock import WallClock, find_format
from botsieve_plugins.sources.records.header import Header, Roles, find_header
from botsieve_plugins.sources.records.layout import Dialect, Layout

_SAMPLES = 1000


@kernel
def _find_prose(data: Array, at: int, stop: int, found: Array) -> int:
    """List the number, start and end of each line that has no address: no point and no colon."""
    count = line = 0
    while at < stop:
        start, marks, length = at, 0, 64
        while length == 64:
            length = lowest_bit(find_bytes(data, at, 10))
            marks |= lowest_bit(find_bytes(data, at, 46) | find_bytes(data, at, 58)) < length
            at += length
        if not marks and at - start > 1:
            found[count, 0], found[count, 1], found[count, 2] = line, start, at
            count += 1
        line, at = line + 1, at + 1
    return count


class Text:
    def __init__(self, roles: Roles, dialect: Dialect) -> None:
        self._roles, self._dialect = roles, dialect
        self._header: Header | None = None
        self._layout: Callable[[Block, Array], Parsed] | None = None
        self._title: list[bytes] = []
        """The lines above the header that are still to come."""

    def begin(self, head: bytes, wanted: Wanted, zone: str, form: str) -> None:
        if not (found := find_header(head, self._roles)):
            raise SourceError("it has no header")
        header, title = found
        self._wanted, self._zone = wanted, zone
        self._title = title.split(b"\n")[:-1]
        self._form = form or find_format(_first_times(header, head[len(title) :]))
        self._bind(header)

    def _bind(self, header: Header) -> None:
        clock = WallClock(self._zone, self._form, "milliseconds" in header.places)
        names = {role: header.names[place] for role, place in header.places.items()}
        layout = Layout(self._dialect, names, header.names, self._wanted, clock)
        chosen = [header.names.index(name) for name in layout.names]
        splitter = ColumnSplitter(chosen, len(header.names), header.separator, header.edges)
        self._header = header
        self._layout = lambda block, ignored: layout.parse(splitter.split(block), ignored)

    def parse(self, block: Block) -> Callable[[], Parsed]:
        work = list(self._pieces(block))

        def run() -> Parsed:
            result = Parsed()
            for line, piece, ignored, layout in work:
                part = layout(piece, np.array(ignored, np.int64) - line)
                part.problems = [(line + at, text) for at, text in part.problems]
                result.extend(part)
            return result

        return run

    def _pieces(self, block: Block) -> Iterator[tuple[int, Block, list[int], Any]]:
        """Each run of lines under one header: its first line's number, and those to ignore."""
        assert self._header
        buffer, start, first = block.buffer, block.start, 0
        while self._title and start < block.stop:
            title = self._title.pop(0) + b"\n"
            if buffer.startswith(title, start):
                start, first = start + len(title), first + 1
            else:
                self._title = []
        found = np.empty((block.lines, 3), np.int64)
        found = found[: _find_prose(block.data, start, block.stop, found)]
        found[:, 0] += first
        ignored: list[int] = []
        for line, at, end in found.tolist():
            text = bytes(buffer[at:end]).rstrip(b"\r")
            if text != self._header.line and not self._dialect.remarks.fullmatch(text):
                if not (header := Header.of(text, self._roles)):
                    continue
                yield first, Block(buffer, start, at), ignored, self._layout
                start, first, ignored = at, line, []
                self._bind(header)
            ignored.append(line)
        whole = start == block.start
        yield first, block if whole else Block(buffer, start, block.stop), ignored, self._layout

    def get_state(self) -> Any:
        return self._header and self._header.line.decode("latin-1")

    def set_state(self, state: Any) -> None:
        """Continue the file that was begun."""
        if state and self._header and (header := Header.of(state.encode("latin-1"), self._roles)):
            self._bind(header)


def _first_times(header: Header, head: bytes) -> list[str]:
    role = "start" if "start" in header.places else "end"
    if role not in header.places:
        return []
    lines = re.sub(rb"(?m)^[^.:\n]*\n", b"", head)
    splitter = ColumnSplitter(
        [header.places[role]], len(header.names), header.separator, header.edges
    )
    spans = splitter.split(Block.of(lines))
    return [
        spans.raw(0, row)[:100].decode(errors="replace") for row in range(min(spans.rows, _SAMPLES))
    ]
