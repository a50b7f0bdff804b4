"""Principal components, fitted by scikit-learn and applied without it."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from botsieve.arrays import Array
from botsieve_plugins.dense import affine
from botsieve_plugins.fitting import at_most, bounded, complete, require
from botsieve_plugins.kernels import kernel_machine, kernel_sums, usual_gamma


class PCA:
    """Keeps `n_components`, or with a value below 1, enough for that share of the variance."""

    def __init__(self, n_components: int | float = 0.99) -> None:
        require(
            0 < n_components < 1 or (n_components >= 1 and n_components % 1 == 0),
            "reducer 'pca'",
            "n_components must be a whole number from 1, or a share between 0 and 1",
        )
        self.n_components = n_components

    def fit(self, X: Array, y: Array | None = None) -> Self:
        from sklearn import decomposition

        X = complete(X, "reducer 'pca'").astype(np.float64)
        with np.errstate(invalid="ignore"):  # Rows that are all alike have no variance to share.
            fitted = decomposition.PCA(svd_solver="covariance_eigh").fit(X)
        shares = np.nan_to_num(fitted.explained_variance_ratio_)
        count = int(self.n_components) or np.searchsorted(shares.cumsum(), self.n_components) + 1
        self.mean_ = fitted.mean_.astype(np.float32)
        self.components_ = fitted.components_[:count].astype(np.float32)
        self.explained_variance_ratio_ = shares[:count]
        return self

    def transform(self, X: Array) -> Array:
        return affine(bounded(X) - self.mean_, self.components_, np.zeros(len(self.components_)))

    def get_feature_names_out(self, names: Sequence[str]) -> list[str]:
        return [f"pca{n}" for n in range(len(self.components_))]


class KernelPCA:
    """Fitted on `max_rows` of the rows, which the model stores: its cost grows as their cube.

    A `gamma` of 0 is one over the features' number times their variance.
    """

    def __init__(
        self,
        n_components: int = 11,
        gamma: float = 0.0,
        max_rows: int = 1000,
        random_state: int = 0,
    ) -> None:
        require(
            n_components >= 1 and gamma >= 0 and 2 <= max_rows <= 20_000,
            "reducer 'kernel-pca'",
            "n_components must be at least 1, gamma at least 0, and max_rows from 2 to 20,000",
        )
        self.n_components = n_components
        self.gamma = gamma
        self.max_rows = max_rows
        self.random_state = random_state

    def fit(self, X: Array, y: Array) -> Self:
        from sklearn import decomposition
        from sklearn.metrics.pairwise import rbf_kernel

        X = complete(X, "reducer 'kernel-pca'")[at_most(self.max_rows, y, self.random_state)]
        gamma = self.gamma or usual_gamma(X)
        likeness = rbf_kernel(X.astype(np.float64), gamma=gamma)
        fitted = decomposition.KernelPCA(
            self.n_components, kernel="precomputed", random_state=self.random_state
        ).fit(likeness)
        # The projection is affine in a row's likenesses, so the unit vectors give its weights.
        bias = fitted.transform(np.zeros((1, len(X))))[0]
        weights = (fitted.transform(np.eye(len(X))) - bias).T
        self.machine_ = kernel_machine("rbf", gamma, X, weights, bias)
        return self

    def transform(self, X: Array) -> Array:
        return kernel_sums(self.machine_, bounded(X))

    def get_feature_names_out(self, names: Sequence[str]) -> list[str]:
        return [f"kernel_pca{n}" for n in range(len(self.machine_["bias"]))]
