"""Fits a recipe to labelled rows, and proves that the saved model is the fitted one."""

import inspect
import io
from dataclasses import dataclass
from typing import Any

import numpy as np

from botsieve.arrays import Array
from botsieve.errors import ModelError, SettingsError
from botsieve.learning.dataset import Rows, balanced_weights
from botsieve.model import Model
from botsieve.modelfile import new_model, read_model, write_model
from botsieve.recipe import Recipe
from botsieve.registry import Registry


@dataclass
class Fitted:
    model: Model
    file: bytes


def fit_model(recipe: Recipe, dataset: list[Rows], classes: list[str], registry: Registry) -> Model:
    """The rows' labels index `classes`, of which the model keeps those that occur."""
    X, y = _joined(dataset)
    model = new_model(recipe, registry)
    used = np.unique(y).tolist()
    _check_classes([classes[code] for code in used], 0 in used)
    # Sorted, so that the order of the files does not number the classes.
    order = [0, *sorted(used[1:], key=classes.__getitem__)]
    model.classes, codes = [classes[code] for code in order], np.zeros(len(classes), np.int64)
    codes[order] = np.arange(len(order))
    _fit_parts(model, X, codes[y], balanced_weights(dataset) if recipe.training.balance else None)
    return model


def _joined(dataset: list[Rows]) -> tuple[Array, Array]:
    return np.concatenate([r.X for r in dataset]), np.concatenate([r.y for r in dataset])


def fit(
    recipe: Recipe,
    dataset: list[Rows],
    classes: list[str],
    about: dict[str, Any],
    registry: Registry,
) -> Fitted:
    model = fit_model(recipe, dataset, classes, registry)
    X, y = _joined(dataset)
    chances = predictions(model, X)
    parts = zip(chances, recipe.detectors, strict=True)
    flagged = np.any([1 - p[:, 0] >= d.threshold for p, d in parts if not d.supporting], axis=0)
    model.training = about | {
        "captures": [rows.describe(classes) for rows in dataset],
        "figures": {
            "measured_on": "the training flows themselves, which says nothing of other networks",
            "benign_flows": int((y == 0).sum()),
            "benign_flows_flagged": int(flagged[y == 0].sum()),
            "malicious_flows": int((y > 0).sum()),
            "malicious_flows_flagged": int(flagged[y > 0].sum()),
        },
    }
    file = io.BytesIO()
    write_model(model, file)
    reloaded = read_model(file, "that was just trained", registry)
    for detector, before, after in zip(
        model.detectors, chances, predictions(reloaded, X), strict=True
    ):
        if not np.allclose(before, after, rtol=0, atol=1e-6, equal_nan=True):
            raise ModelError(
                f"{detector.entry} predicts differently once saved and loaded; "
                "give it, or the reducer before it, get_state and set_state"
            )
    return Fitted(reloaded, file.getvalue())


def _check_classes(present: list[str], has_benign: bool) -> None:
    if len(present) < 2 or not has_benign:
        found = ", ".join(f"{name!r:.40}" for name in present[:10]) or "no labelled flow"
        advice = "; --benign names the benign value" if present and not has_benign else ""
        raise ModelError(f"training needs benign and malicious flows, but found {found}{advice}")


def _fit_parts(model: Model, X: Array, y: Array, weights: Array | None) -> None:
    for step in model.steps:
        with step.entry.running():
            if step.entry.declared.kind == "sampler":
                X, y = map(np.asarray, step.component.fit_resample(X, y))
            else:
                step.component.fit(X, y)
                X = np.asarray(step.component.transform(X))
    for detector in model.detectors:
        if not hasattr(detector.component, "fit"):
            continue
        seen, names = model.inputs(detector, X)
        takes = inspect.signature(detector.component.fit).parameters
        extras: dict[str, Any] = {"feature_names": names} if "feature_names" in takes else {}
        if weights is not None:
            if "sample_weight" not in takes:
                raise SettingsError(f"{detector.entry} takes no weights; turn off training.balance")
            extras["sample_weight"] = weights
        with detector.entry.running():
            detector.component.fit(seen, y, **extras)


def predictions(model: Model, X: Array) -> list[Array]:
    X = model.reduce(X)
    return [model.probabilities(part, model.inputs(part, X)[0]) for part in model.detectors]
