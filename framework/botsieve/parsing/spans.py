"""Where the values of a block's records lie, before they are converted."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from botsieve.arrays import Array

RECORD, BLANK, OTHER, MALFORMED = range(4)
"""What a line turned out to be."""


@dataclass
class Spans:
    """Value `v` of row `r` is `data[marks[v * step, r] + 1 : marks[v * step + 1, r]]`.

    An empty span is null.
    """

    data: Array
    marks: Array
    step: int
    rows: int
    lines: Array
    """Each line's outcome; the rows are the lines marked `RECORD`."""
    complaint: Callable[[int], str]
    """What is wrong with a `MALFORMED` line."""
    unescape: Callable[[bytes], str]
    """Decodes a text value that holds a backslash or is not ASCII."""

    def bounds(self, value: int) -> tuple[Array, Array]:
        """For each row, the position before a value and the one after it."""
        at = value * self.step
        return self.marks[at, : self.rows], self.marks[at + 1, : self.rows]

    def raw(self, value: int, row: int) -> bytes:
        before, end = self.marks[value * self.step : value * self.step + 2, row]
        return self.data[before + 1 : end].tobytes()


def empty_marks(count: int, rows: int) -> Array:
    # An odd number of cache lines a row, so that a column's cells do not share one cache set.
    return np.empty((count, (rows // 16 + 1 | 1) * 16), np.int32)
