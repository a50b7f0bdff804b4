"""Keeps a table's flows in the order of the second in which each is due."""

import numpy as np

from botsieve.arrays import Array
from botsieve.jit import helper

BUCKETS = 8192
"""Nothing is due more than this many seconds after the first that is."""
ASIDE = BUCKETS
"""A list outside the ring."""
_HEAD, _TAIL = range(2)


def empty_queue() -> Array:
    """A ring of linked lists of slots, one for each second."""
    return np.zeros((BUCKETS + 1, 2), np.int32)


@helper
def bucket_of(second: int) -> int:
    return second & (BUCKETS - 1)


@helper
def first_in(queue: Array, bucket: int) -> int:
    """The slot that has waited longest there, or 0."""
    return queue[np.uint64(bucket), _HEAD]  # type: ignore[no-any-return]


@helper
def enqueue(queue: Array, rows: Array, slot: int, bucket: int) -> None:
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
