"""Gradient-boosted trees (Chen and Guestrin, 2016), trained by XGBoost and scored without it."""

import json
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from botsieve.arrays import Array
from botsieve.errors import SettingsError, unknown
from botsieve_plugins.detectors.trees import MAX_DEPTH, Forest

MAX_CLASSES = 1000


class XGBoost:
    """`only` names the features to use, and `ignore` those to leave out. With two classes, the
    score may only rise with those in `rising`, and only fall with those in `falling`. The rest are
    XGBoost's options.
    """

    def __init__(
        self,
        n_estimators: int = 100,
        max_depth: int = 6,
        learning_rate: float = 0.3,
        min_child_weight: float = 1.0,
        subsample: float = 1.0,
        colsample_bytree: float = 1.0,
        only: list[str] = [],  # noqa: B006 (these lists are never changed)
        ignore: list[str] = [],  # noqa: B006
        rising: list[str] = [],  # noqa: B006
        falling: list[str] = [],  # noqa: B006
        random_state: int = 0,
    ) -> None:
        if n_estimators < 1 or not 1 <= max_depth <= MAX_DEPTH:
            raise SettingsError(
                f"detector 'xgboost': n_estimators must be at least 1, and max_depth from 1 to "
                f"{MAX_DEPTH}"
            )
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.learning_rate = learning_rate
        self.min_child_weight = min_child_weight
        self.subsample = subsample
        self.colsample_bytree = colsample_bytree
        self.only = only
        self.ignore = ignore
        self.rising = rising
        self.falling = falling
        self.random_state = random_state

    def fit(
        self,
        X: Array,
        y: Array,
        sample_weight: Array | None = None,
        feature_names: Sequence[str] | None = None,
    ) -> Self:
        import xgboost

        names = list(feature_names or map(str, range(X.shape[1])))
        for name in self.only + self.ignore + self.rising + self.falling:
            if name not in names:
                raise SettingsError(f"detector 'xgboost': {unknown('feature', name, names)}")
        chosen = set(self.only or names) - set(self.ignore)
        used = [column for column, name in enumerate(names) if name in chosen]
        classes = max(int(y.max()) + 1, 2)
        settings: dict[str, Any] = {
            "objective": "binary:logistic" if classes == 2 else "multi:softprob",
            "base_score": 0.5,  # A margin of 0, so that the trees are the whole model.
            "max_depth": self.max_depth,
            "learning_rate": self.learning_rate,
            "min_child_weight": self.min_child_weight,
            "subsample": self.subsample,
            "colsample_bytree": self.colsample_bytree,
            "seed": self.random_state,
        }
        if classes > 2:
            settings["num_class"] = classes
        if self.rising or self.falling:
            if classes > 2:
                raise SettingsError("detector 'xgboost': rising and falling need two classes")
            signs = [(names[c] in self.rising) - (names[c] in self.falling) for c in used]
            settings["monotone_constraints"] = tuple(signs)
        data = xgboost.QuantileDMatrix(X[:, used], y, weight=sample_weight)
        self.booster_ = xgboost.train(settings, data, self.n_estimators)
        nodes = _nodes(json.loads(self.booster_.save_raw("json")), np.array(used))
        self.set_state({"nodes": nodes, "features": len(names), "classes": classes})
        return self

    def predict_proba(self, X: Array) -> Array:
        margins = self._forest.margins(np.asarray(X))
        if len(margins) == 1:
            chances = np.empty((2, len(X)), np.float32)
            chances[1] = 1 / (1 + np.exp(np.minimum(-margins[0], 80)))
            chances[0] = 1 - chances[1]
            return chances.T
        odds: Array = np.exp(margins - margins.max(axis=0))
        return np.transpose(odds / sum(odds))  # In one order, whatever the batch's size.

    def get_state(self) -> dict[str, Any]:
        return self._state

    def set_state(self, state: dict[str, Any]) -> None:
        classes = int(state["classes"])
        if not 2 <= classes <= MAX_CLASSES:
            raise ValueError(f"a model has from 2 to {MAX_CLASSES} classes, not {classes}")
        if not np.isfinite(state["nodes"]["value"]).all():
            raise ValueError("a tree holds a value that is not a number")
        self._forest = Forest(state["nodes"], state["features"], classes if classes > 2 else 1)
        self._state = state


def _nodes(document: dict[str, Any], used: Array) -> dict[str, Array]:
    """XGBoost's JSON model in the form that `Forest` takes."""
    model = document["learner"]["gradient_booster"]["model"]
    trees = model["trees"]
    sizes = [len(tree["left_children"]) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]], dtype=np.int32)

    def joined(key: str, dtype: Any) -> Array:
        return np.concatenate([np.array(tree[key], dtype) for tree in trees])

    def children(key: str) -> Array:
        child = joined(key, np.int32)
        return np.where(child < 0, -1, child + np.repeat(roots, sizes))

    return {
        "left": children("left_children"),
        "right": children("right_children"),
        "feature": used[joined("split_indices", np.int32)].astype(np.int32),
        "value": joined("split_conditions", np.float32),
        "missing_left": joined("default_left", np.bool_),
        "root": roots,
        "output": np.array(model["tree_info"], np.int32),
    }
