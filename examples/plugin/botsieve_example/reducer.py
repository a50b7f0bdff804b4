"""A reducer. Attributes that end in `_` are saved with the model."""

from typing import Self

import numpy as np

from botsieve.arrays import Array


class Clip:
    def __init__(self, quantile: float = 0.99) -> None:
        self.quantile = quantile

    def fit(self, X: Array, y: Array) -> Self:
        self.limit_: Array = np.nanquantile(X, self.quantile, axis=0)
        return self

    def transform(self, X: Array) -> Array:
        return np.minimum(X, self.limit_)
