"""A decision tree and a random forest, trained by scikit-learn and scored without it."""

from typing import Any, Literal, Self

import numpy as np

from botsieve.arrays import Array
from botsieve_plugins.detectors.trees import (
    MAX_DEPTH,
    TreeDetector,
    count_classes,
    count_outputs,
    joined,
    just_above,
)
from botsieve_plugins.fitting import LARGEST, require

Criterion = Literal["gini", "entropy"]
MaxFeatures = Literal["all", "sqrt", "log2"] | int


class _Averaged(TreeDetector):
    """Leaves hold the classes' shares, and a row gets the mean of its leaves."""

    def __init__(
        self,
        name: str,
        criterion: Criterion,
        max_depth: int,
        max_features: MaxFeatures,
        min_samples_leaf: int,
        min_samples_split: int,
        random_state: int,
    ) -> None:
        require(1 <= max_depth <= MAX_DEPTH, name, f"max_depth must be from 1 to {MAX_DEPTH}")
        require(
            min_samples_leaf >= 1
            and min_samples_split >= 2
            and (isinstance(max_features, str) or max_features >= 1),
            name,
            "max_features and min_samples_leaf must be at least 1, and min_samples_split 2",
        )
        self.criterion = criterion
        self.max_depth = max_depth
        self.max_features = max_features
        self.min_samples_leaf = min_samples_leaf
        self.min_samples_split = min_samples_split
        self.random_state = random_state

    def _estimator(self, **options: Any) -> Any:
        raise NotImplementedError

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None) -> Self:
        considered = X.shape[1] if self.max_features == "all" else self.max_features
        self.estimator_ = self._estimator(
            criterion=self.criterion,
            max_depth=self.max_depth,
            max_features=considered if isinstance(considered, str) else min(considered, X.shape[1]),
            min_samples_leaf=self.min_samples_leaf,
            min_samples_split=self.min_samples_split,
            random_state=self.random_state,
        ).fit(np.clip(X, -LARGEST, LARGEST), y, sample_weight)
        self.feature_importances_ = self.estimator_.feature_importances_
        members, classes = (
            getattr(self.estimator_, "estimators_", [self.estimator_]),
            count_classes(y),
        )
        nodes = joined([_nodes(one.tree_, self.estimator_.classes_, classes) for one in members])
        nodes["table"] /= len(members)
        self._keep(nodes, X.shape[1], classes)
        return self

    def predict_proba(self, X: Array) -> Array:
        shares = self._forest.margins(np.asarray(X)).clip(0, 1)
        return (np.vstack([1 - shares, shares]) if len(shares) == 1 else shares).T


def _nodes(tree: Any, present: Array, classes: int) -> dict[str, Array]:
    is_leaf = tree.children_left < 0
    shares = np.zeros((is_leaf.sum(), classes))
    shares[:, present] = tree.value[is_leaf, 0]
    return {
        "left": tree.children_left,
        "right": tree.children_right,
        "feature": tree.feature,
        "value": np.where(is_leaf, is_leaf.cumsum() - 1, just_above(tree.threshold)),
        "missing_left": tree.missing_go_to_left,
        "root": np.zeros(1),
        "table": shares[:, -count_outputs(classes) :],
    }


class Tree(_Averaged):
    """CART (Breiman et al., 1984). A `max_features` beyond the features' number means all."""

    def __init__(
        self,
        criterion: Criterion = "gini",
        splitter: Literal["best", "random"] = "best",
        max_depth: int = 30,
        max_features: MaxFeatures = "all",
        min_samples_leaf: int = 1,
        min_samples_split: int = 2,
        random_state: int = 0,
    ) -> None:
        limits = max_depth, max_features, min_samples_leaf, min_samples_split
        super().__init__("detector 'tree'", criterion, *limits, random_state)
        self.splitter = splitter

    def _estimator(self, **options: Any) -> Any:
        from sklearn.tree import DecisionTreeClassifier

        return DecisionTreeClassifier(splitter=self.splitter, **options)


class RandomForest(_Averaged):
    """A random forest (Breiman, 2001)."""

    def __init__(
        self,
        n_estimators: int = 10,
        bootstrap: bool = True,
        criterion: Criterion = "gini",
        max_depth: int = 30,
        max_features: MaxFeatures = "sqrt",
        min_samples_leaf: int = 1,
        min_samples_split: int = 2,
        random_state: int = 0,
    ) -> None:
        limits = max_depth, max_features, min_samples_leaf, min_samples_split
        super().__init__("detector 'forest'", criterion, *limits, random_state)
        require(n_estimators >= 1, "detector 'forest'", "n_estimators must be at least 1")
        self.n_estimators = n_estimators
        self.bootstrap = bootstrap

    def _estimator(self, **options: Any) -> Any:
        from sklearn.ensemble import RandomForestClassifier

        return RandomForestClassifier(
            self.n_estimators, bootstrap=self.bootstrap, n_jobs=-1, **options
        )
