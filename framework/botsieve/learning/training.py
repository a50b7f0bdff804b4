"""Trains a model from paths: finds the captures and their labels, reads them, and fits."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from botsieve.errors import SettingsError, SourceError
from botsieve.featurizer import Featurizer
from botsieve.inputs import Inputs, is_table
from botsieve.learning.captures import TRAIN, Capture, find_list, read_captures
from botsieve.learning.dataset import Rows
from botsieve.learning.fit import Fitted, fit
from botsieve.learning.labels import ColumnLabels, HostLabels, Labeller
from botsieve.modelfile import new_model
from botsieve.reading.logfile import LogFile
from botsieve.reading.paths import find_files
from botsieve.recipe import Recipe
from botsieve.summary import counted

log = logging.getLogger(__name__)
Lists = tuple[Path | None, Path | None]
"""The lists of captures and of hosts, where the user named them."""


def train(
    data: Any,
    recipe: Recipe,
    inputs: Inputs,
    label: str | None = None,
    benign: Sequence[str] = (),
    lists: Lists = (None, None),
) -> Fitted:
    """`data` is a list of paths, or a table."""
    new_model(recipe, inputs.registry)  # Refuse a wrong option before the long part.
    labeller: Labeller
    captures: Iterable[tuple[Capture, Any]]
    if label:
        labeller = ColumnLabels(label, benign)
        captures = [(Capture("table", Path()), data)] if is_table(data) else _each_file(data)
    elif is_table(data):
        raise SettingsError("training on a table needs the name of its label column")
    else:
        labeller, captures = HostLabels(recipe.training.routine_ports), _listed(data, lists)
    dataset = read_dataset(captures, recipe, labeller, inputs)
    about = {"labels": labeller.description}
    return fit(recipe, dataset, labeller.classes, about, inputs.registry)


def read_dataset(
    captures: Iterable[tuple[Capture, Any]], recipe: Recipe, labeller: Labeller, inputs: Inputs
) -> list[Rows]:
    dataset, summary = [], inputs.summary
    for capture, data in captures:
        networks = inputs.settings.local_nets + capture.local_nets
        featurizer = Featurizer(recipe.features, networks, inputs.registry)
        left_alone = len(summary.left_alone)
        batches, _ = inputs.open(data, featurizer.wanted(labeller.columns))
        rows = Rows.collect(capture, map(featurizer.transform, batches), recipe, labeller)
        summary.raise_failures()
        if len(summary.left_alone) > left_alone and not labeller.columns:
            log.warning("%s: left out, as no source reads its format", capture.path)
        if rows is None:
            continue
        if rows.foreign and not len(rows.y):
            raise SourceError(f"{capture.name}: no flow has a local end; name its local networks")
        if capture.infected and not rows.y.any():
            log.warning("%s: no listed infected host makes a call", capture.name)
        summary.not_judged += rows.foreign
        dataset.append(rows)
    if not dataset:
        raise SourceError("there are no flows to train on")
    return dataset


def _each_file(paths: Sequence[str]) -> Iterator[tuple[Capture, list[LogFile]]]:
    for file in find_files(paths):
        yield Capture(Path(file.name).name, Path(file.name)), [file]


def _listed(paths: Sequence[str], lists: Lists) -> list[tuple[Capture, list[LogFile]]]:
    """The listed captures that lie in `paths`, without those that are kept for checking."""
    files = find_files(paths)
    first = Path(paths[0]) if Path(paths[0]).exists() or not files else Path(files[0].name)
    given_list = first if first.stem == "captures" and first.is_file() else None
    capture_list = lists[0] or given_list or find_list(first, "captures")
    host_list = lists[1] or (capture_list and find_list(capture_list.parent, "hosts"))
    if not capture_list or not host_list:
        raise SettingsError(
            "no labels: give --label COLUMN, or lists of captures and hosts with --captures and "
            "--hosts (found by themselves as captures.tsv and hosts.tsv beside the logs)"
        )
    captures = read_captures(capture_list, host_list)
    if given_list:
        files = find_files(capture.path for capture in captures if capture.role == TRAIN)
        for file in files:
            file.chosen = False
    unclaimed = {file.path.resolve(): file for file in files if file.path}
    chosen, kept_back = [], 0
    for capture in captures:
        root = capture.path.resolve()
        own = [unclaimed.pop(path) for path in list(unclaimed) if path.is_relative_to(root)]
        if own and capture.role == TRAIN:
            chosen.append((capture, own))
        kept_back += bool(own) and capture.role != TRAIN
    for path, file in unclaimed.items():
        if file.chosen:
            raise SettingsError(f"{file.name} is not listed in {capture_list}")
        if path not in (capture_list.resolve(), host_list.resolve()):
            log.warning("%s: left out, as it is not listed in %s", file.name, capture_list)
    if kept_back:
        note = f"{counted(kept_back, 'capture')} with the role 'check', which is never fitted on"
        if not chosen:
            raise SettingsError(f"nothing to train on but {note}")
        log.warning("left out %s", note)
    return chosen
