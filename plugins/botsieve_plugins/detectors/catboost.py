"""Boosted symmetric trees (Prokhorenkova et al., 2018), trained by CatBoost, scored without it."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, Self

import numpy as np

from botsieve.arrays import Array
from botsieve_plugins.detectors.trees import TreeDetector, count_classes, joined, just_above
from botsieve_plugins.fitting import require

_NEVER = -80.0
"""The margin of a class that had no rows."""


class CatBoost(TreeDetector):
    """The defaults are those that the GAN and CatBoost paper's grid search chose.

    The paper describes ordered boosting, and does not say that it turned it on. `boosting_type`
    is CatBoost's own default, since "Ordered" takes several times as long.
    """

    def __init__(
        self,
        iterations: int = 100,
        depth: int = 5,
        learning_rate: float = 0.3,
        l2_leaf_reg: float = 3.0,
        boosting_type: Literal["Plain", "Ordered"] = "Plain",
        random_state: int = 0,
    ) -> None:
        require(
            iterations >= 1 and 1 <= depth <= 12 and 0 < learning_rate <= 1 and l2_leaf_reg >= 0,
            "detector 'catboost'",
            "iterations must be at least 1, depth from 1 to 12, learning_rate above 0 and at most "
            "1, and l2_leaf_reg at least 0",
        )
        self.iterations = iterations
        self.depth = depth
        self.learning_rate = learning_rate
        self.l2_leaf_reg = l2_leaf_reg
        self.boosting_type = boosting_type
        self.random_state = random_state

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None) -> Self:
        import catboost

        classes = count_classes(y)
        self.estimator_ = catboost.CatBoostClassifier(
            loss_function="MultiClass" if classes > 2 else "Logloss",
            iterations=self.iterations,
            depth=self.depth,
            learning_rate=self.learning_rate,
            l2_leaf_reg=self.l2_leaf_reg,
            boosting_type=self.boosting_type,
            random_seed=self.random_state,
            allow_writing_files=False,
            logging_level="Silent",
        ).fit(np.array(X, np.float32), y, sample_weight=sample_weight)
        self.feature_importances_ = self.estimator_.feature_importances_ / 100
        with TemporaryDirectory() as folder:
            path = Path(folder, "model.json")
            self.estimator_.save_model(str(path), format="json")
            document = json.loads(path.read_bytes())
        self._keep(_nodes(document, self.estimator_.classes_, classes), X.shape[1], classes)
        return self


def _nodes(document: dict[str, Any], present: Array, classes: int) -> dict[str, Array]:
    scale, bias = document["scale_and_bias"]
    trees = [_tree(one, len(bias)) for one in document["oblivious_trees"]]
    for tree in trees:
        tree["table"] *= scale
    trees[0]["table"] += bias
    nodes = joined(trees)
    if classes > 2:
        table = np.zeros((len(nodes["table"]), classes), np.float32)
        table[: len(trees[0]["table"])] = _NEVER
        table[:, present] = nodes["table"]
        nodes["table"] = table
    return nodes


def _tree(tree: dict[str, Any], outputs: int) -> dict[str, Array]:
    """Each level has one split, which is a bit of the leaf's number: the first is the lowest."""
    splits = (tree["splits"] or [])[::-1]
    inner = 2 ** len(splits) - 1
    by_node = [split for level, split in enumerate(splits) for _ in range(2**level)]
    node = np.arange(2 * inner + 1)
    borders = np.array([split["border"] for split in by_node], np.float32)
    return {
        "left": np.where(node < inner, 2 * node + 1, -1),
        "right": np.where(node < inner, 2 * node + 2, -1),
        "feature": np.array(
            [split["float_feature_index"] for split in by_node] + [0] * (inner + 1)
        ),
        "value": np.concatenate([just_above(borders), np.arange(inner + 1)]),
        "missing_left": np.ones(len(node)),
        "root": np.zeros(1),
        "table": np.array(tree["leaf_values"], np.float64).reshape(inner + 1, outputs),
    }
