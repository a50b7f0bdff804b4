"""Trains a model: reads the labelled captures, and fits."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from botsieve.errors import SettingsError, SourceError
from botsieve.featurizer import Featurizer
from botsieve.foreign import ForeignFlows
from botsieve.inputs import Inputs
from botsieve.learning.captures import TRAIN, Capture
from botsieve.learning.dataset import Rows
from botsieve.learning.fit import Fitted, fit
from botsieve.learning.labels import Labeller
from botsieve.learning.listing import Lists
from botsieve.learning.material import Labelling, Material, gather
from botsieve.learning.tables import for_flows
from botsieve.modelfile import new_model
from botsieve.parsing.tabular.names import wants_dataset
from botsieve.placement import Placer
from botsieve.recipe import Recipe
from botsieve.summary import counted
from botsieve.triage.teaching import CleanLabels, IncidentLabels

log = logging.getLogger(__name__)
_FLOWS_TO_FIND_NETWORKS = 20_000


def train(
    data: Any,
    recipe: Recipe,
    inputs: Inputs,
    label: str | None = None,
    benign: Sequence[str] = (),
    lists: Lists = (None, None),
    keep: Sequence[str] = (),
    ignore: Sequence[str] = (),
    labels: Path | None = None,
    clean: Sequence[str] = (),
) -> Fitted:
    """`data` is a list of paths, or a table. `labels` is what `botsieve label` recorded, and
    `clean` names logs to add as benign.
    """
    if not labels:
        material = gather(data, recipe, inputs, Labelling(label, benign, lists, keep, ignore))
    elif label or benign or any(lists) or keep or ignore:
        raise SettingsError("--labels takes the place of --label, --captures and --hosts")
    else:
        by_sensor = _sensors("labelled incidents", data, inputs)
        material = Material(for_flows(recipe), IncidentLabels(labels), by_sensor)
    recipe, labeller = material.recipe, material.labeller
    new_model(recipe, inputs.registry)  # Refuse a wrong option before the long part.
    captures = [pair for pair in material.captures if pair[0].role == TRAIN]
    if kept_back := len(material.captures) - len(captures):
        note = f"{counted(kept_back, 'capture')} with the role 'check', which is never fitted on"
        if not captures:
            raise SettingsError(f"nothing to train on but {note}")
        log.warning("left out %s", note)
    dataset = read_dataset(captures, recipe, labeller, inputs)
    if isinstance(labeller, IncidentLabels):
        labeller.warn_of_unused()
    if clean:
        dataset += read_dataset(
            _sensors("clean logs", clean, inputs), recipe, CleanLabels(), inputs
        )
    about = {"labels": labeller.description} | material.about
    return fit(recipe, dataset, labeller.classes, about, inputs.registry)


def _sensors(name: str, data: Any, inputs: Inputs) -> list[tuple[Capture, Any]]:
    """A capture for each sensor, so that history carries over from file to file."""
    sensors = inputs.split_sensors({name: data})
    return [(Capture(name, Path()), own) for name, own in sensors.items()]


def read_dataset(
    captures: Iterable[tuple[Capture, Any]], recipe: Recipe, labeller: Labeller, inputs: Inputs
) -> list[Rows]:
    dataset, summary = [], inputs.summary
    for capture, data in captures:
        networks = inputs.settings.local_nets + capture.local_nets
        featurizer = Featurizer(recipe.features, networks, inputs.registry)
        wanted = featurizer.wanted(() if capture.label else labeller.columns)
        left_alone = len(summary.left_alone)
        batches, _ = inputs.open(data, wanted)
        if labeller.columns and not networks and not wants_dataset(wanted):
            networks, batches = _assume_networks(capture, batches)
            featurizer = Featurizer(recipe.features, networks, inputs.registry)
        rows = Rows.collect(capture, map(featurizer.transform, batches), recipe, labeller)
        summary.raise_failures()
        if len(summary.left_alone) > left_alone and not labeller.columns and rows is None:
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
    if labeller.columns and (unlabelled := sum(rows.unlabelled for rows in dataset)):
        log.warning("left out %s whose label is empty or unknown", counted(unlabelled, "row"))
    return dataset


def _assume_networks(
    capture: Capture, batches: Iterator[pa.RecordBatch]
) -> tuple[list[str], Iterator[pa.RecordBatch]]:
    """A published capture from public addresses does not say which of them are its own."""
    placer, foreign = Placer(), ForeignFlows()
    first, flows = [], 0
    for batch in batches:
        first.append(batch)
        sample = batch.slice(0, _FLOWS_TO_FIND_NETWORKS - flows)
        foreign.add(sample.append_column("direction", placer.directions(sample)))
        if (flows := flows + len(sample)) == _FLOWS_TO_FIND_NETWORKS:
            break
    networks = foreign.suggest() if 2 * foreign.count > flows else []
    if networks:
        log.warning(
            "%s: most flows have no private address, so %s was taken as local; --local-net "
            "names the networks",
            capture.name,
            " ".join(networks),
        )
    return networks, chain(first, batches)
