"""The checks and choices of rows that learning components share."""

import numpy as np

from botsieve.arrays import Array
from botsieve.errors import ModelError, SettingsError

LARGEST = 1e15
"""Squares of values up to this, and their sums, fit in a float32."""


def require(condition: object, component: str, rule: str) -> None:
    if not condition:
        raise SettingsError(f"{component}: {rule}")


def complete(X: Array, component: str) -> Array:
    """Training rows as float32, for a component that cannot take unknown values."""
    X = np.asarray(X, np.float32)
    if gaps := int((~np.isfinite(X)).any(axis=0).sum()):
        raise ModelError(
            f"{component} needs every value, but {gaps} of {X.shape[1]} features have unknown "
            'or infinite ones; put the step { reducer = "fill" } before it'
        )
    return np.clip(X, -LARGEST, LARGEST)


def bounded(X: Array) -> Array:
    """Rows to score as float32. An unknown value that no step filled counts as 0."""
    values: Array = np.clip(np.asarray(X), -LARGEST, LARGEST).astype(np.float32, copy=False)
    values[np.isnan(values)] = 0
    return values


def class_sizes(y: Array) -> dict[int, int]:
    classes, sizes = np.unique(y, return_counts=True)
    return dict(zip(classes.tolist(), sizes.tolist(), strict=True))


def at_most(rows: int, y: Array, seed: int) -> Array:
    """About `rows` of the rows, in their order. Classes keep their shares, and none vanishes."""
    if not rows or len(y) <= rows:
        return np.arange(len(y))
    random = np.random.default_rng(seed)
    chosen = [
        random.choice(np.flatnonzero(y == code), max(size * rows // len(y), min(size, 5)), False)
        for code, size in class_sizes(y).items()
    ]
    return np.sort(np.concatenate(chosen))
