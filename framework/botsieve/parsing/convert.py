"""Converts spans of text to typed columns, and finds the records that are bad."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from botsieve.arrays import Array, coded_array, packed_text, text_array, to_arrow
from botsieve.blocks import PADDING, Block
from botsieve.jit import find_bytes, helper, kernel, load_word, store_word
from botsieve.parsing.fields import Field, Type
from botsieve.parsing.records import Records
from botsieve.parsing.spans import Spans
from botsieve.parsing.values import (
    INVALID,
    MICRO,
    ipv4_word,
    parse_address,
    parse_count,
    parse_hex,
    parse_ipv4,
    parse_millionths,
    parse_time,
    short_count,
    six_decimals,
)
from botsieve.parsing.words import ANY_CASE, look_up, word_table
from botsieve.schema import ADDRESS, DICTIONARIES, TIME

_PLAN = np.dtype([(name, np.int64) for name in ("type", "value", "low", "high", "other", "need")])
_ROWS_AT_ONCE = 256
"""So that their text stays in the fastest cache while one field after another is read."""


@helper
def _number(kind: int, data: Array, at: int, end: int) -> int:
    if kind == Type.SECONDS:
        return parse_millionths(data, at, end)
    if kind == Type.TIME or kind == Type.MILLISECOND_TIME:
        return parse_time(data, at, end, kind == Type.MILLISECOND_TIME)[0]
    if kind == Type.HEX:
        return parse_hex(data, at, end)
    if kind == Type.LIST_LENGTH:
        items = 0 if data[at] == ord("[") and end - at == 2 else 1
        for position in range(at, end):
            items += data[position] == ord(",")
        return items
    return parse_count(data, at, end)


@helper
def _is_unset(data: Array, at: int, end: int, unset: Array) -> bool:
    length = len(unset) - PADDING - 1
    if end - at != length or at >= end:
        return at >= end
    while at < end and data[at] == unset[length + at - end]:
        at += 1
    return at == end


@helper
def _usual(
    field: Any,
    data: Array,
    befores: Array,
    ends: Array,
    words: Array,
    group: int,
    padded_unset: int,
    cells: Array,
    flags: Array,
    todo: Array,
) -> int:
    """Convert the values that are spelled the usual way. List the other rows in `todo`."""
    kind, low, high = field["type"], field["low"], field["high"]
    if kind == Type.COUNT:
        for row in range(len(flags)):
            cells[row] = short_count(data, befores[row] + 1, ends[row])
    elif kind == Type.ADDRESS:
        for row in range(len(flags)):
            address = parse_ipv4(data, befores[row] + 1, ends[row])
            cells[2 * row], cells[2 * row + 1] = 0, ipv4_word(address)
            flags[row] = address != INVALID
    elif kind == Type.WORD or kind == Type.FLAG:
        for row in range(len(flags)):
            cells[row] = look_up(words, group, data, befores[row] + 1, ends[row], ANY_CASE)
    elif kind == Type.TEXT:
        for row in range(len(flags)):
            flags[row] = ends[row] - befores[row] > padded_unset - PADDING
    elif kind == Type.SECONDS or kind == Type.TIME:
        for row in range(len(flags)):
            cells[row] = six_decimals(data, befores[row] + 1, ends[row])
    else:
        for row in range(len(flags)):
            cells[row] = INVALID
    if kind != Type.ADDRESS and kind != Type.TEXT:
        for row in range(len(flags)):
            flags[row] = (low <= cells[row]) & (cells[row] <= high)
    good = np.uint8(1)
    for row in range(len(flags)):
        good &= np.uint8(flags[row])
    left = np.uint64(0)
    for row in range(0 if good else len(flags)):
        todo[left] = row
        left += np.uint64(not flags[row])
    return left  # type: ignore[return-value]


@helper
def _any(field: Any, data: Array, at: int, end: int, cells: Array, row: int) -> bool:
    """Convert one value that is set, however it is spelled. Say whether it is good."""
    if field["type"] == Type.TEXT:
        return True
    if field["type"] == Type.ADDRESS:
        good, cells[2 * row], cells[2 * row + 1] = parse_address(data, at, end)
        return good
    value = _number(field["type"], data, at, end)
    cells[row] = value if field["low"] <= value <= field["high"] else field["other"]
    return cells[row] != INVALID  # type: ignore[no-any-return]


@kernel
def _convert(
    data: Array,
    marks: Array,
    step: int,
    plan: Array,
    words: Array,
    unset: Array,
    out: Array,
    valid: Array,
    nulls: Array,
    faults: Array,
    todo: Array,
) -> None:
    """Fill `out` and `valid` for each field, and set each bad row's fault to 1 + the field."""
    for first in range(0, len(faults), _ROWS_AT_ONCE):
        last = min(first + _ROWS_AT_ONCE, len(faults))
        for index in range(len(plan) - 1, -1, -1):
            field = plan[index]
            befores = marks[field["value"] * step][first:last]
            ends = marks[field["value"] * step + 1][first:last]
            flags = valid[index][first:last]
            cells = out[index][first * (2 if field["type"] == Type.ADDRESS else 1) :]
            left = _usual(field, data, befores, ends, words, index, len(unset), cells, flags, todo)
            for row in todo[:left]:
                at, end = befores[row] + 1, ends[row]
                absent = _is_unset(data, at, end, unset)
                flags[row] = not absent and _any(field, data, at, end, cells, row)
                if not flags[row]:
                    nulls[index] += 1
                    if field["need"] or not absent:
                        faults[first + row] = index + 1


@kernel
def _gather(
    data: Array, befores: Array, ends: Array, valid: Array, text: Array, offsets: Array, odd: Array
) -> int:
    """Copy a text field out. List in `odd` the rows with a backslash or a byte beyond ASCII."""
    size = count = offsets[0] = 0
    for row in range(len(valid)):
        at, end = befores[row] + 1, ends[row]
        suspicious = 0
        while valid[row] and at < end:
            length = min(end - at, 8)
            word = load_word(data, at)
            store_word(text, size, word)
            suspicious |= (word & ~0x7F7F7F7F7F7F7F7F) << (64 - 8 * length)
            suspicious |= find_bytes(data, at, ord("\\")) << (64 - length)
            at += length
            size += length
        offsets[row + 1] = size
        odd[count] = row
        count += suspicious != 0
    return count


def _text_column(spans: Spans, value: int, valid: Array, mask: Array | None) -> pa.Array:
    befores, ends = spans.bounds(value)
    size = int(np.maximum(ends - befores, 0).sum())
    text = np.empty(size + 8, np.uint8)
    offsets, odd = np.empty((2, spans.rows + 1), np.int32)
    count = _gather(spans.data, befores, ends, valid, text, offsets, odd)
    column = packed_text(text, offsets, mask)
    if not count:
        return column
    decoded = text_array([spans.unescape(spans.raw(value, row)) for row in odd[:count]])
    picks = np.arange(spans.rows)
    picks[odd[:count]] = spans.rows + np.arange(count)
    return pa.concat_arrays([column, decoded]).take(to_arrow(picks))


def typed_column(column: str, field: Field, cells: Array, valid: Array | None) -> pa.Array:
    """The Arrow column for a field's converted values."""
    if field.type is Type.ADDRESS:
        return to_arrow(cells.reshape(-1, 2), ADDRESS, valid)
    if field.type is Type.SECONDS:
        return to_arrow(cells / MICRO, valid=valid)
    if field.type is Type.FLAG:
        return to_arrow(cells == 1, valid=valid)
    if column in DICTIONARIES:
        return coded_array(cells, DICTIONARIES[column], valid)
    is_time = field.type in (Type.TIME, Type.MILLISECOND_TIME)
    return to_arrow(cells, TIME if is_time else None, valid)


class Converter:
    """Converts the same fields of block after block. Threads may share one."""

    def __init__(self, fields: Mapping[str, tuple[int, Field]], unset: bytes = b"") -> None:
        """`fields` gives each column's value number in the spans, and its type."""
        self._fields = [(column, value, field) for column, (value, field) in fields.items()]
        self._unset = Block.of(unset + b"\n").data
        plan = []
        words: dict[tuple[int, str], int] = {}
        for index, (_, value, field) in enumerate(self._fields):
            other = INVALID if field.other_words is None else field.other_words
            plan.append((field.type, value, field.low, field.high, other, field.required))
            words |= {(index, word): number for word, number in field.words.items()}
        self._plan = np.array(plan, _PLAN)
        self._words = word_table(words, ANY_CASE)

    def convert(self, spans: Spans) -> Records:
        rows, count = spans.rows, len(self._fields)
        out = np.empty((count, 2 * rows + 8), np.int64)
        valid = np.empty((count, rows), np.bool_)
        nulls, faults = np.zeros(count, np.int64), np.zeros(rows, np.int32)
        _convert(
            spans.data, spans.marks, spans.step, self._plan, self._words, self._unset,
            out, valid, nulls, faults, np.empty(_ROWS_AT_ONCE, np.uint32),
        )  # fmt: skip
        records = Records(spans, {})
        for index, (column, value, field) in enumerate(self._fields):
            mask = valid[index] if nulls[index] else None
            if field.type is Type.TEXT:
                records.columns[column] = _text_column(spans, value, valid[index], mask)
            else:
                cells = out[index, : rows * (2 if field.type is Type.ADDRESS else 1)]
                records.columns[column] = typed_column(column, field, cells, mask)

        def explain(row: int) -> str:
            _, value, field = self._fields[faults[row] - 1]
            return complaint(field, spans.raw(value, row).decode(errors="replace"))

        records.reject(faults != 0, explain)
        return records


def complaint(field: Field, value: object) -> str:
    if value is None or value == "":
        return f"no {field.name!r}"
    return f"{field.name!r} is {value!a:.50}, not {field.expected}"
