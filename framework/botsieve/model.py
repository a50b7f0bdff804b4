"""A fitted recipe, and how it judges flows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from botsieve.arrays import Array, to_arrow
from botsieve.contracts import Evidence
from botsieve.errors import PluginError, SettingsError, unknown
from botsieve.recipe import Recipe
from botsieve.registry import Entry, Registry

BENIGN, MALICIOUS = "benign", "malicious"


@dataclass
class Part:
    """A live component."""

    entry: Entry
    component: Any


@dataclass
class Judgement:
    """What one detector made of a batch."""

    model: str
    detector: str
    scores: Array
    strengths: Array
    """Above 0 for flagged rows only."""
    evidence: Sequence[Evidence]
    families: Sequence[str] = ()
    family: Array | None = None
    """Each row's index into `families`, where the model names them."""


@dataclass
class Model:
    recipe: Recipe
    feature_names: list[str]
    steps: list[Part]
    detectors: list[Part]
    classes: list[str] = field(default_factory=lambda: [BENIGN, MALICIOUS])
    training: dict[str, Any] = field(default_factory=dict)
    """The data that it was fitted on, and what was measured."""

    @classmethod
    def unfitted(cls, recipe: Recipe, feature_names: list[str], registry: Registry) -> "Model":
        def part(kind: str, name: str, options: dict[str, Any]) -> Part:
            entry = registry.get(kind, name)
            return Part(entry, entry.create(options))

        if len(set(feature_names)) < len(feature_names):
            twice = max(feature_names, key=feature_names.count)
            raise SettingsError(f"recipe {recipe.name!r}: two feature sets both give {twice!r}")
        model = cls(
            recipe,
            feature_names,
            [part(step.kind, step.name, step.options) for step in recipe.steps],
            [part("detector", choice.name, choice.options) for choice in recipe.detectors],
        )
        for detector in model.detectors:
            model.inputs(detector, np.empty((0, len(feature_names))))
        return model

    @property
    def reducers(self) -> list[Part]:
        return [step for step in self.steps if step.entry.declared.kind == "reducer"]

    @property
    def needs_training(self) -> bool:
        return bool(self.reducers) or any(hasattr(d.component, "fit") for d in self.detectors)

    def inputs(self, detector: Part, X: Array) -> tuple[Array, list[str] | None]:
        """The columns of `X` that a detector asks for, and their names if no reducer lost them."""
        columns = getattr(detector.component, "columns", None)
        if not columns:
            return X, None if self.reducers else self.feature_names
        if self.reducers:
            raise SettingsError(f"{detector.entry} picks features by name, which a reducer loses")
        for name in columns:
            if name not in self.feature_names:
                raise SettingsError(
                    f"{detector.entry}: {unknown('feature', name, self.feature_names)}"
                )
        return X.T[[self.feature_names.index(name) for name in columns]].T, list(columns)

    def reduce(self, X: Array) -> Array:
        for reducer in self.reducers:
            with reducer.entry.running():
                X = np.asarray(reducer.component.transform(X))
        return X

    def probabilities(self, detector: Part, X: Array) -> Array:
        """One column a class, for rows that `reduce` and `inputs` have prepared."""
        with detector.entry.running():
            chances = np.asarray(detector.component.predict_proba(X), np.float32)
        if chances.ndim != 2 or len(chances) != len(X) or chances.shape[1] < 2:
            raise PluginError(
                f"{detector.entry} gave a {chances.shape} matrix for {len(X)} rows; "
                "predict_proba must give a column for each class, benign first"
            )
        return chances

    def judge(
        self, X: Array, flows: pa.RecordBatch, describe: Callable[[], Sequence[Evidence]]
    ) -> list[Judgement]:
        """`describe` gives the evidence for a detector that has none of its own."""
        X = self.reduce(X)
        judgements = []
        for choice, detector in zip(self.recipe.detectors, self.detectors, strict=True):
            seen, _ = self.inputs(detector, X)
            chances = self.probabilities(detector, seen)
            scores = chances[:, 1] if chances.shape[1] == 2 else 1 - chances[:, 0]
            scores = np.clip(scores, 0, 1)
            flagged = scores >= choice.threshold
            judgement = Judgement(self.recipe.name, choice.name, scores, scores * flagged, ())
            if hasattr(detector.component, "evidence"):
                _add_own_evidence(judgement, detector, seen, flows, np.flatnonzero(flagged))
            elif flagged.any():
                judgement.evidence = describe()
            if len(self.classes) == chances.shape[1] > 2:
                judgement.families, judgement.family = self.classes, chances[:, 1:].argmax(1) + 1
            judgements.append(judgement)
        return judgements


def _add_own_evidence(
    judgement: Judgement, detector: Part, X: Array, flows: pa.RecordBatch, rows: Array
) -> None:
    def spread(values: Array) -> Array:
        column = np.zeros(len(X), np.float32)
        column[rows] = values
        return column

    if not len(rows):
        return
    with detector.entry.running():
        judgement.evidence = [
            replace(
                seen,
                strength=spread(np.clip(seen.strength, 0, 1)),
                measurements={name: spread(values) for name, values in seen.measurements.items()},
            )
            for seen in detector.component.evidence(X[rows], flows.take(to_arrow(rows)))
        ]
    if judgement.evidence:
        strongest = np.max([seen.strength for seen in judgement.evidence], axis=0)
        judgement.strengths = np.where(strongest > 0, strongest, judgement.strengths)
