"""Evaluation by host: which infected hosts get an alert, and which clean ones."""

import io
from collections.abc import Sequence
from statistics import median
from typing import Any

from botsieve.cluster import spread
from botsieve.errors import SettingsError
from botsieve.inputs import Inputs
from botsieve.learning.captures import TRAIN
from botsieve.learning.dataset import Rows
from botsieve.learning.evaluation.alerts import judge_capture
from botsieve.learning.evaluation.figures import share
from botsieve.learning.evaluation.splits import capture_groups
from botsieve.learning.evaluation.subject import Plan, Subject, fitted_on, fitting_without
from botsieve.learning.fit import fit_model
from botsieve.learning.listing import listed_captures
from botsieve.learning.material import Labelling, Material, gather
from botsieve.learning.reading import read_dataset
from botsieve.learning.search import settled
from botsieve.modelfile import model_bytes, new_model, read_model
from botsieve.recipe import Recipe

Outcome = dict[str, Any]


def by_host(
    paths: Sequence[str], subject: Subject, inputs: Inputs, labelling: Labelling, plan: Plan
) -> dict[str, Any]:
    if (split := plan.split) not in (None, "family", "capture"):
        raise SettingsError(f"--split {split} divides rows, and needs --label or --by row")
    if plan.seeds > 1:
        raise SettingsError("--seeds needs --label or --by row")
    if isinstance(subject, Recipe):
        material = gather(paths, subject, inputs, labelling)
        model = new_model(material.recipe, inputs.registry)
        if model.needs_training:
            return _report(*_held_out(material, inputs, split))
        captures, subject = material.captures, [model]
    else:
        captures = listed_captures(paths, labelling.lists, inputs)
    outcomes = [
        judge_capture(capture, files, subject, inputs) | {"fitted_on": fitted_on(subject, capture)}
        for capture, files in captures
    ]
    return _report(None, outcomes)


def _held_out(material: Material, inputs: Inputs, split: str | None) -> tuple[str, list[Outcome]]:
    """Each capture's features are read once for all the fitting, and it is scored once."""
    recipe, classes, pairs = material.recipe, material.labeller.classes, material.captures
    training = [pair for pair in pairs if pair[0].role == TRAIN]
    captures = [capture for capture, _ in training]
    if not captures:
        raise SettingsError("nothing to fit on but captures with the role 'check'; give --model")
    if not split:
        families = {capture.family or capture.name for capture in captures if capture.infected}
        split = "family" if len(families) > 1 else "capture"
    groups = dict(zip((c.name for c in captures), capture_groups(captures, split), strict=True))
    with inputs.uncounted():
        dataset = read_dataset(training, recipe, material.labeller, inputs)
    folds, outcomes = [], {}
    for group in dict.fromkeys(groups.get(capture.name) for capture, _ in pairs):
        with fitting_without(repr(group or "check"), others := _others(dataset, groups, group)):
            folds.append((group, settled(recipe, others, classes, inputs)[0]))
    fitted = spread(_fit, (dataset, groups, classes), folds, inputs)
    for (group, _), file in zip(folds, fitted, strict=True):
        model = read_model(io.BytesIO(file), "that was just trained", inputs.registry)
        for capture, files in pairs:
            if groups.get(capture.name) == group:
                outcome = judge_capture(capture, files, [model], inputs)
                outcomes[capture.name] = outcome | {"fitted_on": False, "left_out_with": group}
    return split, [outcomes[capture.name] for capture, _ in pairs]


def _others(dataset: list[Rows], groups: dict[str, str], group: str | None) -> list[Rows]:
    return [rows for rows in dataset if groups[rows.capture.name] != group]


def _fit(
    shared: tuple[list[Rows], dict[str, str], list[str]],
    fold: tuple[str | None, Recipe],
    inputs: Inputs,
) -> bytes:
    (dataset, groups, classes), (group, recipe) = shared, fold
    with fitting_without(repr(group or "check"), others := _others(dataset, groups, group)):
        return model_bytes(fit_model(recipe, others, classes, inputs.registry))


def _report(split: str | None, outcomes: list[Outcome]) -> dict[str, Any]:
    roles = sorted({outcome["role"] for outcome in outcomes}, key=TRAIN.__ne__)
    return {
        "by": "host",
        "split": split,
        "roles": {r: _totals([one for one in outcomes if one["role"] == r]) for r in roles},
        "captures": outcomes,
    }


def _totals(outcomes: list[Outcome]) -> dict[str, Any]:
    infected = [host for outcome in outcomes for host in outcome["infected"]]
    false = [host for outcome in outcomes for host in outcome["false_alarms"]]
    delays = [host["seconds_to_alert"] for host in infected if host["found"]]
    clean, days = (sum(one[key] for one in outcomes) for key in ("clean_hosts", "clean_host_days"))
    return {
        "captures": len(outcomes),
        "captures_fitted_on": sum(outcome["fitted_on"] for outcome in outcomes),
        "infected_hosts": len(infected),
        "found": len(delays),
        "clean_hosts": clean,
        "clean_host_days": round(days, 6),
        "false_alarms": len(false),
        "false_alarms_unlisted": sum(not host["listed"] for host in false),
        "false_alarms_per_host": share(len(false), clean),
        "false_alarms_per_host_day": share(len(false), days),
        "median_seconds_to_alert": median(delays) if delays else None,
        "max_seconds_to_alert": max(delays, default=None),
    }
