"""A sampler, which sees training rows only. Class 0 is benign."""

import numpy as np

from botsieve.arrays import Array


class Thin:
    def __init__(self, keep: float = 0.5, random_state: int = 0) -> None:
        self.keep, self.random_state = keep, random_state

    def fit_resample(self, X: Array, y: Array) -> tuple[Array, Array]:
        kept = (y > 0) | (np.random.default_rng(self.random_state).random(len(y)) < self.keep)
        return X[kept], y[kept]
