"""Finds chosen keys in lines of JSON, without building the objects."""

import json
from collections.abc import Mapping, Sequence

import numpy as np

from botsieve.arrays import Array
from botsieve.blocks import Block
from botsieve.jit import find_bytes, helper, kernel, load_word, lowest_bit
from botsieve.parsing.spans import BLANK, MALFORMED, OTHER, RECORD, Spans, empty_marks
from botsieve.parsing.values import INVALID
from botsieve.parsing.words import look_up, word_table

MAX_DEPTH = 64
_QUOTE, _BACKSLASH, _COMMA, _COLON, _OPEN, _CLOSE, _OPEN_LIST, _CLOSE_LIST = b'"\\,:{}[]'
_NULL = int.from_bytes(b"null", "little")
_UNWANTED, _SELECTED = -1, -2
"""Groups of the word table: keys inside an object that is of no interest; selector values."""


@helper
def _skip_space(data: Array, at: int) -> int:
    while data[at] == 32 or data[at] == 9 or data[at] == 13:
        at += 1
    return at


@helper
def _line_end(data: Array, at: int) -> int:
    while not find_bytes(data, at, 10):
        at += 64
    return at + lowest_bit(find_bytes(data, at, 10))


@helper
def _string_end(data: Array, at: int, end: int) -> int:
    """The closing quote of the string whose text starts at `at`, or at least `end`."""
    while at < end:
        step = lowest_bit(find_bytes(data, at, _QUOTE) | find_bytes(data, at, _BACKSLASH))
        at += step
        if step < 64:
            if data[at] == _QUOTE:
                break
            at += 2
    return at


@helper
def _list_end(data: Array, at: int, end: int) -> int:
    """The bracket that closes the list at `at`, or at least `end`."""
    depth = 0
    while at < end:
        if data[at] == _QUOTE:
            at = _string_end(data, at + 1, end)
        elif data[at] == _OPEN_LIST:
            depth += 1
        elif data[at] == _CLOSE_LIST:
            depth -= 1
            if depth == 0:
                break
        at += 1
    return at


@helper
def _scan(
    data: Array, at: int, end: int, keys: Array, selector: int, marks: Array, row: int, path: Array
) -> int:
    """Mark the wanted values of the object at `at`. Return what the line is."""
    if data[at] != _OPEN:
        return MALFORMED
    depth = 0
    at = _skip_space(data, at + 1)
    while True:
        if data[at] == _QUOTE:
            stop = _string_end(data, at + 1, end)
            if stop >= end:
                return MALFORMED
            meaning = look_up(keys, path[depth], data, at + 1, stop, 0)
            at = _skip_space(data, stop + 1)
            if data[at] != _COLON:
                return MALFORMED
            at = _skip_space(data, at + 1)
            if data[at] == _OPEN:
                depth += 1
                if depth == MAX_DEPTH:
                    return MALFORMED
                path[depth] = -meaning if INVALID < meaning < 0 else _UNWANTED
                at = _skip_space(data, at + 1)
                continue
            if data[at] == _QUOTE:
                before, stop = at, _string_end(data, at + 1, end)
                at = stop + 1
            elif data[at] == _OPEN_LIST:
                before, stop = at - 1, _list_end(data, at, end) + 1
                at = stop
            else:
                before = at - 1
                while data[at] > _COMMA - 2 and data[at] != _COMMA and data[at] != _CLOSE:
                    at += 1
                stop = at
                if stop == before + 1:
                    return MALFORMED
                if stop - before == 5 and load_word(data, before + 1) & 0xFFFFFFFF == _NULL:
                    stop = before + 1
            if at >= end:
                return MALFORMED
            if meaning >= 0:
                marks[2 * meaning, row], marks[2 * meaning + 1, row] = before, stop
                if meaning == selector and look_up(keys, _SELECTED, data, before + 1, stop, 0) < 0:
                    return OTHER
            at = _skip_space(data, at)
        elif data[at] != _CLOSE:
            return MALFORMED
        while data[at] == _CLOSE:
            at = _skip_space(data, at + 1)
            depth -= 1
            if depth < 0:
                return RECORD if at == end else MALFORMED
        if data[at] != _COMMA:
            return MALFORMED
        at = _skip_space(data, at + 1)


@kernel
def _split(
    data: Array, at: int, keys: Array, selector: int, marks: Array, lines: Array, path: Array
) -> int:
    row = 0
    for line in range(len(lines)):
        end = _line_end(data, at)
        at = _skip_space(data, at)
        outcome = BLANK
        if at < end and data[at] != ord("#"):
            for mark in range(len(marks)):
                marks[mark, row] = 0
            outcome = _scan(data, at, end, keys, selector, marks, row, path)
        lines[line] = outcome
        row += outcome == RECORD
        at = end + 1
    return row


def _unescape(raw: bytes) -> str:
    text = raw.decode(errors="backslashreplace")
    try:
        return str(json.loads(f'"{text}"', strict=False))
    except ValueError:
        return text


class JsonSplitter:
    """Splits blocks of one JSON object a line."""

    def __init__(
        self, keys: Mapping[str, int], selector: int = -1, selected: Sequence[str] = ()
    ) -> None:
        """`keys` gives each key's value number; `a.b` also matches `b` inside the object `a`.

        A line is passed over as soon as its value number `selector` is not one of `selected`.
        """
        words = {(_SELECTED, word): 0 for word in selected}
        groups: dict[str, int] = {}
        for key, value in keys.items():
            words[0, key] = value
            parent, dot, child = key.partition(".")
            if dot and parent and child and parent not in keys:
                group = groups.setdefault(parent, len(groups) + 1)
                words[0, parent], words[group, child] = -group, value
        self._keys = word_table(words)
        self._values = max(keys.values()) + 1
        self._selector = selector

    def split(self, block: Block) -> Spans:
        marks = empty_marks(2 * self._values, block.lines)
        lines = np.empty(block.lines, np.uint8)
        path = np.zeros(MAX_DEPTH, np.int64)
        rows = _split(block.data, block.start, self._keys, self._selector, marks, lines, path)
        return Spans(
            block.data, marks, 2, rows, lines, lambda _: "not one whole JSON object", _unescape
        )


def head_records(head: bytes, limit: int = 50) -> list[dict[str, object]]:
    """The first JSON objects of a file, for recognising it."""
    records = []
    for line in head.split(b"\n", limit)[:limit]:
        if line.lstrip().startswith(b"{"):
            try:
                records.append(json.loads(line.decode(errors="replace"), strict=False))
            except ValueError, RecursionError:
                continue
    return records
