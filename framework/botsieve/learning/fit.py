"""Fits a recipe to labelled rows: first its steps, and then its detectors."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from botsieve.arrays import Array
from botsieve.calibration import Calibration
from botsieve.errors import ModelError, PluginError, SettingsError
from botsieve.learning.account import Account, compare_generated, part_account
from botsieve.learning.cleaning import cleaned, kept_back
from botsieve.learning.dataset import Rows, balanced_weights, chosen_rows, joined, labels_of
from botsieve.model import Model, Part
from botsieve.modelfile import new_model
from botsieve.options import parameters
from botsieve.recipe import Recipe
from botsieve.registry import Registry

_ROWS_AT_ONCE = 1 << 15


@dataclass
class Prepared:
    """A model whose steps are fitted, and the rows as they come out of those."""

    model: Model
    X: Array
    y: Array
    names: list[str]
    weights: Array | None
    real: list[Rows]
    """Kept back from the fitting, to calibrate on."""
    accounts: list[Account] = field(default_factory=list)


def fit_model(
    recipe: Recipe,
    dataset: list[Rows],
    classes: list[str],
    registry: Registry,
    compare: bool = False,
) -> Model:
    """The rows' labels index `classes`, of which the model keeps those that occur.

    With `compare`, the model's account sets each sampler's new rows beside the real ones.
    """
    return fit_detectors(fit_steps(recipe, dataset, classes, registry, compare), recipe, registry)


def fit_steps(
    recipe: Recipe,
    dataset: list[Rows],
    classes: list[str],
    registry: Registry,
    compare: bool = False,
) -> Prepared:
    model, dataset = new_model(recipe, registry), cleaned(dataset, recipe.training.drop)
    used = np.unique(labels_of(dataset)).tolist() if dataset else []
    check_classes([classes[code] for code in used], 0 in used)
    # Sorted, so that the order of the files does not number the classes.
    order = [0, *sorted(used[1:], key=classes.__getitem__)]
    model.classes, codes = [classes[code] for code in order], np.zeros(len(classes), np.int64)
    codes[order] = np.arange(len(order))
    real: list[Rows] = []
    if recipe.calibrates:
        back = kept_back(dataset)
        dataset, real = chosen_rows(dataset, ~back), chosen_rows(dataset, back)
    X, y = joined(dataset)
    weights = balanced_weights(dataset) if recipe.training.balance else None
    prepared = Prepared(model, X, codes[y], model.feature_names, weights, real)
    for step in model.steps:
        if step.entry.declared.kind == "sampler":
            _resample(prepared, step, compare)
        else:
            _reduce(prepared, step, registry)
    return prepared


def check_classes(present: list[str], has_benign: bool) -> None:
    if len(present) < 2 or not has_benign:
        found = ", ".join(f"{name!r:.40}" for name in present[:10]) or "no labelled flow"
        advice = "; --benign names the benign value" if present else ""
        if has_benign:
            advice = "; label an incident as true, or train on infected captures with --clean"
        raise ModelError(f"training needs benign and malicious flows, but found {found}{advice}")


def _resample(rows: Prepared, step: Part, compare: bool) -> None:
    with step.entry.running():
        X, y = step.component.fit_resample(rows.X, rows.y)
        X, y = np.asarray(X, rows.X.dtype), np.asarray(y, np.int64)
    classes = rows.model.classes
    if X.shape != (len(y), len(rows.names)) or not np.isin(y, rows.y).all():
        raise PluginError(f"{step.entry} must give rows of the same columns and classes")
    account = part_account(step, rows.names, classes)
    if (lost := ~np.isin(rows.y, y)).any():
        X, y = np.concatenate([X, rows.X[lost]]), np.concatenate([y, rows.y[lost]])
        gone = ", ".join(repr(classes[code]) for code in np.unique(rows.y[lost]))
        account.setdefault("notes", []).append(f"it left no row of {gone}, so those were put back")
    account["rows"] = [len(rows.y), len(y)]
    if compare:
        account["generated"] = compare_generated((rows.X, rows.y), (X, y), rows.names, classes)
    rows.X, rows.y = X, y
    rows.accounts.append(account)


def _reduce(rows: Prepared, step: Part, registry: Registry) -> None:
    fit_part(step, rows.X, rows.y, rows.names, registry)
    with step.entry.running():
        X, names = np.asarray(step.component.transform(rows.X)), rows.names
        if X.ndim != 2 or len(X) != len(rows.y) or not X.shape[1]:
            raise PluginError(f"{step.entry} gave a {X.shape} matrix for {len(rows.y)} rows")
        if hasattr(step.component, "get_feature_names_out"):
            names = list(map(str, step.component.get_feature_names_out(names)))
    if len(names) != X.shape[1]:
        names = [f"{step.entry.declared.name} {column + 1}" for column in range(X.shape[1])]
    account = part_account(step, rows.names, rows.model.classes)
    rows.accounts.append(account | {"columns": [len(rows.names), len(names)]})
    rows.X, rows.names = X, names


def fit_part(
    part: Part,
    X: Array,
    y: Array,
    names: list[str],
    registry: Registry,
    weights: Array | None = None,
) -> None:
    takes = parameters(part.component.fit)
    offered: dict[str, Any] = {"feature_names": names, "registry": registry}
    if weights is not None:
        if "sample_weight" not in takes:
            raise SettingsError(f"{part.entry} takes no weights; turn off training.balance")
        offered["sample_weight"] = weights
    with part.entry.running():
        part.component.fit(X, y, **{name: offered[name] for name in offered if name in takes})


def fit_detectors(rows: Prepared, recipe: Recipe, registry: Registry) -> Model:
    """`recipe` has the steps that prepared the rows, and any detectors."""
    model = replace(new_model(recipe, registry), steps=rows.model.steps, classes=rows.model.classes)
    accounts = list(rows.accounts)
    for detector in model.detectors:
        if not hasattr(detector.component, "fit"):
            continue
        seen, names = model.inputs(detector, rows.X)
        fit_part(detector, seen, rows.y, names or rows.names, registry, rows.weights)
        accounts.append(account := part_account(detector, names or rows.names, model.classes))
        if rows.real:
            X, y = joined(rows.real)
            chances = model.probabilities(detector, model.inputs(detector, model.reduce(X))[0])
            detector.calibration = Calibration.fit(chances, y > 0)
            account["calibrated_on"] = len(y)
        elif recipe.calibrates:
            account.setdefault("notes", []).append("too few different rows to calibrate its scores")
    model.training = {"parts": accounts}
    return model


def predictions(model: Model, X: Array) -> list[Array]:
    """Each detector's chances."""
    blocks = []
    for first in range(0, len(X), _ROWS_AT_ONCE):
        seen = model.reduce(X[first : first + _ROWS_AT_ONCE])
        blocks.append([model.probabilities(d, model.inputs(d, seen)[0]) for d in model.detectors])
    return [np.concatenate(own) for own in zip(*blocks, strict=True)]


def name_rows(model: Model, X: Array, classes: list[str]) -> tuple[Array, Array]:
    """Each row's index into `classes`, and the surest detector's chances of those classes.

    As a verdict has it: benign unless flagged, and then the surest detector's family.
    """
    codes = np.array([classes.index(name) for name in model.classes])
    picks, flagged = np.zeros(len(X), np.int64), np.zeros(len(X))
    surest = np.zeros((len(X), len(classes)), np.float32)
    surest[:, 0] = 1
    for chances, choice in zip(predictions(model, X), model.recipe.detectors, strict=True):
        if choice.supporting:
            continue
        scores = 1 - chances[:, 0]
        surer = (scores >= choice.threshold) & (scores > flagged)
        picks[surer], flagged[surer] = chances[surer, 1:].argmax(axis=1) + 1, scores[surer]
        rows = np.flatnonzero(chances[:, 0] <= surest[:, 0])
        surest[rows] = 0
        surest[np.ix_(rows, codes[: chances.shape[1]])] = chances[rows]
    return codes[picks], surest
