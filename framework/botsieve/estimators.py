"""Saves common scikit-learn estimators as plain data.

Only classes that predict through NumPy are listed, since NumPy checks its own indexes. The
exception is the decision tree, whose nodes are checked here.
"""

from importlib import import_module
from typing import Any

import numpy as np

_SAFE = {
    "sklearn.decomposition": "PCA TruncatedSVD",
    "sklearn.discriminant_analysis": "LinearDiscriminantAnalysis",
    "sklearn.ensemble": "ExtraTreesClassifier RandomForestClassifier",
    "sklearn.feature_selection": "VarianceThreshold",
    "sklearn.impute": "SimpleImputer",
    "sklearn.linear_model": "LogisticRegression RidgeClassifier",
    "sklearn.naive_bayes": "BernoulliNB GaussianNB MultinomialNB",
    "sklearn.pipeline": "Pipeline",
    "sklearn.preprocessing": "MaxAbsScaler MinMaxScaler RobustScaler StandardScaler",
    "sklearn.svm": "LinearSVC",
    "sklearn.tree": "DecisionTreeClassifier ExtraTreeClassifier",
}
_MODULES = {name: module for module, names in _SAFE.items() for name in names.split()}
_TREE = "Tree"


def take_apart(value: Any) -> tuple[str, dict[str, Any]]:
    """An estimator's class name and attributes."""
    name = type(value).__name__
    if type(value).__module__.startswith("sklearn."):
        if name == _TREE:
            return name, value.__getstate__() | {"n_features": value.n_features}
        if name in _MODULES:
            return name, dict(vars(value))
    raise TypeError(f"a {name} cannot be stored")


def put_together(name: str, state: dict[str, Any]) -> Any:
    if name == _TREE:
        return _tree(state)
    if name not in _MODULES:
        raise ValueError(f"{name!r} is not a class that may be loaded")
    estimator = object.__new__(getattr(import_module(_MODULES[name]), name))
    set_attributes(estimator, state)
    if "estimators_" in state:  # A forest checks its input's width once for all its trees.
        _require_width(state, [member.tree_ for member in state["estimators_"]])
    return estimator


def set_attributes(target: Any, state: dict[str, Any]) -> None:
    """Restore fitted attributes, which may not stand in for methods."""
    for name in state:
        if name.startswith("__") or callable(getattr(type(target), name, None)):
            raise ValueError(f"{name!r} is not an attribute that may be loaded")
    if "tree_" in state and type(state["tree_"]).__name__ == _TREE:
        _require_width(state, [state["tree_"]])
    vars(target).update(state)


def _require_width(state: dict[str, Any], trees: list[Any]) -> None:
    if any(tree.n_features != state["n_features_in_"] for tree in trees):
        raise ValueError("a tree does not fit its estimator")


def _tree(state: dict[str, Any]) -> Any:
    from sklearn.tree._tree import Tree

    nodes, values, width = state["nodes"], state["values"], state.pop("n_features")
    splits = np.flatnonzero(nodes["left_child"] != -1)
    children = np.stack([nodes["left_child"][splits], nodes["right_child"][splits]])
    features = nodes["feature"][splits]
    if (
        not 0 < len(nodes) == state["node_count"] == len(values)
        or ((children <= splits) | (children >= len(nodes))).any()
        or ((features < 0) | (features >= width)).any()
    ):
        raise ValueError("a tree points outside itself")
    tree = Tree(width, np.full(values.shape[1], values.shape[2], np.intp), values.shape[1])
    tree.__setstate__(state)
    return tree
