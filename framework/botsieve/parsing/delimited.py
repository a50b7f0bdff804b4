"""Splits lines of unquoted, delimited values."""

from collections.abc import Callable
from functools import partial

import numpy as np

from botsieve.arrays import Array
from botsieve.blocks import Block
from botsieve.jit import drop_lowest_bit, find_bytes, helper, kernel, lowest_bit
from botsieve.parsing.spans import BLANK, MALFORMED, RECORD, Spans, empty_marks


@helper
def _is_blank(data: Array, at: int, end: int, separator: int) -> bool:
    while at < end and (data[at] == separator or data[at] == 32 or data[at] == 13):
        at += 1
    return at >= end


@kernel
def _split(data: Array, start: int, stop: int, separator: int, marks: Array, lines: Array) -> int:
    width = np.uint64(len(marks) - 1)
    one = np.uint64(1)
    row = column = np.uint64(0)
    line = 0
    line_start = start
    for base in range(start, stop, 64):
        newlines = find_bytes(data, base, 10)
        found = find_bytes(data, base, separator) | newlines
        if stop - base < 64:
            found &= ~(-1 << (stop - base))
        while found:
            bit = lowest_bit(found)
            found = drop_lowest_bit(found)
            column += one
            marks[min(column, width), row] = base + bit
            if newlines >> bit & 1:
                end = base + bit
                if _is_blank(data, line_start, end, separator):
                    lines[line] = BLANK
                elif column == width:
                    while data[end - 1] == 13 or data[end - 1] == 32:
                        end -= 1
                    marks[0, row] = line_start - 1
                    marks[width, row] = end
                    lines[line] = RECORD
                    row += one
                else:
                    lines[line] = MALFORMED
                line += 1
                line_start = base + bit + 1
                column = np.uint64(0)
    return row  # type: ignore[return-value]


def split_delimited(
    block: Block, separator: bytes, width: int, unescape: Callable[[bytes], str]
) -> Spans:
    """Find the values of each line that has `width` of them, between one-byte separators."""
    marks = empty_marks(width + 1, min(block.lines, (block.stop - block.start) // width))
    lines = np.empty(block.lines, np.uint8)
    rows = _split(block.data, block.start, block.stop, separator[0], marks, lines)
    complaint = partial(width_complaint, block, separator, width)
    return Spans(block.data, marks, 1, rows, lines, complaint, unescape)


def width_complaint(block: Block, separator: bytes, width: int, line: int) -> str:
    found = bytes(block).split(b"\n", line + 1)[line].count(separator) + 1
    return f"{found} fields where the header has {width}"
