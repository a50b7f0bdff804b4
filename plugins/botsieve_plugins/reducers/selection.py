"""Reducers that keep some columns as they are, and drop the others."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from botsieve.arrays import Array
from botsieve.errors import ModelError
from botsieve_plugins.fitting import complete, require


class Selector:
    """`fit` sets `kept_`, the columns' places in rising order."""

    kept_: Array

    def transform(self, X: Array) -> Array:
        kept: Array = np.asarray(X).T[self.kept_].T
        return kept

    def get_feature_names_out(self, names: Sequence[str]) -> list[str]:
        return [names[column] for column in self.kept_]


class DropMissing(Selector):
    """Drops the columns that are unknown in more than `share` of the training rows."""

    def __init__(self, share: float = 0.6) -> None:
        require(0 <= share <= 1, "reducer 'drop-missing'", "share must be from 0 to 1")
        self.share = share

    def fit(self, X: Array, y: Array | None = None) -> Self:
        self.kept_ = np.flatnonzero(np.isnan(X).mean(axis=0) <= self.share)
        if not len(self.kept_):
            raise ModelError(
                f"reducer 'drop-missing': every feature is unknown in over {self.share:.0%} of "
                "the rows; raise its share"
            )
        return self


class VariancePearson(Selector):
    """The serial selection of the GAN and CatBoost paper, section 3.4.

    It drops columns whose variance is at most `variance`, then those whose correlation with the
    label is below `relevance`, then those that correlate at `redundancy` or more with a more
    relevant one that was kept. The most relevant column always stays.

    The paper correlates with the class's number, which depends on how classes are numbered. Here a
    column's relevance is its best correlation with one class against the rest, with all classes
    weighing the same. The paper's `redundancy` of 0.5 cannot have left the 33 columns that it
    reports, and costs accuracy: see docs/methods.md.
    """

    def __init__(
        self, variance: float = 0.0, relevance: float = 0.3, redundancy: float = 0.9
    ) -> None:
        require(
            variance >= 0 and 0 <= relevance <= 1 and 0 < redundancy <= 1,
            "reducer 'variance-pearson'",
            "variance cannot be negative, and relevance and redundancy must be from 0 to 1",
        )
        self.variance = variance
        self.relevance = relevance
        self.redundancy = redundancy

    def fit(self, X: Array, y: Array) -> Self:
        X = complete(X, "reducer 'variance-pearson'").astype(np.float64)
        varied = np.flatnonzero((X.var(axis=0) > self.variance) & (np.ptp(X, axis=0) > 0))
        if not len(varied):
            raise ModelError(
                f"reducer 'variance-pearson': no feature has a variance above {self.variance}"
            )
        among, relevance = _correlations(X[:, varied], y)
        kept: list[int] = []
        for column in np.argsort(-relevance, kind="stable"):
            is_new = (among[column, kept] < self.redundancy - 1e-9).all()
            if not kept or (is_new and relevance[column] >= self.relevance):
                kept.append(column)
        self.kept_ = np.sort(varied[kept])
        self.feature_importances_ = np.zeros(X.shape[1])
        self.feature_importances_[varied] = relevance
        return self


def _correlations(X: Array, y: Array) -> tuple[Array, Array]:
    """Absolute correlations among the columns, and each one's best with a class. Overwrites X."""
    _, codes, sizes = np.unique(y, return_inverse=True, return_counts=True)
    weights = 1 / sizes[codes] / len(sizes)
    X -= weights @ X
    X /= np.sqrt(weights @ X**2)
    means = np.array([X[codes == code].mean(axis=0) for code in range(len(sizes))])
    relevance = np.abs(means).max(axis=0) / np.sqrt(max(len(sizes) - 1, 1))
    return np.abs((X.T * weights) @ X), relevance
