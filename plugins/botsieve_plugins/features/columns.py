"""A dataset's own columns as features."""

import math

import numpy as np
import pyarrow as pa

from botsieve import Feature, FeatureSet
from botsieve.arrays import Array
from botsieve.arrays import numbers as values_of
from botsieve.parsing.tabular.names import NUMBER, TEXT
from botsieve.parsing.tabular.spelling import each_value, level

_LARGEST = np.finfo(np.float32).max


class Columns(FeatureSet):
    """The columns in `numbers`, then a flag for each level of each column in `categories`.

    Training fills both from the table, leaving out `ignore`, and identifiers and labels other
    than `keep`. An infinite value becomes `infinity`, or by default unknown.
    """

    def __init__(
        self,
        numbers: list[str] = [],  # noqa: B006 (these are never changed)
        categories: dict[str, list[str]] = {},  # noqa: B006
        keep: list[str] = [],  # noqa: B006
        ignore: list[str] = [],  # noqa: B006
        infinity: float = math.nan,
    ) -> None:
        self.numbers, self.categories, self.infinity = numbers, categories, infinity
        self.keep, self.ignore = keep, ignore
        self.needs = (*(NUMBER + name for name in numbers), *(TEXT + name for name in categories))
        self.features = (
            *(Feature(name, "") for name in numbers),
            *(Feature(f"{name}={one}", "flag") for name in categories for one in categories[name]),
        )

    def transform(self, flows: pa.RecordBatch) -> Array:
        out = np.empty((len(self.features), flows.num_rows), np.float32)
        for row, name in zip(out, self.numbers, strict=False):
            values = values_of(flows[NUMBER + name])
            row[:] = np.where(np.abs(values) > _LARGEST, self.infinity, values)
        at = len(self.numbers)
        for name, levels in self.categories.items():
            out[at : at + len(levels)] = _flags(flows[TEXT + name], levels)
            at += len(levels)
        return out.T


def _flags(text: pa.Array, levels: list[str]) -> Array:
    """None is set for a missing value, or one that training did not see."""
    codes = {one: code for code, one in enumerate(levels)}
    found = each_value(text, lambda value: codes.get(level(value), -1), -1)
    return np.equal.outer(np.arange(len(levels)), found)
