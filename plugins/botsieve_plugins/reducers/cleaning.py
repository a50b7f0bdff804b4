"""Fillers and scalers. Each keeps the columns, and treats each by itself.

They do what scikit-learn's do, but a model that uses them scores without importing it, and a
column with no known value stays in its place.
"""

from collections.abc import Iterator
from typing import Self

import numpy as np

from botsieve.arrays import Array
from botsieve_plugins.fitting import LARGEST


def _known(X: Array) -> Iterator[Array]:
    """Each column's finite values, or one zero where it has none."""
    for column in np.asarray(X).T:
        values = column[np.isfinite(column)].astype(np.float64)
        yield values if len(values) else np.zeros(1)


class Fill:
    """An unknown value becomes its column's mean, and an infinite one `infinity`.

    With `flags_by_mode`, a column of only 0 and 1 is filled with the commoner of the two.
    """

    def __init__(self, infinity: float = -1.0, flags_by_mode: bool = False) -> None:
        self.infinity = infinity
        self.flags_by_mode = flags_by_mode

    def fit(self, X: Array, y: Array | None = None) -> Self:
        self.values_ = np.array([self._filler(values) for values in _known(X)], np.float32)
        return self

    def _filler(self, values: Array) -> float:
        is_flag = self.flags_by_mode and ((values == 0) | (values == 1)).all()
        return float(values.mean().round() if is_flag else values.mean())

    def transform(self, X: Array) -> Array:
        X = np.array(X, np.float32)
        np.copyto(X, self.values_, where=np.isnan(X))
        np.copyto(X, self.infinity, where=np.isinf(X))
        return X


class Log:
    """`log(1 + x)`, mirrored for negative values.

    Counts of bytes and gaps in time span many powers of ten. Scaled as they are, all but the
    largest values of a column look alike to anything that measures distances.
    """

    def fit(self, X: Array, y: Array | None = None) -> Self:
        return self

    def transform(self, X: Array) -> Array:
        X = np.asarray(X, np.float32)
        logarithms: Array = np.copysign(np.log1p(np.abs(X)), X)
        return logarithms


class _Scaler:
    """Unknown values stay unknown, and a constant column is only shifted."""

    def _measure(self, values: Array) -> tuple[float, float]:
        raise NotImplementedError

    def fit(self, X: Array, y: Array | None = None) -> Self:
        measures = np.array([self._measure(values) for values in _known(X)])
        self.origin_, spread = np.minimum(measures, np.finfo(np.float32).max).T.astype(np.float32)
        self.scale_ = np.where(spread > 1 / LARGEST, spread, 1)
        return self

    def transform(self, X: Array) -> Array:
        with np.errstate(over="ignore"):
            scaled: Array = np.asarray(X, np.float32) - self.origin_
            scaled /= self.scale_
        return scaled.clip(-LARGEST, LARGEST, out=scaled)


class MinMax(_Scaler):
    """The training rows run from 0 to 1. Later rows may lie outside."""

    def _measure(self, values: Array) -> tuple[float, float]:
        return values.min(), np.ptp(values)


class ZScore(_Scaler):
    """The training rows have mean 0 and standard deviation 1."""

    def _measure(self, values: Array) -> tuple[float, float]:
        return values.mean(), values.std() if np.ptp(values) else 0.0
