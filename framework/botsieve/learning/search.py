"""Cross-validates a recipe's candidates, on the rows that it is given and no others."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np

from botsieve.arrays import Array
from botsieve.cluster import spread
from botsieve.errors import BotsieveError, ModelError
from botsieve.inputs import Inputs
from botsieve.learning.candidates import candidates, has_choices, searched_options, without_grids
from botsieve.learning.dataset import (
    Rows,
    chosen_rows,
    class_ranks,
    joined,
    keys_of,
    labels_of,
    shuffled,
)
from botsieve.learning.evaluation.figures import confusion, matrix_figures
from botsieve.learning.evaluation.splits import Split, search_split, split_rows
from botsieve.learning.fit import check_classes, fit_detectors, fit_steps, name_rows
from botsieve.recipe import Recipe
from botsieve.summary import counted

log = logging.getLogger(__name__)
_SHARING_STEPS = 32
"""Candidates in one job, whose steps are fitted once."""
_LEAST_OF_A_CLASS = 50
Trial = Array | str
"""A confusion matrix, or why there is none."""


@dataclass
class _Bench:
    dataset: list[Rows]
    classes: list[str]
    split: Split


def settled(
    recipe: Recipe, dataset: list[Rows], classes: list[str], inputs: Inputs, seed: int = 0
) -> tuple[Recipe, dict[str, Any]]:
    """The recipe to fit to these rows, and under `search` the account of any that it asks for."""
    if not (recipe.search.in_training and has_choices(recipe)):
        return without_grids(recipe), {}
    winner, account = search(recipe, dataset, classes, inputs, seed)
    return winner, {"search": account}


def search(
    recipe: Recipe,
    dataset: list[Rows],
    classes: list[str],
    inputs: Inputs,
    seed: int = 0,
    split: str = "random",
) -> tuple[Recipe, dict[str, Any]]:
    """The best candidate, the earliest winning a tie, and an account of them all."""
    recipes, skipped = candidates(recipe, inputs.registry, seed)
    used, plan = np.unique(labels_of(dataset)).tolist(), recipe.search
    check_classes([classes[code] for code in used], 0 in used)
    dataset = _sample(dataset, plan.rows, seed)
    if split in ("random", "time"):
        folds = search_split(dataset, plan.folds, seed, split == "time")
    else:
        folds = split_rows(dataset, split, seed)
        dataset, classes = folds.labelled(dataset, classes)
    trials: list[list[Trial]] = [[] for _ in recipes]
    jobs = [(fold, places) for places in _sharing_steps(recipes) for fold in folds.folds]
    items = [(fold, [recipes[at] for at in places]) for fold, places in jobs]
    results = spread(_try, _Bench(dataset, classes, folds), items, inputs)
    for (_, places), own in zip(jobs, results, strict=True):
        for at, trial in zip(places, own, strict=True):
            trials[at].append(trial)
    ranked, failures = [], []
    for candidate, own in zip(recipes, trials, strict=True):
        if reasons := [matrix for matrix in own if isinstance(matrix, str)]:
            failures.append(reasons[0])
            continue
        figures = matrix_figures(np.sum(np.array(own), axis=0), classes)
        line = {key: figures[key] for key in (plan.metric, "accuracy", "false_positive_rate")}
        line |= {"options": searched_options(candidate, recipe)}
        ranked.append((candidate, line | {"as_written": candidate is recipes[0]}))
    if not ranked:
        raise ModelError(f"no candidate of the search could be fitted: {failures[0]}")
    if failures:
        log.warning("%s could not be fitted: %s", counted(len(failures), "candidate"), failures[0])
    ranked.sort(key=lambda pair: -pair[1][plan.metric])
    return ranked[0][0], {
        "metric": plan.metric,
        "split": folds.name,
        "folds": len(folds.folds),
        "rows": len(folds.fold),
        "impossible": len(skipped),
        "failed": len(failures),
        "candidates": [line for _, line in ranked],
    }


def _sample(dataset: list[Rows], most: int, seed: int) -> list[Rows]:
    """The same share of each class, but small classes stay whole."""
    y = labels_of(dataset)
    if not 0 < most < len(y):
        return dataset
    ranks, counts = class_ranks(y, shuffled(keys_of(dataset), seed, most))
    return chosen_rows(dataset, ranks < np.maximum(counts * most / len(y), _LEAST_OF_A_CLASS))


def _sharing_steps(recipes: list[Recipe]) -> list[list[int]]:
    groups: dict[str, list[int]] = {}
    for place, recipe in enumerate(recipes):
        groups.setdefault(repr(recipe.steps), []).append(place)
    size = _SHARING_STEPS if recipes[0].steps else 1
    return [own[at : at + size] for own in groups.values() for at in range(0, len(own), size)]


def _try(bench: _Bench, item: tuple[int, list[Recipe]], inputs: Inputs) -> list[Trial]:
    fold, recipes = item
    fitted, measured = (chosen_rows(bench.dataset, side) for side in bench.split.sides(fold))
    X, y = joined(measured)
    try:
        prepared = fit_steps(recipes[0], fitted, bench.classes, inputs.registry)
    except BotsieveError as error:
        return [str(error)] * len(recipes)
    trials: list[Trial] = []
    for recipe in recipes:
        try:
            named, _ = name_rows(fit_detectors(prepared, recipe, inputs.registry), X, bench.classes)
            trials.append(confusion(y, named, len(bench.classes)))
        except BotsieveError as error:
            trials.append(str(error))
    return trials
