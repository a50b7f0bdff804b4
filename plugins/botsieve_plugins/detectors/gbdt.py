"""Gradient boosting in which each tree's own subsample is resampled."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from botsieve import Registry
from botsieve.arrays import Array
from botsieve_plugins.dense import chances_from
from botsieve_plugins.detectors.growing import MAX_DEPTH, Bins, grow
from botsieve_plugins.detectors.trees import (
    Forest,
    TreeDetector,
    count_classes,
    count_outputs,
    joined,
)
from botsieve_plugins.fitting import require
from botsieve_plugins.samplers.classic import with_rows

_NAME = "detector 'gbdt'"
Resample = Callable[[Array, np.random.Generator], tuple[Array, dict[int, Array]]]
"""From a mask of the subsample: a mask of the real rows to use, and each class's new rows."""


class GBDT(TreeDetector):
    """The improved GBDT of the autoencoder and GBDT paper: 300 rounds at a rate of 0.05.

    Each round draws `subsample` of the rows, gives them to `sampler`, and fits a tree,
    or one for each class, to the gradients of what comes back. A new row's gradient is that of
    the trees so far at its own place. The paper gives no subsample, depth or share of columns.

    `sampler` is any sampler's name, or empty for none. One that has `for_rounds(X, y)`, which
    returns a `Resample`, can share work between the rounds.
    """

    def __init__(
        self,
        n_estimators: int = 300,
        learning_rate: float = 0.05,
        max_depth: int = 6,
        subsample: float = 0.5,
        colsample_bytree: float = 0.8,
        min_child_weight: float = 0.1,
        sampler: str = "t-rbsmote",
        sampler_options: dict[str, Any] = {},  # noqa: B006 (it is never changed)
        random_state: int = 0,
    ) -> None:
        require(
            n_estimators >= 1 and 1 <= max_depth <= MAX_DEPTH and min_child_weight >= 0,
            _NAME,
            f"n_estimators must be at least 1, max_depth from 1 to {MAX_DEPTH}, and "
            "min_child_weight at least 0",
        )
        require(
            all(0 < share <= 1 for share in (learning_rate, subsample, colsample_bytree)),
            _NAME,
            "learning_rate, subsample and colsample_bytree must be above 0 and at most 1",
        )
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.subsample = subsample
        self.colsample_bytree = colsample_bytree
        self.min_child_weight = min_child_weight
        self.sampler = sampler
        self.sampler_options = sampler_options
        self.random_state = random_state

    def fit(self, X: Array, y: Array, registry: Registry | None = None) -> Self:
        X = np.ascontiguousarray(X, np.float32)
        if not self.sampler:
            return self.boost(X, y, lambda chosen, _: (chosen, {}))
        entry = (registry or Registry()).get("sampler", self.sampler)
        sampler = entry.create(self.sampler_options)
        if hasattr(sampler, "for_rounds"):
            return self.boost(X, y, sampler.for_rounds(X, y))
        return self.boost(X, y, _afresh(sampler, X, y))

    def boost(self, X: Array, y: Array, resample: Resample) -> Self:
        classes, random = count_classes(y), np.random.default_rng(self.random_state)
        features, outputs = X.shape[1], count_outputs(classes)
        binner, columns = Bins(X), np.asfortranarray(X)
        bins, margins = binner.of(X), np.zeros((outputs, len(X)), np.float32)
        rounds, forest = [], Forest.empty(features, outputs)
        for _ in range(self.n_estimators):
            chosen = random.random(len(X), np.float32) < self.subsample
            chosen[random.integers(len(X))] = True  # However few rows there are.
            kept, new = resample(chosen, random)
            real, (made, labels) = np.flatnonzero(kept), with_rows(X[:0], y[:0], new)
            so_far = np.hstack([margins.take(real, axis=1), forest.margins(made)])
            slopes = _slopes(so_far, np.concatenate([y.take(real), labels]))
            rows = np.concatenate([bins.take(real, axis=0), binner.of(made)])
            rounds.append(self._trees(binner, rows, slopes, random))
            latest = Forest(rounds[-1], features, outputs)
            margins += latest.margins(columns)
            forest.extend(latest)
        self._keep(joined(rounds), features, classes)
        return self

    def _trees(
        self, binner: Bins, rows: Array, slopes: Array, random: np.random.Generator
    ) -> dict[str, Array]:
        trees, width = [], max(round(self.colsample_bytree * rows.shape[1]), 1)
        for output, own in enumerate(slopes):
            columns = np.sort(random.choice(rows.shape[1], width, replace=False))
            tree = grow(binner, rows, own, columns, self.max_depth, self.min_child_weight)
            tree["value"][tree["left"] < 0] *= self.learning_rate
            trees.append(tree | {"output": np.array([output])})
        return joined(trees)


def _slopes(margins: Array, y: Array) -> Array:
    """For each output, the log loss's first and second derivatives, as XGBoost takes them."""
    chances = chances_from(margins).T
    slopes = np.empty((len(margins), 2, len(y)), np.float32)
    for own, code in zip(slopes, range(len(chances))[-len(margins) :], strict=True):
        own[0] = chances[code] - (y == code)
        own[1] = chances[code] * (1 - chances[code]) * min(len(margins), 2)
    return slopes


def _afresh(sampler: Any, X: Array, y: Array) -> Resample:
    """Run a plain sampler on each subsample. All that it gives back counts as new."""

    def resample(chosen: Array, random: np.random.Generator) -> tuple[Array, dict[int, Array]]:
        if hasattr(sampler, "random_state"):
            sampler.random_state = int(random.integers(2**31))
        rows, labels = map(np.asarray, sampler.fit_resample(X[chosen], y[chosen]))
        return np.zeros_like(chosen), {code: rows[labels == code] for code in np.unique(labels)}

    return resample
