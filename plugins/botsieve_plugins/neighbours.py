"""Exact nearest neighbours, from a k-d tree.

The libraries' trees search all their rows. Resampling for each boosted tree has to search a
different subset hundreds of times, so this one takes a mask.
"""

from typing import NamedTuple

import numpy as np

from botsieve.arrays import Array
from botsieve.jit import helper, kernel

LEAF_ROWS = 32
_LEVELS = 64


class Nearest(NamedTuple):
    """For each query, its neighbours, nearest first. A free place has the row -1."""

    rows: Array
    squares: Array
    """Squared distances."""


@helper
def _partition(keys: Array, order: Array, first: int, last: int, middle: int) -> None:
    """Reorder `first:last` so that no key before `middle` is above one from there on."""
    last -= 1
    while first < last:
        pivot, low, high = keys[middle], first, last
        while low <= high:
            while keys[low] < pivot:
                low += 1
            while pivot < keys[high]:
                high -= 1
            if low <= high:
                keys[low], keys[high] = keys[high], keys[low]
                order[low], order[high] = order[high], order[low]
                low, high = low + 1, high - 1
        if high < middle:
            first = low
        if middle < low:
            last = high


@kernel
def _build(X: Array, order: Array, keys: Array, nodes: Array, boxes: Array) -> None:
    """A node is its first leaf, its leaves' end, and the first of its two children, or 0."""
    count = 1
    for node in range(len(nodes)):
        first, last = nodes[node, 0] * LEAF_ROWS, min(nodes[node, 1] * LEAF_ROWS, len(X))
        low, high = boxes[node, 0], boxes[node, 1]
        for at in range(first, last):
            point = X[order[at]]
            for column in range(len(point)):
                low[column] = min(low[column], point[column])
                high[column] = max(high[column], point[column])
        if last - first <= LEAF_ROWS:
            continue
        widest = 0
        for column in range(len(low)):
            if high[column] - low[column] > high[widest] - low[widest]:
                widest = column
        for at in range(first, last):
            keys[at] = X[order[at], widest]
        half = (nodes[node, 0] + nodes[node, 1]) // 2
        _partition(keys, order, first, last, half * LEAF_ROWS)
        nodes[node, 2] = count
        nodes[count, 0], nodes[count, 1] = nodes[node, 0], half
        nodes[count + 1, 0], nodes[count + 1, 1] = half, nodes[node, 1]
        count += 2


@helper
def _square_to_box(point: Array, box: Array) -> float:
    total = np.float32(0)
    for column in range(len(point)):
        gap = min(max(point[column], box[0, column]), box[1, column]) - point[column]
        total += gap * gap
    return total  # type: ignore[return-value]


@helper
def _squares_to_leaf(point: Array, leaf: Array, out: Array) -> None:
    for at in range(len(out)):
        out[at] = 0
    for column in range(len(point)):
        values, own = leaf[column], point[column]
        for at in range(len(out)):
            gap = values[at] - own
            out[at] += gap * gap


@helper
def _insert(rows: Array, squares: Array, row: int, square: float) -> None:
    at = len(rows) - 1
    while at and squares[at - 1] > square:
        rows[at], squares[at] = rows[at - 1], squares[at - 1]
        at -= 1
    rows[at], squares[at] = row, square


@kernel
def _search(
    tree: tuple[Array, Array, Array, Array],
    allowed: Array,
    queries: Array,
    selves: Array,
    found: tuple[Array, Array],
    any_will_do: bool,
    scratch: tuple[Array, Array, Array],
) -> None:
    nodes, boxes, leaves, members = tree
    waiting, bounds, to_leaf = scratch
    for query in range(len(queries)):
        point, rows, squares = queries[query], found[0][query], found[1][query]
        waiting[0], bounds[0], depth = 0, 0, 1
        while depth and not (any_will_do and rows[len(rows) - 1] >= 0):
            depth -= 1
            node, worst = waiting[depth], squares[len(squares) - 1]
            if not bounds[depth] < worst:
                continue
            child = nodes[node, 2]
            if child:
                one = _square_to_box(point, boxes[child])
                other = _square_to_box(point, boxes[child + 1])
                near = int(other < one)
                waiting[depth], bounds[depth] = child + 1 - near, max(one, other)
                waiting[depth + 1], bounds[depth + 1] = child + near, min(one, other)
                depth += 2
                continue
            leaf = nodes[node, 0]
            _squares_to_leaf(point, leaves[leaf], to_leaf)
            for at in range(len(to_leaf)):
                if to_leaf[at] < worst:
                    row = members[leaf, at]
                    if row != selves[query] and allowed[row]:
                        _insert(rows, squares, row, to_leaf[at])
                        worst = squares[len(squares) - 1]


class Index:
    """The rows of `X`, ready to be searched by Euclidean distance from any thread."""

    def __init__(self, X: Array) -> None:
        X = np.require(X, np.float32, ["C", "W"])
        if X.ndim != 2 or not X.size or not np.isfinite(X).all():
            raise ValueError("neighbours are sought among rows of finite numbers")
        self.features = X.shape[1]
        count = -(-len(X) // LEAF_ROWS)
        order = np.zeros(count * LEAF_ROWS, np.int32)
        order[: len(X)] = np.arange(len(X))
        nodes = np.zeros((2 * count - 1, 3), np.int32)
        nodes[0, 1] = count
        boxes = np.empty((len(nodes), 2, self.features), np.float32)
        boxes[:, 0], boxes[:, 1] = np.inf, -np.inf
        _build(X, order, np.empty(len(X), np.float32), nodes, boxes)
        points = X.take(order, axis=0)
        points[len(X) :] = np.inf  # The last leaf's free places are near to nothing.
        leaves = np.array(points.reshape(count, LEAF_ROWS, -1).transpose(0, 2, 1), order="C")
        self._tree = nodes, boxes, leaves, order.reshape(count, LEAF_ROWS)
        self.order = order[: len(X)]
        """Rows that are near in this list are near in space, and so are quick to ask in turn."""
        self._all = np.ones(len(X), np.bool_)

    def nearest(
        self, queries: Array, k: int, selves: Array | None = None, allowed: Array | None = None
    ) -> Nearest:
        """Among the rows that are `allowed`. A query's own row, in `selves`, is passed over."""
        return self._find(queries, np.full((len(queries), k), np.inf), selves, allowed, False)

    def has_within(self, queries: Array, squares: Array, count: int, allowed: Array) -> Array:
        """Whether `count` allowed rows are nearer to each query than its squared distance."""
        found = self._find(queries, squares[:, None].repeat(count, axis=1), None, allowed, True)
        enough: Array = found.rows[:, -1] >= 0
        return enough

    def _find(
        self,
        queries: Array,
        limits: Array,
        selves: Array | None,
        allowed: Array | None,
        any_will_do: bool,
    ) -> Nearest:
        allowed = self._all if allowed is None else allowed
        selves = np.full(len(queries), -1) if selves is None else selves
        if queries.shape[1:] != (self.features,):
            raise ValueError(f"expected {self.features} features, not a {queries.shape} matrix")
        if not (len(queries) == len(selves) == len(limits) and len(allowed) == len(self._all)):
            raise ValueError("the queries or the mask have the wrong length")
        found = np.full(limits.shape, -1, np.int32), np.ascontiguousarray(limits, np.float32)
        scratch = (
            np.empty(_LEVELS, np.int32),
            np.empty(_LEVELS, np.float32),
            np.empty(LEAF_ROWS, np.float32),
        )
        queries, selves = np.require(queries, np.float32, ["C", "W"]), selves.astype(np.int32)
        if limits.size:
            _search(self._tree, allowed, queries, selves, found, any_will_do, scratch)
        return Nearest(*found)
