"""Gradient-boosted trees (Chen and Guestrin, 2016), trained by XGBoost and scored without it."""

import json
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from botsieve.arrays import Array
from botsieve.errors import SettingsError, unknown
from botsieve_plugins.detectors.trees import MAX_DEPTH, TreeDetector, count_classes, joined


class XGBoost(TreeDetector):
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
        classes = count_classes(y)
        settings = _objective(classes) | {
            "max_depth": self.max_depth,
            "learning_rate": self.learning_rate,
            "min_child_weight": self.min_child_weight,
            "subsample": self.subsample,
            "colsample_bytree": self.colsample_bytree,
            "seed": self.random_state,
        }
        if self.rising or self.falling:
            if classes > 2:
                raise SettingsError("detector 'xgboost': rising and falling need two classes")
            signs = [(names[c] in self.rising) - (names[c] in self.falling) for c in used]
            settings["monotone_constraints"] = tuple(signs)
        data = xgboost.QuantileDMatrix(X[:, used], y, weight=sample_weight)
        self.booster_ = xgboost.train(settings, data, self.n_estimators)
        self._keep(_nodes(self.booster_, np.array(used)), len(names), classes)
        return self


def _objective(classes: int) -> dict[str, Any]:
    """XGBoost's settings for so many classes."""
    # This score is a margin of 0, or the same for each class, so the trees are the whole model.
    settings = {"objective": "binary:logistic", "base_score": 0.5}
    if classes > 2:
        settings |= {"objective": "multi:softprob", "num_class": classes}
    return settings


def _nodes(booster: Any, used: Array) -> dict[str, Array]:
    """XGBoost's trees in the form that `Forest` takes. They were fitted on the `used` columns."""
    model = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
    return joined(
        [
            {
                "left": np.array(tree["left_children"]),
                "right": np.array(tree["right_children"]),
                "feature": used[tree["split_indices"]],
                "value": np.array(tree["split_conditions"]),
                "missing_left": np.array(tree["default_left"]),
                "root": np.zeros(1),
                "output": np.array([output]),
            }
            for tree, output in zip(model["trees"], model["tree_info"], strict=True)
        ]
    )
