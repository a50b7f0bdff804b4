"""Evaluation by row: how often each row's class is named rightly."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from botsieve.arrays import Array
from botsieve.errors import SettingsError
from botsieve.inputs import Inputs
from botsieve.learning.captures import TRAIN
from botsieve.learning.dataset import Rows
from botsieve.learning.evaluation.figures import row_figures, share
from botsieve.learning.evaluation.splits import split_rows
from botsieve.learning.evaluation.subject import Subject, fit_without, fitted_on
from botsieve.learning.fit import predictions
from botsieve.learning.material import Labelling, Material, gather
from botsieve.learning.training import read_dataset
from botsieve.model import BENIGN, MALICIOUS, Model
from botsieve.modelfile import new_model
from botsieve.parsing.tabular.names import listed
from botsieve.recipe import Recipe

log = logging.getLogger(__name__)


def by_row(
    data: Any, subject: Subject, inputs: Inputs, labelling: Labelling, split: str | None, seed: int
) -> dict[str, Any]:
    if not isinstance(subject, Recipe) and len(subject) > 1:
        raise SettingsError("with --label, measure one model at a time")
    recipe = subject if isinstance(subject, Recipe) else subject[0].recipe
    material = gather(data, recipe, inputs, labelling, fitting=subject is recipe)
    model = (
        new_model(material.recipe, inputs.registry) if isinstance(subject, Recipe) else subject[0]
    )
    dataset = read_dataset(material.captures, material.recipe, material.labeller, inputs)
    if not (dataset := [rows for rows in dataset if len(rows.y)]):
        raise SettingsError(f"no row has a class in {material.labeller.description}")
    report = {"by": "row", "labels": material.labeller.description} | material.about
    if subject is recipe and model.needs_training:
        return report | _held_out(dataset, material, inputs, split, seed)
    seen = [rows.capture.name for rows in dataset if fitted_on([model], rows.capture)]
    figures = _measure(model, dataset, material.labeller.classes)
    return report | {"split": None, "fitted_on": seen} | figures


def _held_out(
    dataset: list[Rows], material: Material, inputs: Inputs, name: str | None, seed: int
) -> dict[str, Any]:
    classes = material.labeller.classes
    checks = [rows for rows in dataset if rows.capture.role != TRAIN]
    if not (dataset := [rows for rows in dataset if rows.capture.role == TRAIN]):
        raise SettingsError("nothing to fit on but captures with the role 'check'")
    split, y = split_rows(dataset, name, seed), np.concatenate([rows.y for rows in dataset])
    truth, names = y, classes
    if split.by_class:
        truth, names = np.minimum(y, 1), [BENIGN, MALICIOUS]
        dataset = [replace(rows, y=np.minimum(rows.y, 1)) for rows in dataset]
    predicted, repeats = np.zeros(len(y), np.int64), 0
    for fold in split.folds:
        fitted, measured = split.sides(fold)
        repeats += int((~fitted & ~measured).sum())
        what = f"fold {fold + 1} of the {split.name} split"
        model = fit_without(what, material.recipe, _chosen(dataset, fitted), names, inputs)
        predicted[measured] = _predict(model, _chosen(dataset, measured), names)
        if unseen := [names[c] for c in np.setdiff1d(truth[measured], truth[fitted])]:
            log.warning(
                "%s has all the rows of %s, which its model cannot name", what, listed(unseen)
            )
    measured = split.fold >= 0
    if unmeasured := [classes[code] for code in np.setdiff1d(y, y[measured])]:
        log.warning("not measured, with too few different rows: %s", listed(unmeasured))
    report = {"split": split.name, "seed": seed, "folds": len(split.folds)}
    report |= {"repeats_not_fitted": repeats, "classes_not_measured": unmeasured}
    report |= row_figures(truth[measured], predicted[measured], names)
    if split.by_class:
        report["families"] = _families(y, predicted, classes)
    if checks:
        model = fit_without("the check captures", material.recipe, dataset, names, inputs)
        report["check"] = _measure(model, checks, classes)
    return report


def _chosen(dataset: list[Rows], chosen: Array) -> list[Rows]:
    parts = np.split(chosen, np.cumsum([len(rows.y) for rows in dataset])[:-1])
    return [rows.where(part) for rows, part in zip(dataset, parts, strict=True) if part.any()]


def _families(y: Array, predicted: Array, classes: Sequence[str]) -> dict[str, Any]:
    rows, flagged = np.bincount(y), np.bincount(y, predicted > 0)
    return {
        classes[code]: {"rows": int(rows[code]), "recall": share(flagged[code], rows[code])}
        for code in sorted(np.unique(y[y > 0]).tolist(), key=classes.__getitem__)
    }


def _measure(model: Model, dataset: list[Rows], classes: list[str]) -> dict[str, Any]:
    """A model that knows none of the label's malicious classes is measured on benign or not."""
    y = np.concatenate([rows.y for rows in dataset])
    if set(model.classes[1:]) & set(classes):
        names = [*dict.fromkeys(classes + model.classes)]
        return row_figures(y, _predict(model, dataset, names), names)
    flagged = np.minimum(_predict(model, dataset, model.classes), 1)
    figures = row_figures(np.minimum(y, 1), flagged, [BENIGN, MALICIOUS])
    return figures | {"families": _families(y, flagged, classes)}


def _predict(model: Model, dataset: list[Rows], classes: list[str]) -> Array:
    """As a verdict has it: benign unless flagged, and then the surest detector's family."""
    X = np.concatenate([rows.X for rows in dataset])
    picks, best = np.zeros(len(X), np.int64), np.zeros(len(X))
    for chances, choice in zip(predictions(model, X), model.recipe.detectors, strict=True):
        scores = 1 - chances[:, 0]
        surer = (scores >= choice.threshold) & (scores > best) & (not choice.supporting)
        picks[surer], best[surer] = chances[surer, 1:].argmax(axis=1) + 1, scores[surer]
    return np.array([classes.index(name) for name in model.classes])[picks]
