"""Scores trees without the library that trained them.

Importing XGBoost takes longer than scoring a million flows here. Rows do not walk the trees:
each split is applied to a whole block of rows, from the leaves up, choosing between its two
children's values. That is more comparisons, but they run many rows to an instruction.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from botsieve.arrays import Array
from botsieve.jit import helper, kernel
from botsieve_plugins.dense import chances_from, columns_of

MAX_DEPTH = 64
MAX_CLASSES = 1000
_ROWS_AT_ONCE = 512
_LEAVES, _LEAF_AND_SUBTREE, _SUBTREES, _ADD, _ADD_FROM_TABLE = range(5)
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
def _run(steps: Array, table: Array, columns: Array, registers: Array, margins: Array) -> None:
    for first in range(0, columns.shape[1], _ROWS_AT_ONCE):
        last = min(first + _ROWS_AT_ONCE, columns.shape[1])
        for step in steps:
            values = registers[step["register"]]
            if step["action"] == _ADD:
                total = margins[step["column"]][first:last]
                for row in range(len(total)):
                    total[row] += values[row]
                continue
            if step["action"] == _ADD_FROM_TABLE:
                for output in range(len(table)):
                    total, leaves = margins[output][first:last], table[output]
                    for row in range(len(total)):
                        total[row] += leaves[np.uint32(values[row])]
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
    Trees that add to every output have a `(leaves, outputs)` `table` in place of `output`, and a
    leaf's value is its row in that.
    """

    def __init__(self, nodes: Mapping[str, Array], features: int, outputs: int) -> None:
        """Raises ValueError unless the nodes are trees that read only `features` columns."""
        self.features, self.outputs = features, outputs
        self._table = _checked_table(nodes, outputs)
        left, right, feature, value, missing_left, roots = (
            np.asarray(nodes[name]).tolist()
            for name in ("left", "right", "feature", "value", "missing_left", "root")
        )
        add = _ADD_FROM_TABLE if "table" in nodes else _ADD
        tree_outputs = np.asarray(nodes["output"]).tolist() if add == _ADD else [0] * len(roots)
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
            steps.append((add, output, 0, 0, 0, 0, False, False))
        self._steps = np.array(steps, _STEP)

    @classmethod
    def empty(cls, features: int, outputs: int) -> Forest:
        return cls(defaultdict(lambda: np.zeros(0)), features, outputs)

    def extend(self, other: Forest) -> None:
        """Add the trees of a forest of the same shape. Neither may have a table."""
        self._steps = np.concatenate([self._steps, other._steps], dtype=_STEP)

    def margins(self, X: Array) -> Array:
        """The `(outputs, rows)` sums."""
        columns = columns_of(X, self.features)
        margins = np.zeros((self.outputs, len(X)), np.float32)
        memory = np.empty((MAX_DEPTH + 1) * _ROWS_AT_ONCE + 16, np.float32)
        aligned = memory[-memory.ctypes.data % 64 // 4 :][: (MAX_DEPTH + 1) * _ROWS_AT_ONCE]
        _run(self._steps, self._table, columns, aligned.reshape(MAX_DEPTH + 1, -1), margins)
        return margins


def _checked_table(nodes: Mapping[str, Array], outputs: int) -> Array:
    if "table" not in nodes:
        return np.zeros((0, 0), np.float32)
    table = np.asarray(nodes["table"], np.float32)
    rows = np.asarray(nodes["value"], np.float32)[np.asarray(nodes["left"]) < 0]
    if table.shape[1:] != (outputs,) or not ((rows >= 0) & (rows < np.int64(len(table)))).all():
        raise ValueError("a leaf points outside its table")
    return np.array(table.T, order="C")


def joined(parts: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    """Several sets of nodes as one."""
    moved, nodes, leaves = [], 0, 0
    for part in map(dict, parts):
        is_leaf = part["left"] < 0
        for name in ("left", "right"):
            part[name] = np.where(is_leaf, -1, part[name] + nodes)
        part["root"] = part["root"] + nodes
        if "table" in part:
            part["value"] = np.where(is_leaf, part["value"] + leaves, part["value"])
            leaves += len(part["table"])
        nodes += len(is_leaf)
        moved.append(part)
    kinds = {"value": np.float32, "table": np.float32, "missing_left": np.bool_}
    return {
        name: np.concatenate([part[name] for part in moved]).astype(kinds.get(name, np.int32))
        for name in moved[0]
    }


def just_above(limits: Array) -> Array:
    """Thresholds for libraries that go left at `value <= limit`: the least float32 above each."""
    largest = np.finfo(np.float32).max
    nearest = np.clip(limits, -largest, largest).astype(np.float32)
    return np.where(nearest > limits, nearest, np.nextafter(nearest, largest))


def count_classes(y: Array) -> int:
    return max(int(y.max()) + 1, 2)


def count_outputs(classes: int) -> int:
    """Two classes need one sum."""
    return classes if classes > 2 else 1


class TreeDetector:
    """A detector whose fitted state is a `Forest`, by default of boosted trees."""

    def _keep(self, nodes: dict[str, Array], features: int, classes: int) -> None:
        self.set_state({"nodes": nodes, "features": features, "classes": classes})

    def predict_proba(self, X: Array) -> Array:
        return chances_from(self._forest.margins(np.asarray(X)))

    def get_state(self) -> dict[str, Any]:
        return self._state

    def set_state(self, state: dict[str, Any]) -> None:
        classes, nodes = int(state["classes"]), state["nodes"]
        if not 2 <= classes <= MAX_CLASSES:
            raise ValueError(f"a model has from 2 to {MAX_CLASSES} classes, not {classes}")
        # An infinite threshold sets the unknown values apart from all the others.
        sound = np.where(nodes["left"] < 0, np.isfinite(nodes["value"]), ~np.isnan(nodes["value"]))
        if not (sound.all() and np.isfinite(nodes.get("table", 0)).all()):
            raise ValueError("a tree holds a value that is not a number")
        self._forest = Forest(nodes, state["features"], count_outputs(classes))
        self._state = state
