"""Fits a recipe for each fold of some splits, and names the rows that were left out."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from botsieve.arrays import Array
from botsieve.cluster import spread
from botsieve.inputs import Inputs
from botsieve.learning.candidates import seeded
from botsieve.learning.dataset import Rows, chosen_rows, joined
from botsieve.learning.evaluation.splits import Split
from botsieve.learning.evaluation.subject import fitting_without
from botsieve.learning.fit import fit_model, name_rows
from botsieve.learning.search import settled
from botsieve.recipe import Recipe


@dataclass
class Fold:
    seed: int
    title: str
    fitted: Array
    measured: Array
    recipe: Recipe
    """With what any search chose."""
    about: dict[str, Any]
    search_seconds: float
    is_first: bool


@dataclass
class Outcome:
    named: Array
    chances: Array
    parts: list[dict[str, Any]]
    fit_seconds: float
    score_seconds: float
    score_cpu_seconds: float


def run_folds(
    recipe: Recipe,
    dataset: list[Rows],
    classes: list[str],
    splits: dict[int, Split],
    inputs: Inputs,
) -> Iterator[tuple[Fold, Outcome]]:
    """`splits` has one for each seed."""
    folds: list[Fold] = []
    for seed, split in splits.items():
        own = seeded(recipe, seed, inputs.registry)
        for number in split.folds:
            title, sides = f"fold {number + 1} of the {split.name} split", split.sides(number)
            began = time.perf_counter()
            with fitting_without(title, rest := chosen_rows(dataset, sides[0])):
                chosen, about = settled(own, rest, classes, inputs, seed)
            seconds = time.perf_counter() - began if about else 0.0
            folds.append(Fold(seed, title, *sides, chosen, about, seconds, not folds))
    return zip(folds, spread(_run, (dataset, classes), folds, inputs), strict=True)


def _run(shared: tuple[list[Rows], list[str]], fold: Fold, inputs: Inputs) -> Outcome:
    dataset, classes = shared
    X, _ = joined(chosen_rows(dataset, fold.measured))
    began = time.perf_counter()
    with fitting_without(fold.title, rest := chosen_rows(dataset, fold.fitted)):
        model = fit_model(fold.recipe, rest, classes, inputs.registry, compare=fold.is_first)
    name_rows(model, X[:1], classes)  # Loading compiled code is no part of the scoring rate.
    fitted, used = time.perf_counter(), time.process_time()
    named, chances = name_rows(model, X, classes)
    seconds = fitted - began, time.perf_counter() - fitted, time.process_time() - used
    return Outcome(named, chances, model.training["parts"], *seconds)
