"""The arithmetic of linear models and networks, for scoring.

BLAS adds in an order that depends on how many rows it is given, and then a score would depend on
where a batch ends. Here each row gets the same operations, whatever its neighbours are.
"""

import numpy as np

from botsieve.arrays import Array
from botsieve.jit import kernel

_ROWS_AT_ONCE = 256


@kernel
def _affine(columns: Array, weights: Array, bias: Array, out: Array) -> None:
    for first in range(0, columns.shape[1], _ROWS_AT_ONCE):
        last = min(first + _ROWS_AT_ONCE, columns.shape[1])
        for unit in range(len(weights)):
            total = out[unit][first:last]
            for row in range(len(total)):
                total[row] = bias[unit]
            for column in range(len(columns)):
                x, weight = columns[column][first:last], weights[unit, column]
                for row in range(len(total)):
                    total[row] += weight * x[row]


def columns_of(X: Array, features: int) -> Array:
    """`X` as kernels take it: float32, each feature's values together."""
    if X.ndim != 2 or not 0 < X.shape[1] == features:
        raise ValueError(f"expected {features} features, not a {X.shape} matrix")
    return np.require(X.T, np.float32, ["C", "W"])


def affine(X: Array, weights: Array, bias: Array) -> Array:
    """`X @ weights.T + bias` in float32. The weights are `(outputs, inputs)`, as torch's are."""
    if weights.ndim != 2 or bias.shape != (len(weights),):
        raise ValueError(f"weights of shape {weights.shape} do not fit a bias of {bias.shape}")
    weights, bias = (np.require(part, np.float32, ["C", "W"]) for part in (weights, bias))
    out = np.empty((len(weights), len(X)), np.float32)
    _affine(columns_of(X, weights.shape[1]), weights, bias, out)
    return out.T


def sigmoid(X: Array) -> Array:
    chances: Array = 1 / (1 + np.exp(np.minimum(-X, 80)))
    return chances


def chances_from(margins: Array) -> Array:
    """A column for each class, from `(classes, rows)` margins. One margin is that of class 1."""
    if len(margins) == 1:
        chances = np.empty((2, margins.shape[1]), np.float32)
        chances[1] = sigmoid(margins[0])
        chances[0] = 1 - chances[1]
        return chances.T
    odds: Array = np.exp(margins - margins.max(axis=0))
    return np.transpose(odds / sum(odds))  # In one order, whatever the batch's size.
