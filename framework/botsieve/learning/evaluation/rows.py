"""Evaluation by row: how often each row's class is named rightly."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from botsieve.arrays import Array
from botsieve.errors import SettingsError
from botsieve.inputs import Inputs
from botsieve.learning.account import warn_of_notes
from botsieve.learning.captures import TRAIN
from botsieve.learning.dataset import Rows, chosen_rows, joined, keys_of, labels_of
from botsieve.learning.evaluation.figures import scored_figures, share
from botsieve.learning.evaluation.folds import Fold, Outcome, run_folds
from botsieve.learning.evaluation.splits import Split, split_rows
from botsieve.learning.evaluation.subject import Plan, Subject, fitted_on, fitting_without
from botsieve.learning.fit import fit_model, name_rows
from botsieve.learning.material import Labelling, Material, gather
from botsieve.learning.reading import read_dataset
from botsieve.learning.report.tables import HEADLINES
from botsieve.learning.search import settled
from botsieve.model import BENIGN, MALICIOUS, Model
from botsieve.modelfile import new_model
from botsieve.parsing.tabular.names import listed
from botsieve.recipe import Recipe

log = logging.getLogger(__name__)


@dataclass
class Splitter:
    """Gives every recipe of a comparison the same rows to measure, where their rows are alike."""

    plan: Plan
    _labels: Array | None = None
    _splits: dict[int, Split] = field(default_factory=dict)

    def splits(self, dataset: list[Rows]) -> dict[int, Split]:
        y, name = labels_of(dataset), self.plan.split
        if self._labels is not None and np.array_equal(y, self._labels):
            keys = keys_of(dataset)
            return {seed: replace(split, keys=keys) for seed, split in self._splits.items()}
        if self._labels is not None:
            log.warning("the recipes read different rows or labels, so each is split on its own")
        self._labels, self._splits = y, {}
        for seed in range(self.plan.seed, self.plan.seed + self.plan.seeds):
            self._splits[seed] = split_rows(dataset, name, seed)
            name = self._splits[seed].name
        return self._splits


def labelled_rows(material: Material, inputs: Inputs) -> list[Rows]:
    dataset = read_dataset(material.captures, material.recipe, material.labeller, inputs)
    if not (dataset := [rows for rows in dataset if len(rows.y)]):
        raise SettingsError(f"no row has a class in {material.labeller.description}")
    return dataset


def by_role(dataset: list[Rows]) -> tuple[list[Rows], list[Rows]]:
    """The captures that may be fitted on, without any copy of the others' rows, and the others."""
    if not (fitting := [rows for rows in dataset if rows.capture.role == TRAIN]):
        raise SettingsError("nothing to fit on but captures with the role 'check'")
    checks = [rows for rows in dataset if rows.capture.role != TRAIN]
    if checks:
        fitting = chosen_rows(fitting, ~np.isin(keys_of(fitting), keys_of(checks)))
    if not fitting:
        raise SettingsError(
            "nothing to fit on: every row is also in a capture with the role 'check'"
        )
    return fitting, checks


def by_row(
    data: Any, subject: Subject, inputs: Inputs, labelling: Labelling, splitter: Splitter
) -> dict[str, Any]:
    if not isinstance(subject, Recipe) and len(subject) > 1:
        raise SettingsError("with --label, measure one model at a time")
    recipe = subject if isinstance(subject, Recipe) else subject[0].recipe
    material = gather(data, recipe, inputs, labelling, fitting=subject is recipe)
    model = (
        new_model(material.recipe, inputs.registry) if isinstance(subject, Recipe) else subject[0]
    )
    dataset, classes = labelled_rows(material, inputs), material.labeller.classes
    report = {"by": "row", "labels": material.labeller.description} | material.about
    if subject is recipe and model.needs_training:
        return report | held_out(material.recipe, dataset, classes, inputs, splitter)
    seen = [rows.capture.name for rows in dataset if fitted_on([model], rows.capture)]
    return report | {"split": None, "fitted_on": seen} | _measure(model, dataset, classes)


def held_out(
    recipe: Recipe, dataset: list[Rows], classes: list[str], inputs: Inputs, splitter: Splitter
) -> dict[str, Any]:
    given = len(labels_of(dataset))
    dataset, checks = by_role(dataset)
    splits, y = splitter.splits(dataset), labels_of(dataset)
    first = splits[splitter.plan.seed]
    dataset, names = first.labelled(dataset, classes)
    truth, done = labels_of(dataset), list(run_folds(recipe, dataset, names, splits, inputs))
    own = [fold for fold, _ in done if fold.seed == splitter.plan.seed]
    for fold in own:
        if unseen := [names[c] for c in np.setdiff1d(truth[fold.measured], truth[fold.fitted])]:
            log.warning(
                "%s has all the rows of %s, which its model cannot name", fold.title, listed(unseen)
            )
    if unmeasured := [classes[code] for code in np.setdiff1d(y, y[first.fold >= 0])]:
        log.warning("not measured, with too few different rows: %s", listed(unmeasured))
    warn_of_notes(done[0][1].parts)
    report = {"split": first.name, "seed": splitter.plan.seed, "folds": len(first.folds)}
    repeats = given - len(labels_of(dataset + checks))
    repeats += sum(int((~fold.fitted & ~fold.measured).sum()) for fold in own)
    report |= {"repeats_not_fitted": repeats, "classes_not_measured": unmeasured}
    report |= _over_seeds(done, truth, names)
    if first.by_class:
        report["families"] = _families(*_pooled(done, y)[:2], classes)
    if checks:
        report["check"] = on_checks(recipe, dataset, checks, names, classes, inputs)
    return report | {"times": _times(done), "parts": done[0][1].parts} | done[0][0].about


def on_checks(
    recipe: Recipe,
    dataset: list[Rows],
    checks: list[Rows],
    names: list[str],
    classes: list[str],
    inputs: Inputs,
) -> dict[str, Any]:
    """`names` are the classes of `dataset`, and `classes` those of `checks`."""
    with fitting_without("the check captures", dataset):
        chosen, _ = settled(recipe, dataset, names, inputs)
        return _measure(fit_model(chosen, dataset, names, inputs.registry), checks, classes)


def _pooled(done: list[tuple[Fold, Outcome]], y: Array) -> tuple[Array, Array, Array]:
    columns = [(y[fold.measured], one.named, one.chances) for fold, one in done]
    truth, named, chances = map(np.concatenate, zip(*columns, strict=True))
    return truth, named, chances


def _over_seeds(done: list[tuple[Fold, Outcome]], y: Array, names: list[str]) -> dict[str, Any]:
    """The headline figures are means over the seeds. The others are of all seeds' rows together."""
    figures = scored_figures(*_pooled(done, y), names)
    seeds = list(dict.fromkeys(fold.seed for fold, _ in done))
    figures |= {"seeds": len(seeds), "spread": {}}
    if len(seeds) > 1:
        runs = [
            scored_figures(*_pooled([pair for pair in done if pair[0].seed == seed], y), names)
            for seed in seeds
        ]
        for key in HEADLINES:
            if None not in (values := [run[key] for run in runs]):
                figures[key], deviation = share(sum(values), len(values)), np.std(values, ddof=1)
                figures["spread"][key] = {"std": round(float(deviation), 6), "values": values}
    return figures


def _times(done: list[tuple[Fold, Outcome]]) -> dict[str, float]:
    """Of one fold, on average."""
    seconds = np.mean([(f.search_seconds, o.fit_seconds, o.score_seconds) for f, o in done], axis=0)
    rows, used = np.sum([(len(one.named), one.score_cpu_seconds) for _, one in done], axis=0)
    names = "search_seconds", "fit_seconds", "score_seconds"
    rate = {"rows_per_cpu_second": round(rows / max(used, 1e-6))}
    return dict(zip(names, seconds.round(3).tolist(), strict=True)) | rate


def _families(y: Array, predicted: Array, classes: Sequence[str]) -> dict[str, Any]:
    rows, flagged = np.bincount(y), np.bincount(y, predicted > 0)
    return {
        classes[code]: {"rows": int(rows[code]), "recall": share(flagged[code], rows[code])}
        for code in sorted(np.unique(y[y > 0]).tolist(), key=classes.__getitem__)
    }


def _measure(model: Model, dataset: list[Rows], classes: list[str]) -> dict[str, Any]:
    """A model that knows none of the label's malicious classes is measured on benign or not."""
    X, y = joined(dataset)
    if set(model.classes[1:]) & set(classes):
        names = [*dict.fromkeys(classes + model.classes)]
        return scored_figures(y, *name_rows(model, X, names), names)
    named, chances = name_rows(model, X, model.classes)
    flagged, sides = np.minimum(named, 1), np.column_stack([chances[:, 0], 1 - chances[:, 0]])
    figures = scored_figures(np.minimum(y, 1), flagged, sides, [BENIGN, MALICIOUS])
    return figures | {"families": _families(y, flagged, classes)}
