"""Grows one regression tree on gradients, from histograms, by XGBoost's rules.

XGBoost sorts every value into its bin whenever the rows change, which takes ten times as long as
growing a tree. In `gbdt` the rows change in each round, and here only new ones need binning.
"""

import numpy as np

from botsieve.arrays import Array
from botsieve.jit import helper, kernel

BINS = 256
MAX_DEPTH = 12
_L2, _LEAST_GAIN = 1.0, 1e-6


class Bins:
    """Up to `BINS` ranges for each column, with as many rows in each. Unknown is the lowest."""

    def __init__(self, X: Array) -> None:
        self.cuts = np.full((X.shape[1], BINS), np.finfo(np.float32).max)
        for cuts, column in zip(self.cuts, X.T, strict=True):
            values, counts = np.unique(column[np.isfinite(column)], return_counts=True)
            after = np.arange(1, len(values))
            if len(values) > BINS:
                shares = np.arange(1, BINS) / BINS * counts.sum()
                after = np.unique(np.searchsorted(counts.cumsum(), shares) + 1)
                after = after[after < len(values)]
            middles = values[after - 1] / 2 + values[after] / 2
            cuts[: len(after)] = np.where(middles > values[after - 1], middles, values[after])

    def of(self, X: Array) -> Array:
        if X.shape[1:] != self.cuts.shape[:1]:
            raise ValueError(f"expected {len(self.cuts)} features, not a {X.shape} matrix")
        bins = np.empty(X.shape, np.uint8)
        _bin(np.require(X, np.float32, ["C", "W"]), self.cuts, bins)
        return bins


@kernel
def _bin(X: Array, cuts: Array, bins: Array) -> None:
    for row in range(len(X)):
        for column in range(X.shape[1]):
            at, step = 0, BINS // 2
            while step:
                at += step * (cuts[column, at + step - 1] <= X[row, column])
                step //= 2
            bins[row, column] = at


@helper
def _fill(histogram: Array, bins: Array, slopes: Array, rows: Array, columns: Array) -> None:
    sums = histogram.flat
    for at in range(histogram.size):
        sums[at] = 0
    for row in rows:
        gradient, curvature, own = slopes[0, row], slopes[1, row], bins[row]
        for place in range(len(columns)):
            at = own[columns[place]]
            histogram[place, at, 0] += gradient
            histogram[place, at, 1] += curvature


@helper
def _best_split(histogram: Array, least_weight: float) -> tuple[int, int, float]:
    """The column's place, or -1, and the last bin on its low side; and the node's own value."""
    gradient = curvature = 0.0
    for at in range(BINS):
        gradient, curvature = gradient + histogram[0, at, 0], curvature + histogram[0, at, 1]
    best, place, last = gradient**2 / (curvature + _L2) + _LEAST_GAIN, -1, 0
    for column in range(len(histogram)):
        low = weight = 0.0
        for at in range(BINS - 1):
            low, weight = low + histogram[column, at, 0], weight + histogram[column, at, 1]
            if min(weight, curvature - weight) >= least_weight:
                gain = low**2 / (weight + _L2) + (gradient - low) ** 2 / (curvature - weight + _L2)
                if gain > best:
                    best, place, last = gain, column, at
    return place, last, -gradient / (curvature + _L2)


@helper
def _divide(rows: Array, spare: Array, column: Array, last: int) -> int:
    """Put the low side's rows first, keeping their order, and count them."""
    low = high = 0
    for at in range(len(rows)):
        row = rows[at]
        is_low = int(column[row] <= last)
        rows[low] = spare[high] = row
        low, high = low + is_low, high + 1 - is_low
    for at in range(high):
        rows[low + at] = spare[at]
    return low


@kernel
def _grow(
    data: tuple[Array, Array, Array, Array],
    limits: tuple[int, float],
    scratch: tuple[Array, Array, Array],
    tree: tuple[Array, Array, Array, Array],
) -> int:
    """Depth first. Each waiting node has its number, rows and depth, and a histogram."""
    bins, slopes, rows, columns = data
    spare, waiting, histograms = scratch
    left, feature, last_bin, value = tree
    _fill(histograms[0], bins, slopes, rows, columns)
    waiting[0, 0], waiting[0, 1], waiting[0, 2], waiting[0, 3] = 0, 0, len(rows), 0
    top, nodes = 0, 1
    while top >= 0:
        node, first, end, depth = waiting[top, 0], waiting[top, 1], waiting[top, 2], waiting[top, 3]
        # A node at the last depth needs only its sums, which any one column has.
        width = len(columns) if depth < limits[0] else 1
        place, last, value[node] = _best_split(histograms[top][:width], limits[1])
        if place < 0 or depth == limits[0]:
            top -= 1
            continue
        left[node], feature[node], last_bin[node] = nodes, columns[place], last
        middle = first + _divide(rows[first:end], spare, bins[:, columns[place]], last)
        # The smaller side is counted, and the larger is what remains of their parent.
        small = int(middle - first > end - middle)
        for side in range(2):
            own = waiting[top + (side == small)]
            own[0], own[3] = nodes + side, depth + 1
            own[1], own[2] = (middle, end) if side else (first, middle)
        top, nodes = top + 1, nodes + 2
        width = len(columns) if depth + 1 < limits[0] else 1
        counted = histograms[top][:width]
        _fill(counted, bins, slopes, rows[waiting[top, 1] : waiting[top, 2]], columns[:width])
        part, rest = counted.flat, histograms[top - 1].flat
        for at in range(counted.size):
            rest[at] -= part[at]
    return nodes


def grow(
    binner: Bins, bins: Array, slopes: Array, columns: Array, depth: int, least_weight: float
) -> dict[str, Array]:
    """A tree on some `columns`, as `Forest` takes it but for its output.

    `slopes` holds each row's gradient, and below that its second derivative. Each side of a split
    has at least `least_weight` of the latter.
    """
    if slopes.shape != (2, len(bins)) or not 0 <= columns.min() <= columns.max() < bins.shape[1]:
        raise ValueError("the gradients or columns do not fit the rows")
    left, feature, last_bin = np.full((3, 2 ** (depth + 1)), -1, np.int32)
    value, rows = np.zeros(len(left), np.float32), np.arange(len(bins), dtype=np.uint32)
    scratch = (
        np.empty_like(rows),
        np.empty((depth + 1, 4), np.int64),
        np.empty((depth + 1, len(columns), BINS, 2)),
    )
    data = bins, slopes, rows, columns.astype(np.uint32)
    limits = depth, max(float(least_weight), 1e-9)
    count = _grow(data, limits, scratch, (left, feature, last_bin, value))
    left, feature, last_bin, value = left[:count], feature[:count], last_bin[:count], value[:count]
    return {
        "left": left,
        "right": np.where(left < 0, -1, left + 1),
        "feature": feature,
        "value": np.where(left < 0, value, binner.cuts[feature, last_bin]),
        "missing_left": np.ones(count, np.bool_),
        "root": np.zeros(1),
    }
