"""A fitted recipe, and how it judges flows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pyarrow as pa

from botsieve.arrays import Array, to_arrow
from botsieve.calibration import Calibration
from botsieve.contracts import Evidence
from botsieve.errors import PluginError, SettingsError, unknown
from botsieve.recipe import DetectorChoice, Recipe
from botsieve.registry import Entry, Registry

BENIGN, MALICIOUS = "benign", "malicious"


@dataclass
class Part:
    """A live component."""

    entry: Entry
    component: Any
    calibration: Calibration | None = None


@dataclass
class Judgement:
    """What one detector made of a batch."""

    model: str
    detector: str
    scores: Array
    strengths: Array
    """Above 0 for flagged rows only."""
    evidence: Sequence[Evidence]
    occasions: int
    supporting: bool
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
    def unfitted(cls, recipe: Recipe, feature_names: list[str], registry: Registry) -> Model:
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

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.feature_names)}

    @property
    def reducers(self) -> list[Part]:
        return [step for step in self.steps if step.entry.declared.kind == "reducer"]

    @property
    def needs_training(self) -> bool:
        return bool(self.reducers) or any(hasattr(d.component, "fit") for d in self.detectors)

    def inputs(self, detector: Part, X: Array) -> tuple[Array, list[str] | None]:
        """The columns of `X` that a detector asks for, and their names if it chose them."""
        columns = getattr(detector.component, "columns", None)
        if not columns:
            return X, None
        if self.reducers:
            raise SettingsError(f"{detector.entry} picks features by name, which a reducer loses")
        for name in columns:
            if name not in self.feature_names:
                raise SettingsError(
                    f"{detector.entry}: {unknown('feature', name, self.feature_names)}"
                )
        return X.T[[self._places[name] for name in columns]].T, list(columns)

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
        return detector.calibration.apply(chances) if detector.calibration else chances

    def judge(
        self, X: Array, flows: pa.RecordBatch, describe: Callable[[], Sequence[Evidence]]
    ) -> list[Judgement]:
        """`describe` gives the evidence for a detector that has none of its own."""
        X = self.reduce(X)
        judgements: list[Judgement] = []
        led: Array | None = None
        parts = zip(self.recipe.detectors, self.detectors, strict=True)
        for choice, detector in sorted(parts, key=lambda part: part[0].supporting):
            if choice.supporting and led is None:
                led = np.any([one.strengths > 0 for one in judgements], axis=0)
            if hasattr(detector.component, "observe"):
                judgement = self._observed(choice, detector, X)
            else:
                judgement = self._predicted(choice, detector, X, flows, describe, led)
            if choice.weight < 1:
                judgement.scores = judgement.scores * choice.weight
                judgement.strengths = judgement.strengths * choice.weight
            if led is not None:
                judgement.scores = judgement.scores * led
                judgement.strengths *= led
            judgements.append(judgement)
        return judgements

    def _judgement(self, choice: DetectorChoice, scores: Array) -> Judgement:
        scores = np.clip(scores, 0, 1)
        strengths = scores * (scores >= choice.threshold)
        name, pace = self.recipe.name, (choice.occasions, choice.supporting)
        return Judgement(name, choice.name, scores, strengths, (), *pace)

    def _observed(self, choice: DetectorChoice, detector: Part, X: Array) -> Judgement:
        features = {name: X[:, self._places[name]] for name in detector.component.columns}
        with detector.entry.running():
            evidence = detector.component.observe(features)
            judgement = self._judgement(choice, reduce(np.fmax, [e.strength for e in evidence]))
        if judgement.scores.shape != (len(X),):
            raise PluginError(f"{detector.entry} must give a strength for each of {len(X)} rows")
        judgement.evidence = evidence
        return judgement

    def _predicted(
        self,
        choice: DetectorChoice,
        detector: Part,
        X: Array,
        flows: pa.RecordBatch,
        describe: Callable[[], Sequence[Evidence]],
        led: Array | None,
    ) -> Judgement:
        """With `led`, only those rows are worth the detector's time."""
        seen, _ = self.inputs(detector, X)
        if led is None:
            chances = self.probabilities(detector, seen)
        else:
            rows = np.flatnonzero(led) if led.any() else np.zeros(1, int)  # Some refuse no rows.
            some = self.probabilities(detector, seen.T.take(rows, axis=1).T)
            chances = np.zeros((some.shape[1], len(X)), np.float32).T
            chances[:, 0], chances[rows] = 1, some
        two = chances.shape[1] == 2
        judgement = self._judgement(choice, chances[:, 1] if two else 1 - chances[:, 0])
        if hasattr(detector.component, "evidence"):
            _add_own_evidence(judgement, detector, seen, flows)
        elif not choice.supporting and judgement.strengths.any():
            judgement.evidence = describe()
        if len(self.classes) == chances.shape[1] > 2:
            judgement.families, judgement.family = self.classes, chances[:, 1:].argmax(1) + 1
        return judgement


def _add_own_evidence(
    judgement: Judgement, detector: Part, X: Array, flows: pa.RecordBatch
) -> None:
    rows = np.flatnonzero(judgement.strengths > 0)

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
                history=seen.history and (spread(seen.history[0]), spread(seen.history[1])),
            )
            for seen in detector.component.evidence(X[rows], flows.take(to_arrow(rows)))
        ]
    if judgement.evidence:
        strongest = np.max([seen.strength for seen in judgement.evidence], axis=0)
        judgement.strengths = np.where(strongest > 0, strongest, judgement.strengths)
