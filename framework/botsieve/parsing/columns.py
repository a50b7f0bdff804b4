"""Splits text under a header row: delimited and perhaps quoted, or padded to fixed widths.

Only the chosen columns get spans, and those are without surrounding spaces and quotes.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from botsieve.arrays import Array
from botsieve.blocks import Block
from botsieve.jit import count_bits, drop_lowest_bit, find_bytes, helper, kernel, lowest_bit
from botsieve.parsing.delimited import width_complaint
from botsieve.parsing.spans import BLANK, MALFORMED, RECORD, Spans, empty_marks

_QUOTE, _SPACE, _NEWLINE, _RETURN = b'" \n\r'


@helper
def _cut(data: Array, at: int, separator: int, cuts: Array) -> tuple[int, int, bool]:
    """Note a line's first separators. Give their number, its end, and whether it has quotes."""
    count = quotes = 0
    while True:
        length = lowest_bit(find_bytes(data, at, _NEWLINE))
        inside = ~(-1 << length) if length < 64 else -1
        found = find_bytes(data, at, separator) & inside
        quotes |= find_bytes(data, at, _QUOTE) & inside
        total = count + count_bits(found)
        for place in range(count + 1, min(total + 1, len(cuts))):
            cuts[np.uint64(place)] = at + lowest_bit(found)
            found = drop_lowest_bit(found)
        count, at = total, at + length
        if length < 64:
            return count, at, quotes != 0


@helper
def _cut_quoted(data: Array, at: int, end: int, separator: int, cuts: Array) -> int:
    count, quoted, opened = 0, False, at
    for position in range(at, end):
        if data[position] == _QUOTE and data[opened] == _QUOTE:
            quoted = not quoted
        elif data[position] == separator and not quoted:
            count, opened = count + 1, position + 1
            if count < len(cuts):
                cuts[count] = position
    return count


@helper
def _is_blank(data: Array, at: int, end: int, separator: int) -> bool:
    while at < end and (data[at] <= _SPACE or data[at] == separator or data[at] == _QUOTE):
        at += 1
    return at == end


@helper
def _mark(data: Array, cuts: Array, chosen: Array, marks: Array, row: np.uint64) -> None:
    for value in range(np.uint64(len(chosen))):
        before, end = cuts[chosen[value]], cuts[chosen[value] + np.uint64(1)]
        if min(data[np.uint64(before + 1)], data[np.uint64(max(end - 1, 0))]) <= _QUOTE:
            while before + 1 < end and _is_wrapping(data[before + 1]):
                before += 1
            while before + 1 < end and _is_wrapping(data[end - 1]):
                end -= 1
        marks[value + value, row], marks[value + value + np.uint64(1), row] = before, end


@helper
def _is_wrapping(byte: int) -> bool:
    return byte == _SPACE or byte == _QUOTE or byte == _RETURN


@kernel
def _split(
    data: Array,
    at: int,
    separator: int,
    width: int,
    edges: Array,
    chosen: Array,
    cuts: Array,
    marks: Array,
    lines: Array,
) -> int:
    """A padded line has no separator, but `edges`, where its columns end."""
    row = 0
    for line in range(len(lines)):
        count, end, has_quotes = _cut(data, at, separator, cuts)
        if len(edges):
            for column in range(1, len(cuts)):
                cuts[column] = min(at + edges[column - 1], end)
            count = width - 1
        elif has_quotes:
            count = _cut_quoted(data, at, end, separator, cuts)
        if _is_blank(data, at, end, separator):
            lines[line] = BLANK
        elif count + 1 != width:
            lines[line] = MALFORMED
        else:
            cuts[0] = at - 1
            if width < len(cuts):
                cuts[width] = end
            _mark(data, cuts, chosen, marks, np.uint64(row))
            lines[line] = RECORD
            row += 1
        at = end + 1
    return row


def _unescape(raw: bytes) -> str:
    return raw.decode(errors="backslashreplace")


class ColumnSplitter:
    """Value `v` of its spans is column `chosen[v]`. Threads may share one."""

    def __init__(
        self, chosen: Sequence[int], width: int, separator: bytes, edges: Sequence[int] = ()
    ) -> None:
        """Padded lines have `edges`: the offset of the byte that follows each column."""
        self._chosen, self._width = np.array(chosen, np.uint64), width
        self._separator, self._edges = separator or b"\n", np.array(edges, np.int64)

    def split(self, block: Block) -> Spans:
        most = block.lines if len(self._edges) else (block.stop - block.start) // self._width
        marks = empty_marks(2 * len(self._chosen), min(block.lines, most))
        lines = np.empty(block.lines, np.uint8)
        cuts = np.empty(int(self._chosen.max()) + 2, np.int64)
        rows = _split(
            block.data, block.start, self._separator[0], self._width, self._edges, self._chosen,
            cuts, marks, lines,
        )  # fmt: skip
        complaint = partial(width_complaint, block, self._separator, self._width)
        return Spans(block.data, marks, 2, rows, lines, complaint, _unescape)
