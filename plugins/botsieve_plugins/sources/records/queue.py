"""Keeps a table's flows in the order of the second in which each is due."""

import numpy as np

from botsieve.arrays import Array
from botsieve.jit import helper

BUCKETS = 8192
"""Nothing is due more than this many seconds after the first that is."""
_HEAD, _TAIL = range(2)


def empty_queue() -> Array:
    """A ring of linked lists of slots, one for each second."""
    return np.zeros((BUCKETS, 2), np.int32)


@helper
def first_due(queue: Array, second: int) -> int:
    """The slot that has waited longest for this second, or 0."""
    return queue[np.uint64(second & (BUCKETS - 1)), _HEAD]  # type: ignore[no-any-return]


@helper
def enqueue(queue: Array, rows: Array, slot: int, second: int) -> None:
    bucket = np.uint64(second & (BUCKETS - 1))
    row, last = rows[np.uint64(slot)], queue[bucket, _TAIL]
    row["bucket"], row["before"], row["after"] = bucket, last, 0
    if last:
        rows[np.uint64(last)]["after"] = slot
    else:
        queue[bucket, _HEAD] = slot
    queue[bucket, _TAIL] = slot


@helper
def dequeue(queue: Array, rows: Array, slot: int) -> None:
    row = rows[np.uint64(slot)]
    bucket, before, after = np.uint64(row["bucket"]), row["before"], row["after"]
    if before:
        rows[np.uint64(before)]["after"] = after
    else:
        queue[bucket, _HEAD] = after
    if after:
        rows[np.uint64(after)]["before"] = before
    else:
        queue[bucket, _TAIL] = before
