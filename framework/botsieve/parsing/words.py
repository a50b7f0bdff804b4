"""A small fixed table from words to numbers, for use in kernels."""

from collections.abc import Mapping

import numpy as np

from botsieve.arrays import Array
from botsieve.blocks import Block
from botsieve.jit import helper, kernel
from botsieve.parsing.values import INVALID, word_key

ANY_CASE = 0x2020202020202020


@kernel
def _fill(table: Array, data: Array, entries: Array, fold: int) -> None:
    at = 0
    for row in range(len(entries)):
        group, length, value = entries[row, 0], entries[row, 1], entries[row, 2]
        key = word_key(data, at, at + length, fold) ^ group
        slot = key & (len(table) - 1)
        while table[slot, 1] != INVALID:
            slot = (slot + 1) & (len(table) - 1)
        table[slot, 0], table[slot, 1] = key, value
        at += length


def word_table(words: Mapping[tuple[int, str], int], fold: int = 0) -> Array:
    """Index `{(group, word): number}`. A word may mean something else in each group."""
    table = np.full((16 << len(words).bit_length(), 2), INVALID, np.int64)
    texts = [word.encode() for _, word in words]
    entries = [
        (group, len(text), value)
        for ((group, _), value), text in zip(words.items(), texts, strict=True)
    ]
    data = Block.of(b"".join(texts)).data
    _fill(table, data, np.array(entries, np.int64).reshape(-1, 3), fold)
    return table


@helper
def look_up(table: Array, group: int, data: Array, at: int, end: int, fold: int) -> int:
    """The number of the word in `data[at:end]`, or `INVALID`."""
    if at >= end:
        return INVALID
    key = word_key(data, at, end, fold) ^ group
    slot = np.uint64(key & (len(table) - 1))
    while table[slot, 0] != key and table[slot, 1] != INVALID:
        slot = (slot + np.uint64(1)) & np.uint64(len(table) - 1)
    return table[slot, 1]  # type: ignore[no-any-return]
