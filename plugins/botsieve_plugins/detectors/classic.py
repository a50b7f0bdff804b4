"""The classic classifiers that are not trees."""

import warnings
from itertools import combinations
from typing import Any, Literal, Self

import numpy as np

from botsieve.arrays import Array
from botsieve_plugins.dense import affine, chances_from, sigmoid
from botsieve_plugins.detectors.trees import MAX_CLASSES
from botsieve_plugins.fitting import at_most, bounded, complete, require
from botsieve_plugins.kernels import Kernel, kernel_machine, kernel_sums, usual_gamma
from botsieve_plugins.neighbours import Index


class _Classifier:
    """Subclasses see complete rows, and only the classes that have any, numbered from 0."""

    _name: str

    def _fit(self, X: Array, y: Array) -> None:
        raise NotImplementedError

    def _chances(self, X: Array) -> Array:
        raise NotImplementedError

    def fit(self, X: Array, y: Array) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        self._fit(complete(X, self._name), codes)
        return self

    def predict_proba(self, X: Array) -> Array:
        if not 0 <= (last := int(self.classes_.max())) < MAX_CLASSES:
            raise ValueError(f"a model has at most {MAX_CLASSES} classes")
        chances = np.zeros((max(last + 1, 2), len(X)), np.float32)
        if len(X):
            chances[self.classes_] = self._chances(bounded(X)).T
        return chances.T


class NearestNeighbours(_Classifier):
    """The vote of a row's `n_neighbors`. The model holds all the training rows.

    With `weights = "distance"`, a vote weighs one over its distance, and rows that equal the one
    in question decide alone. The search is exact, so there is no choice of algorithm to make.
    """

    _name = "detector 'knn'"

    def __init__(
        self, n_neighbors: int = 4, weights: Literal["uniform", "distance"] = "distance"
    ) -> None:
        require(1 <= n_neighbors <= 1000, self._name, "n_neighbors must be from 1 to 1,000")
        self.n_neighbors = n_neighbors
        self.weights = weights

    def _fit(self, X: Array, y: Array) -> None:
        self.set_state({"X": X, "y": y.astype(np.int16), "classes": self.classes_})

    def get_state(self) -> dict[str, Any]:
        return self._state

    def set_state(self, state: dict[str, Any]) -> None:
        self.classes_, y = state["classes"], state["y"]
        if y.shape != state["X"].shape[:1] or not 0 <= y.min() <= y.max() < len(self.classes_):
            raise ValueError("the stored rows do not fit their classes")
        self._index, self._state = Index(state["X"]), state

    def _chances(self, X: Array) -> Array:
        labels = self._state["y"]
        found = self._index.nearest(X, min(self.n_neighbors, len(labels)))
        weights = np.ones(found.rows.shape)
        if self.weights == "distance":
            equal = found.squares == 0
            distances = np.sqrt(np.where(equal, 1, found.squares), dtype=np.float64)
            weights = np.where(equal[:, :1], equal, 1 / distances)
        votes = np.zeros((len(self.classes_), len(X)))
        for rows, weight in zip(found.rows.T, weights.T, strict=True):
            votes[labels[rows], np.arange(len(X))] += weight
        return np.transpose(votes / sum(votes))


class SupportVectors(_Classifier):
    """A support vector machine, fitted by libsvm on `max_rows` of the rows, or with 0 on all.

    Its cost grows with the square of the rows or faster. Several classes get a machine for each
    pair (`ovo`), or for each class against the rest (`ovr`). Scores are squashed margins or
    votes: they rank, but only calibration makes them probabilities.
    """

    _name = "detector 'svm'"

    def __init__(
        self,
        C: float = 1.0,
        kernel: Kernel = "rbf",
        multiclass: Literal["ovo", "ovr"] = "ovo",
        max_rows: int = 2000,
        random_state: int = 0,
    ) -> None:
        require(C > 0 and max_rows >= 0, self._name, "C must be above 0, and max_rows at least 0")
        self.C = C
        self.kernel = kernel
        self.multiclass = multiclass
        self.max_rows = max_rows
        self.random_state = random_state

    def _fit(self, X: Array, y: Array) -> None:
        from sklearn.svm import SVC

        rows = at_most(self.max_rows, y, self.random_state)
        X, y, classes = X[rows], y[rows], len(self.classes_)
        gamma = usual_gamma(X)
        # On unscaled features libsvm can run for hours.
        svc = SVC(C=self.C, kernel=self.kernel, gamma=gamma, max_iter=max(100 * len(X), 10**5))
        if self.multiclass == "ovo" or classes == 2:
            tasks = [(np.isin(y, pair), pair[1]) for pair in combinations(range(classes), 2)]
        else:
            tasks = [(np.ones(len(y), np.bool_), code) for code in range(classes)]
        weights, bias = np.zeros((len(tasks), len(X))), np.zeros(len(tasks))
        for task, (chosen, positive) in enumerate(tasks):
            _fit_quietly(svc, X[chosen], y[chosen] == positive)
            weights[task, np.flatnonzero(chosen)[svc.support_]] = svc.dual_coef_[0]
            bias[task] = svc.intercept_[0]
        support = weights.any(axis=0)
        self.machine_ = kernel_machine(self.kernel, gamma, X[support], weights[:, support], bias)

    def _chances(self, X: Array) -> Array:
        margins, classes = kernel_sums(self.machine_, X).T, len(self.classes_)
        if self.multiclass == "ovr" or classes == 2:
            return chances_from(margins)
        votes, leads = np.zeros((2, classes, len(X)), np.float32)
        for margin, (first, second) in zip(margins, combinations(range(classes), 2), strict=True):
            votes[first] += margin < 0
            votes[second] += margin >= 0
            leads[first] -= margin
            leads[second] += margin
        return chances_from(votes + leads / (3 * (np.abs(leads) + 1)))  # Margins only break ties.


class Logistic(_Classifier):
    """Logistic regression. With `liblinear`, each of several classes is set against the rest."""

    _name = "detector 'logistic'"

    def __init__(
        self,
        C: float = 1.0,
        penalty: Literal["l1", "l2"] = "l2",
        solver: Literal["lbfgs", "liblinear", "sag", "saga"] = "lbfgs",
        max_iter: int = 100,
        random_state: int = 0,
    ) -> None:
        require(C > 0 and max_iter >= 1, self._name, "C and max_iter must be above 0")
        require(
            penalty == "l2" or solver in ("liblinear", "saga"),
            self._name,
            f"solver {solver!r} has no l1 penalty; use liblinear or saga",
        )
        self.C = C
        self.penalty = penalty
        self.solver = solver
        self.max_iter = max_iter
        self.random_state = random_state

    @property
    def _against_rest(self) -> bool:
        return self.solver == "liblinear" and len(self.classes_) > 2

    def _fit(self, X: Array, y: Array) -> None:
        from sklearn.linear_model import LogisticRegression

        regression = LogisticRegression(
            C=self.C,
            l1_ratio=float(self.penalty == "l1"),
            solver=self.solver,
            max_iter=self.max_iter,
            random_state=self.random_state,
        )
        weights, bias = [], []
        for goal in [y == code for code in np.unique(y)] if self._against_rest else [y]:
            _fit_quietly(regression, X, goal)
            weights.append(regression.coef_)
            bias.append(regression.intercept_)
        self.weights_, self.bias_ = np.concatenate(weights), np.concatenate(bias)

    def _chances(self, X: Array) -> Array:
        margins = affine(X, self.weights_, self.bias_).T
        return chances_from(np.log(sigmoid(margins)) if self._against_rest else margins)


class NaiveBayes(_Classifier):
    """Gaussian naive Bayes. `var_smoothing` times the largest variance is added to each."""

    _name = "detector 'naive-bayes'"

    def __init__(self, var_smoothing: float = 1e-9) -> None:
        require(var_smoothing > 0, self._name, "var_smoothing must be above 0")
        self.var_smoothing = var_smoothing

    def _fit(self, X: Array, y: Array) -> None:
        from sklearn.naive_bayes import GaussianNB

        self.estimator_ = GaussianNB(var_smoothing=self.var_smoothing).fit(X.astype(np.float64), y)
        self.estimator_.var_[self.estimator_.var_ == 0] = 1  # Every feature is constant.

    def _chances(self, X: Array) -> Array:
        margins = self.estimator_.predict_joint_log_proba(np.ascontiguousarray(X, np.float64))
        return chances_from(np.ascontiguousarray(margins.T))


def _fit_quietly(estimator: Any, X: Array, y: Array) -> None:
    """A solver that stops at its limit still gives a model, and evaluation shows its worth."""
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        estimator.fit(X, y)
