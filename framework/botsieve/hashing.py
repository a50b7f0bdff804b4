"""Hashes of flows' content. Ids are made of these, so they must never change."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from botsieve.arrays import Array, address_words, numbers, packed_text, present, text_bytes
from botsieve.jit import kernel, mix
from botsieve.schema import ADDRESS


@kernel
def _add_numbers(hashes: Array, values: Array) -> None:
    for row in range(len(hashes)):
        hashes[row] = mix(hashes[row], values[row])


@kernel
def _add_text(hashes: Array, data: Array, offsets: Array, valid: Array) -> None:
    for row in range(len(hashes)):
        value, word = hashes[row], 0
        end = offsets[row + 1] if valid[row] else offsets[row]
        for at in range(offsets[row], end):
            word = word << 8 | data[at]
            if word >> 48:
                value, word = mix(value, word), 0
        hashes[row] = mix(value, word)


def combine(hashes: Array, values: Array) -> Array:
    """Fold whole numbers into `hashes`, in place."""
    values = np.ascontiguousarray(values, np.int64).view()
    values.flags.writeable = False
    _add_numbers(hashes, values)
    return hashes


def row_hashes(batch: pa.RecordBatch, names: Iterable[str], seed: int = 1) -> Array:
    """One int64 a row. Times count to the millisecond, which every dialect keeps."""
    hashes = np.full(batch.num_rows, seed, np.int64)
    for name in names:
        column = batch[name]
        if column.type == ADDRESS:
            for words in address_words(column).T:
                combine(hashes, words)
        elif pa.types.is_string(column.type):
            _add_text(hashes, *text_bytes(column), present(column))
        elif pa.types.is_timestamp(column.type):
            combine(hashes, numbers(column) // 1000)
        else:
            combine(hashes, numbers(column))
    return hashes


def hex_texts(hashes: Array) -> pa.Array:
    offsets = np.arange(0, 16 * len(hashes) + 1, 16, dtype=np.int32)
    return packed_text(hashes.astype(">i8").tobytes().hex().encode(), offsets)
