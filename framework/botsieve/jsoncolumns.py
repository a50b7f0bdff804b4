"""Writes columns as events, with no Python object for any row. The bytes are `json_text`'s."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from botsieve.arrays import Array, numbers, packed_text, present, text_array, text_bytes
from botsieve.jit import helper, kernel, load_word, store_word
from botsieve.jsonl import EventLines, json_text

_WORD = 8
_NULL = int.from_bytes(b"null", "little")


@helper
def _copy(data: Array, start: int, end: int, text: Array, at: int) -> int:
    for done in range(0, end - start, _WORD):
        store_word(text, at + done, load_word(data, start + done))
    return at + end - start


@kernel
def _write_rows(
    data: Array, cells: Array, valid: Array, quotes: Array, text: Array, offsets: Array
) -> None:
    """`cells` bounds each column's values in turn, then what comes before each, then the end."""
    rows, columns = len(offsets) - 1, len(quotes)
    labels = cells[rows * columns :]
    at = offsets[0] = 0
    for row in range(rows):
        for column in range(columns):
            at = _copy(data, labels[column], labels[column + 1], text, at)
            cell = column * rows + row
            if valid[cell]:
                store_word(text, at, ord('"'))
                at = _copy(data, cells[cell], cells[cell + 1], text, at + quotes[column])
                store_word(text, at, ord('"'))
                at += quotes[column]
            else:
                store_word(text, at, _NULL)
                at += 4
        at = offsets[row + 1] = _copy(data, labels[columns], labels[columns + 1], text, at)


def _needs_no_escape(column: pa.Array) -> bool:
    data, offsets = text_bytes(column)
    data = data[offsets[0] : offsets[-1]]
    return not len(data) or bool(
        data.min() >= ord(" ")
        and data.max() <= ord("~")
        and not (data == ord('"')).any()
        and not (data == ord("\\")).any()
    )


def literals(column: pa.Array) -> pa.Array:
    """Each value as JSON."""
    if pa.types.is_integer(column.type) or pa.types.is_boolean(column.type):
        return column.cast(pa.string())
    coded = column.dictionary_encode()
    if pa.types.is_floating(column.type):
        listed = json_text(numbers(coded.dictionary).tolist())[1:-1] + b","
        commas = np.flatnonzero(np.frombuffer(listed, np.uint8) == ord(","))
        offsets = np.append(0, commas - np.arange(len(commas))).astype(np.int32)
        distinct = packed_text(listed.replace(b",", b""), offsets)
    else:
        distinct = text_array([json_text(one).decode() for one in coded.dictionary.to_pylist()])
    return distinct.take(coded.indices)


def joined_rows(
    labels: Sequence[str], columns: Sequence[pa.Array], quoted: Sequence[bool]
) -> tuple[Array, Array]:
    """Each row's texts with a label before, between and after them: the bytes, and row offsets."""
    cells = pa.concat_arrays([*columns, text_array([*labels, " " * _WORD])])
    data, bounds = text_bytes(cells)
    rows, fixed = len(columns[0]), len("".join(labels).encode())
    text = np.empty(len(data) + rows * (fixed + 4 * len(columns)), np.uint8)
    offsets = np.empty(rows + 1, np.int64)
    _write_rows(data, bounds, present(cells), np.array(quoted, np.int64), text, offsets)
    return text[: offsets[-1]], offsets


def column_events(kind: str, columns: Mapping[str, pa.Array]) -> EventLines:
    """An event of type `kind` for each row of these columns of text, numbers or flags."""
    quoted = [one.type == pa.string() and _needs_no_escape(one) for one in columns.values()]
    values = [
        one if plain else literals(one) for one, plain in zip(columns.values(), quoted, strict=True)
    ]
    labels = [*(f',"{name}":' for name in columns), "}\n"]
    labels[0] = f'{{"type":"{kind}"{labels[0]}'
    text, offsets = joined_rows(labels, values, quoted)
    return EventLines(text.tobytes(), offsets)
