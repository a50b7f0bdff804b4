"""Scores boosted trees without the library that trained them.

Importing XGBoost takes longer than scoring a million flows here. Rows do not walk the trees:
each split is applied to a whole block of rows, from the leaves up, choosing between its two
children's values. That is more comparisons, but they run many rows to an instruction.
"""

from collections.abc import Mapping

import numpy as np

from botsieve.arrays import Array
from botsieve.jit import helper, kernel

MAX_DEPTH = 16
_ROWS_AT_ONCE = 512
_LEAVES, _LEAF_AND_SUBTREE, _SUBTREES, _ADD = range(4)
_STEP = np.dtype(
    [
        ("action", "i4"),
        ("column", "u4"),  # the feature, or for _ADD the output
        ("register", "u4"),
        ("threshold", "f4"),
        ("low", "f4"),
        ("high", "f4"),
        ("missing_is_low", "?"),
        ("leaf_is_low", "?"),
    ],
    align=True,
)


@helper
def _is_low(value: float, threshold: float, missing_is_low: bool) -> bool:
    return (value < threshold) | (value != value) & missing_is_low


@kernel
def _run(steps: Array, columns: Array, registers: Array, margins: Array) -> None:
    for first in range(0, columns.shape[1], _ROWS_AT_ONCE):
        last = min(first + _ROWS_AT_ONCE, columns.shape[1])
        for step in steps:
            values = registers[step["register"]]
            if step["action"] == _ADD:
                total = margins[step["column"]][first:last]
                for row in range(len(total)):
                    total[row] += values[row]
                continue
            x = columns[step["column"]][first:last]
            threshold, missing = step["threshold"], step["missing_is_low"]
            low, high, leaf_is_low = step["low"], step["high"], step["leaf_is_low"]
            if step["action"] == _LEAVES:
                for row in range(len(x)):
                    values[row] = low if _is_low(x[row], threshold, missing) else high
            elif step["action"] == _LEAF_AND_SUBTREE:
                leaf = low if leaf_is_low else high
                for row in range(len(x)):
                    subtree = values[row]
                    at_leaf = _is_low(x[row], threshold, missing) == leaf_is_low
                    values[row] = leaf if at_leaf else subtree
            else:
                others = registers[step["register"] + 1]
                for row in range(len(x)):
                    one, other = values[row], others[row]
                    values[row] = one if _is_low(x[row], threshold, missing) else other


class Forest:
    """A sum of trees for each output. A row goes left where its value is below the threshold.

    `nodes` holds, for all trees' nodes in a row: `left` and `right` (-1 in a leaf), `feature`,
    `value` (a threshold, or a leaf's value) and `missing_left`; for each tree, `root` and `output`.
    """

    def __init__(self, nodes: Mapping[str, Array], features: int, outputs: int) -> None:
        """Raises ValueError unless the nodes are trees that read only `features` columns."""
        self.features, self.outputs = features, outputs
        left, right, feature, value, missing_left, roots, tree_outputs = (
            np.asarray(nodes[name]).tolist()
            for name in ("left", "right", "feature", "value", "missing_left", "root", "output")
        )
        steps: list[tuple[object, ...]] = []
        unvisited = set(range(len(left)))

        def visit(node: int) -> bool:
            if node not in unvisited:
                raise ValueError("a tree points outside itself")
            unvisited.remove(node)
            return bool(left[node] < 0)

        def add_split(node: int, register: int, depth: int) -> None:
            if depth >= MAX_DEPTH or not 0 <= feature[node] < features:
                raise ValueError("a tree is too deep, or reads a feature that does not exist")
            low, high = left[node], right[node]
            subtrees = [child for child in (low, high) if not visit(child)]
            for offset, child in enumerate(subtrees):
                add_split(child, register + offset, depth + 1)
            split = feature[node], register, value[node], value[low], value[high]
            steps.append((len(subtrees), *split, missing_left[node], low not in subtrees))

        for root, output in zip(roots, tree_outputs, strict=True):
            if not 0 <= output < outputs:
                raise ValueError("a tree adds to a class that does not exist")
            if visit(root):
                steps.append((_LEAVES, 0, 0, 0, value[root], value[root], False, False))
            else:
                add_split(root, 0, 0)
            steps.append((_ADD, output, 0, 0, 0, 0, False, False))
        self._steps = np.array(steps, _STEP)

    def margins(self, X: Array) -> Array:
        """The `(outputs, rows)` sums."""
        if X.ndim != 2 or not 0 < X.shape[1] == self.features:
            raise ValueError(f"expected {self.features} features, not a {X.shape} matrix")
        margins = np.zeros((self.outputs, len(X)), np.float32)
        memory = np.empty((MAX_DEPTH + 1) * _ROWS_AT_ONCE + 16, np.float32)
        aligned = memory[-memory.ctypes.data % 64 // 4 :][: (MAX_DEPTH + 1) * _ROWS_AT_ONCE]
        columns = np.require(X.T, np.float32, ["C", "W"])
        _run(self._steps, columns, aligned.reshape(MAX_DEPTH + 1, -1), margins)
        return margins
