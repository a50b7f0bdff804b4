"""One small engine for each attack, asked in turn (Soe et al., 2020)."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np

from botsieve.arrays import Array
from botsieve_plugins.detectors.sequential.learners import LEARNERS, Learner
from botsieve_plugins.detectors.trees import MAX_CLASSES
from botsieve_plugins.fitting import bounded, complete, require
from botsieve_plugins.reducers.cfs import CFS

_NAME = "detector 'sequential'"


@dataclass
class Engine:
    attack: int
    columns: Array
    kind: str
    learner: Learner
    errors: int
    """On the third of the rows that the choice was made by."""
    precision: float


class Sequential:
    """Each attack class has a sub-engine, with its own CFS subset of the features and the most
    accurate of `learners` on a third of the training rows. The one with less work wins a tie.
    The first sub-engine to fire names the attack.

    The paper fits each one `against` benign rows alone, and never measures the naming. Such an
    engine fires on other attacks too, so by default each is fitted against all the other rows.
    The paper gives no order: here the most precise goes first.

    `selection = false` gives every sub-engine all the features.
    """

    def __init__(
        self,
        against: Literal["rest", "benign"] = "rest",
        learners: list[Literal["naive-bayes", "tree", "network"]] = [  # noqa: B006 (never changed)
            "naive-bayes",
            "tree",
            "network",
        ],
        selection: bool = True,
        locally_predictive: bool = True,
        threads: int = 4,
        random_state: int = 0,
    ) -> None:
        require(learners, _NAME, "learners must name at least one")
        require(threads >= 1, _NAME, "threads must be at least 1")
        self.against = against
        self.learners = learners
        self.selection = selection
        self.locally_predictive = locally_predictive
        self.threads = threads
        self.random_state = random_state

    def fit(self, X: Array, y: Array) -> Self:
        self.engines_: list[Engine] = []
        return self.extend(X, y)

    def extend(self, X: Array, y: Array) -> Self:
        """Add a sub-engine for each class that has none.

        They go first, since the older ones were never shown their attacks.
        """
        from sklearn.exceptions import ConvergenceWarning

        attacks = np.setdiff1d(y, [0, *(engine.attack for engine in self.engines_)]).tolist()
        with (
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
            ThreadPoolExecutor(self.threads) as pool,
        ):
            new = list(pool.map(partial(self._engine, complete(X, _NAME), y), attacks))
        self.engines_ = sorted(new, key=lambda engine: -engine.precision) + self.engines_
        return self

    def _engine(self, X: Array, y: Array, attack: int) -> Engine:
        if self.against == "benign":
            X, y = X[np.isin(y, (0, attack))], y[np.isin(y, (0, attack))]
        y, columns = (y == attack).astype(np.int64), np.arange(X.shape[1])
        if self.selection:
            columns = CFS(locally_predictive=self.locally_predictive).fit(X, y).kept_
        X = X[:, columns]
        fitted, measured = _thirds(y, self.random_state)
        trials = []
        for kind in self.learners:
            learner = LEARNERS[kind](self.random_state).fit(X[fitted], y[fitted])
            fired = learner.predict_proba(X[measured])[:, 1] >= 0.5
            precision = (y[measured][fired].sum() + 1) / (fired.sum() + 2)
            errors = int((fired != y[measured]).sum())
            trials.append((errors, learner.operations(X), kind, float(precision)))
        errors, _, kind, precision = min(trials)
        learner = LEARNERS[kind](self.random_state).fit(X, y)
        return Engine(attack, columns, kind, learner, errors, precision)

    @property
    def choices_(self) -> list[str]:
        return [
            f"class {one.attack}: {one.kind}, features: {len(one.columns)}, errors: {one.errors}"
            for one in self.engines_
        ]

    def predict_proba(self, X: Array) -> Array:
        """The score is that of the first sub-engine to fire, or else the highest."""
        columns, waiting = bounded(X).T, np.arange(len(X))
        scores, named = np.zeros(len(X), np.float32), np.full(len(X), self.engines_[0].attack)
        for engine in self.engines_:
            if not len(waiting):
                break
            own = engine.learner.predict_proba(columns[np.ix_(engine.columns, waiting)].T)[:, 1]
            higher = own > scores[waiting]
            scores[waiting[higher]], named[waiting[higher]] = own[higher], engine.attack
            waiting = waiting[~(own >= 0.5)]
        chances = np.zeros((len(X), max(one.attack for one in self.engines_) + 1), np.float32)
        chances[:, 0], chances[np.arange(len(X)), named] = 1 - scores, scores
        return chances

    def get_state(self) -> list[dict[str, Any]]:
        return [vars(one) | {"learner": one.learner.get_state()} for one in self.engines_]

    def set_state(self, state: list[dict[str, Any]]) -> None:
        if not state or not all(0 < saved["attack"] < MAX_CLASSES for saved in state):
            raise ValueError("a sub-engine is missing, or names a class that cannot exist")
        self.engines_ = []
        for saved in state:
            learner = LEARNERS[saved["kind"]](self.random_state)
            learner.set_state(saved["learner"])
            self.engines_.append(replace(Engine(**saved), learner=learner))


def _thirds(y: Array, seed: int) -> tuple[Array, Array]:
    """Two thirds of each class to fit on, and the rest. Too small a class is in both."""
    fitted, measured = np.ones((2, len(y)), np.bool_)
    for label in (0, 1):
        rows = np.random.default_rng(seed).permutation(np.flatnonzero(y == label))
        if third := len(rows) // 3:
            fitted[rows[:third]] = measured[rows[third:]] = False
    return fitted, measured
