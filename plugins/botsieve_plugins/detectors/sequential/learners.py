"""The three classifiers among which a sub-engine chooses. Each tells one attack from the rest."""

from typing import Any, Protocol, Self

import numpy as np

from botsieve.arrays import Array
from botsieve_plugins.dense import affine, chances_from
from botsieve_plugins.detectors import cart, classic

_BITS_A_SPLIT = 3
_HIDDEN_UNITS, _EPOCHS, _BATCH_ROWS = 16, 30, 512


class Learner(Protocol):
    def __init__(self, random_state: int) -> None: ...

    def fit(self, X: Array, y: Array) -> Self: ...

    def predict_proba(self, X: Array) -> Array: ...

    def operations(self, X: Array) -> float:
        """The work of scoring one such row. Unlike a time, it is the same in every run."""

    def get_state(self) -> Any: ...

    def set_state(self, state: Any) -> None: ...


class Bayes(classic.NaiveBayes):
    def __init__(self, random_state: int) -> None:
        super().__init__()

    def operations(self, X: Array) -> float:
        return 6 * X.shape[1]  # type: ignore[no-any-return]

    def get_state(self) -> Any:
        return self.estimator_

    def set_state(self, state: Any) -> None:
        self.estimator_, self.classes_ = state, np.arange(2)


class Tree(cart.Tree):
    """As C4.5, it splits by entropy, keeps two rows in a leaf, and is pruned.

    It is scikit-learn's tree, so it has no gain ratio, and prunes by cost and complexity.
    """

    def __init__(self, random_state: int) -> None:
        super().__init__("entropy", min_samples_leaf=2, random_state=random_state)

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None) -> Self:
        self._alpha = min(_BITS_A_SPLIT / len(y), 0.01)
        return super().fit(X, y, sample_weight)

    def _estimator(self, **options: Any) -> Any:
        return super()._estimator(ccp_alpha=self._alpha, **options)

    def operations(self, X: Array) -> float:
        return float(self.estimator_.get_n_leaves())  # The scorer applies every split to each row.


class Network:
    """One hidden ReLU layer and a sigmoid output, which the paper found best. It gives no size."""

    def __init__(self, random_state: int) -> None:
        self.random_state = random_state

    def fit(self, X: Array, y: Array) -> Self:
        from sklearn.neural_network import MLPClassifier

        mean, spread = X.mean(axis=0, dtype=np.float64), X.std(axis=0, dtype=np.float64)
        spread[spread < 1e-12] = 1
        # Small data gets as many steps as it needs, and large data no more than that.
        batches = -(-len(y) // _BATCH_ROWS)
        network = MLPClassifier(
            (_HIDDEN_UNITS,),
            batch_size=min(_BATCH_ROWS, len(y)),
            learning_rate_init=0.02,
            max_iter=max(20 * _EPOCHS // batches, 3),
            random_state=self.random_state,
        ).fit((X - mean) / spread, y)
        (hidden, output), (first, last) = network.coefs_, network.intercepts_
        self._layers = [(hidden.T / spread, first - mean / spread @ hidden), (output.T, last)]
        return self

    def predict_proba(self, X: Array) -> Array:
        hidden = np.maximum(affine(X, *self._layers[0]), 0)
        return chances_from(affine(hidden, *self._layers[1]).T)

    def operations(self, X: Array) -> float:
        return 2 * _HIDDEN_UNITS * (X.shape[1] + 1)  # type: ignore[no-any-return]

    def get_state(self) -> Any:
        return self._layers

    def set_state(self, state: Any) -> None:
        self._layers = state


LEARNERS: dict[str, type[Learner]] = {"naive-bayes": Bayes, "tree": Tree, "network": Network}
