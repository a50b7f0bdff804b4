"""A sampler and a reducer."""

from typing import Self

import numpy as np

from botsieve.arrays import Array


class Thin:
    def __init__(self, keep: float = 0.5, random_state: int = 0) -> None:
        self.keep, self.random_state = keep, random_state

    def fit_resample(self, X: Array, y: Array) -> tuple[Array, Array]:
        kept = (y > 0) | (np.random.default_rng(self.random_state).random(len(y)) < self.keep)
        return X[kept], y[kept]


class Clip:
    def __init__(self, quantile: float = 0.99) -> None:
        self.quantile = quantile

    def fit(self, X: Array, y: Array) -> Self:
        self.limit_: Array = np.nanquantile(X, self.quantile, axis=0)
        return self

    def transform(self, X: Array) -> Array:
        return np.minimum(X, self.limit_)
