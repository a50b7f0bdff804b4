"""The contract of components that work together."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from botsieve.arrays import Array
from botsieve.inputs import Inputs
from botsieve.learning.captures import Capture
from botsieve.learning.dataset import Rows
from botsieve.learning.evaluation.rows import Splitter, held_out
from botsieve.learning.evaluation.subject import Plan
from botsieve.learning.fit import fit_model, name_rows
from botsieve.learning.saving import saved
from botsieve.learning.tables import COLUMNS
from botsieve.model import BENIGN
from botsieve.recipe import parse_recipe
from botsieve.registry import Registry
from botsieve.settings import Settings
from botsieve.testing.checks import expect
from botsieve.testing.rows import sample_rows

_CLASSES = [BENIGN, "first", "second"]


def check_recipe(steps: Sequence[Any], detector: Any, registry: Registry | None = None) -> None:
    """These steps and this detector, each as a recipe writes it, fit, save, load and name easy
    classes. With labels that say nothing, they do as chance does on new rows.
    """
    registry, (X, y) = registry or Registry(), sample_rows()
    features = [{"name": COLUMNS, "options": {"numbers": list(map(str, range(X.shape[1])))}}]
    document = {"features": features, "steps": list(steps), "detectors": [detector]}
    recipe = parse_recipe(document, "the recipe")
    subject = " + ".join([*(step.name for step in recipe.steps), recipe.detectors[0].name])
    dataset = _dataset(X, y)
    fitted = saved(fit_model(recipe, dataset, _CLASSES, registry), dataset, _CLASSES, {}, registry)
    X, y = sample_rows((100, 100, 100), seed=1)
    named, _ = name_rows(fitted.model, X, _CLASSES)
    expect(np.mean(named == y) > 0.8, subject, "name classes that are easy to tell apart")
    # Each row is there twice, so a copy or a neighbour made of it on the wrong side would show.
    dataset = _dataset(np.tile(X, (2, 1)), np.tile(np.random.default_rng(0).permutation(y), 2))
    with Inputs(Settings(threads=1), registry) as inputs:
        report = held_out(recipe, dataset, _CLASSES, inputs, Splitter(Plan("random")))
    expect(report["macro_recall"] < 0.5, subject, "do as chance does on shuffled labels")


def _dataset(X: Array, y: Array) -> list[Rows]:
    places = np.arange(len(y))
    return [Rows(Capture("sample", Path()), X, y, places, places >= 0, places)]
