"""Scores the kernel methods: weighted sums of a row's likeness to stored points."""

from typing import Any, Literal

import numpy as np

from botsieve.arrays import Array
from botsieve_plugins.dense import affine

Kernel = Literal["linear", "poly", "rbf"]
"""`poly` is of the third degree."""
_ROWS_AT_ONCE = 512


def usual_gamma(X: Array) -> float:
    """scikit-learn's `gamma="scale"`."""
    return 1 / (X.shape[1] * float(X.var(dtype=np.float64)) or 1.0)


def kernel_machine(
    kernel: Kernel, gamma: float, points: Array, weights: Array, bias: Array
) -> dict[str, Any]:
    """What `kernel_sums` needs. The weights are `(outputs, points)`."""
    if kernel == "linear":
        return {"kernel": kernel, "weights": weights @ points, "bias": bias}
    # Distances come from products, which lose least near the origin.
    origin = points.mean(axis=0) if kernel == "rbf" else np.zeros(points.shape[1], np.float32)
    scale = gamma**0.5
    machine = {"kernel": kernel, "origin": origin, "scale": scale, "weights": weights, "bias": bias}
    return machine | {"points": (points - origin) * scale}


def kernel_sums(machine: dict[str, Any], X: Array) -> Array:
    """A `(rows, outputs)` matrix."""
    weights, bias = (np.asarray(machine[name], np.float32) for name in ("weights", "bias"))
    if machine["kernel"] == "linear":
        return affine(X, weights, bias)
    points, sums = machine["points"], np.empty((len(bias), len(X)), np.float32).T
    halves = (points**2).sum(axis=1) / 2 if machine["kernel"] == "rbf" else np.zeros(len(points))
    for first in range(0, len(X), _ROWS_AT_ONCE):
        rows = (X[first : first + _ROWS_AT_ONCE] - machine["origin"]) * machine["scale"]
        rows = rows.clip(-1e4, 1e4)  # So that cubes of products stay finite.
        likeness = affine(rows, points, -halves)
        if machine["kernel"] == "rbf":
            likeness = np.exp(np.clip(2 * likeness.T - sum(rows.T**2), -60, 0)).T
        else:
            likeness = likeness * likeness * likeness
        sums[first : first + _ROWS_AT_ONCE] = affine(likeness, weights, bias)
    return sums
