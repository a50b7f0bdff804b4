"""Correlation-based feature selection (Hall, 1999)."""

import heapq
import math
from collections.abc import Callable
from functools import cache
from typing import Self

import numpy as np

from botsieve.arrays import Array
from botsieve_plugins.fitting import require
from botsieve_plugins.reducers.selection import Selector

_MATERIAL = 1e-5


def _bits(counts: Array) -> Array:
    """The entropy along the last axis, times the rows that are counted."""
    total = counts.sum(axis=-1)
    each = (counts * np.log2(np.maximum(counts, 1))).sum(axis=-1)
    return total * np.log2(np.maximum(total, 1)) - each  # type: ignore[no-any-return]


def discretised(values: Array, y: Array) -> Array:
    """Each value's interval, by Fayyad and Irani's (1993) rule. Unknown values have their own."""
    known, classes = ~np.isnan(values), int(y.max()) + 1
    distinct, places = np.unique(values[known], return_inverse=True)
    counts = np.bincount(places * classes + y[known], minlength=len(distinct) * classes)
    below = np.vstack([np.zeros(classes), counts.reshape(-1, classes).cumsum(axis=0)])
    cuts, spans = [], [(0, len(distinct))]
    while spans:
        first, stop = spans.pop()
        if stop - first < 2:
            continue
        left, whole = below[first + 1 : stop] - below[first], below[stop] - below[first]
        best = int(np.argmin(_bits(left) + _bits(whole - left)))
        parts = np.array([whole, left[best], whole - left[best]])
        bits, kinds, signs = _bits(parts), (parts > 0).sum(axis=1), np.array([1, -1, -1])
        cost = math.log2((whole.sum() - 1) * (3 ** int(kinds[0]) - 2))
        if signs @ bits > cost - signs @ (kinds * bits / parts.sum(axis=1)):
            cuts.append(cut := first + 1 + best)
            spans += [(first, cut), (cut, stop)]
    codes = np.full(len(values), len(cuts) + 1)
    codes[known] = np.searchsorted(sorted(cuts), places, "right")
    return codes


def uncertainty(first: Array, second: Array) -> float:
    """Symmetrical uncertainty: the information that two columns of codes share, from 0 to 1."""
    width = int(second.max()) + 1
    table = np.bincount(first * width + second, minlength=(int(first.max()) + 1) * width)
    apart = sum(_bits(table.reshape(-1, width).sum(axis=axis)) for axis in (0, 1))
    return float(2 - 2 * _bits(table) / apart) if apart > 0 else 0.0


def best_first(relevance: Array, among: Callable[[int], Array], patience: int) -> tuple[int, ...]:
    """The subset of highest merit that a forward best-first search finds.

    `among(column)` gives its correlation with each column. The search ends once `patience`
    subsets in a row have been extended to no gain.
    """
    queue: list[tuple[float, tuple[int, ...]]] = [(0.0, ())]
    best, seen, stale = queue[0], set(), 0
    while queue and stale < patience:
        _, subset = heapq.heappop(queue)
        shared = sum((among(column) for column in subset), np.zeros(len(relevance)))
        inside, stale = list(subset), stale + 1
        merits = relevance[inside].sum() + relevance
        merits /= np.sqrt(shared[inside].sum() + 2 * shared + 1)
        for column in np.argsort(-merits, kind="stable").tolist():
            grown = tuple(sorted({*subset, column}))
            if relevance[column] > 0 and grown != subset and grown not in seen:
                seen.add(grown)
                heapq.heappush(queue, entry := (-float(merits[column]), grown))
                if entry[0] < best[0] - _MATERIAL:
                    best, stale = entry, 0
    return best[1]


class CFS(Selector):
    """Keeps the subset whose columns correlate most with the class and least with each other.

    The merit of k columns is `k r_cf / sqrt(k + k (k - 1) r_ff)`. Soe et al. (2020) do not name
    their correlation, so it is Hall's: symmetrical uncertainty between discretised columns.

    With `locally_predictive`, as Hall proposes, a further column is kept if it correlates more
    with the class than with any kept one. Where no column says anything, the first is kept.
    """

    def __init__(self, patience: int = 5, locally_predictive: bool = True) -> None:
        require(patience >= 1, "reducer 'cfs'", "patience must be at least 1")
        self.patience = patience
        self.locally_predictive = locally_predictive

    def fit(self, X: Array, y: Array) -> Self:
        y = np.unique(y, return_inverse=True)[1]
        columns = [discretised(values, y) for values in np.asarray(X).T]
        relevance = np.array([uncertainty(codes, y) for codes in columns]).round(12)

        @cache
        def among(column: int) -> Array:
            own = columns[column]
            return np.array(
                [r and uncertainty(own, c) for r, c in zip(relevance, columns, strict=True)]
            )

        kept = list(best_first(relevance, among, self.patience)) or [int(relevance.argmax())]
        for column in np.argsort(-relevance, kind="stable") if self.locally_predictive else ():
            if column not in kept and all(among(one)[column] < relevance[column] for one in kept):
                kept.append(int(column))
        self.kept_, self.feature_importances_ = np.sort(kept), relevance
        return self
