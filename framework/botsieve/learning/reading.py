"""Reads labelled captures into rows of features."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import pyarrow as pa

from botsieve.errors import SourceError
from botsieve.featurizer import Featurizer
from botsieve.foreign import ForeignFlows
from botsieve.inputs import Inputs
from botsieve.learning.captures import Capture
from botsieve.learning.companion import CompanionLabels
from botsieve.learning.dataset import Rows
from botsieve.learning.labels import Labeller
from botsieve.parsing.tabular.names import wants_dataset
from botsieve.placement import Placer
from botsieve.reading.sensors import split_stream, with_sensor
from botsieve.recipe import Recipe
from botsieve.settings import DEFAULT_SENSOR
from botsieve.summary import counted

log = logging.getLogger(__name__)
_FLOWS_TO_FIND_NETWORKS = 20_000


def read_dataset(
    captures: Iterable[tuple[Capture, Any]], recipe: Recipe, labeller: Labeller, inputs: Inputs
) -> list[Rows]:
    dataset, summary = [], inputs.summary
    for capture, data in captures:
        left_alone = len(summary.left_alone)
        sensors = _read_capture(capture, data, recipe, labeller, inputs)
        summary.raise_failures()
        if not sensors:
            if len(summary.left_alone) > left_alone and not labeller.columns:
                log.warning("%s: left out, as no source reads its format", capture.path)
            continue
        is_empty = not any(len(rows.y) for rows in sensors)
        if is_empty and capture.companion and any(rows.unlabelled for rows in sensors):
            raise SourceError(
                f"{capture.name}: no flow is a labelled connection of {capture.companion}; is that "
                "the log of these packets?"
            )
        if (foreign := sum(rows.foreign for rows in sensors)) and is_empty:
            raise SourceError(f"{capture.name}: no flow has a local end; name its local networks")
        if capture.infected and not any(rows.y.any() for rows in sensors):
            log.warning("%s: no listed infected host makes a call", capture.name)
        summary.not_judged += foreign
        dataset += sensors
    if not dataset:
        raise SourceError("there are no flows to train on")
    if labeller.columns and (unlabelled := sum(rows.unlabelled for rows in dataset)):
        log.warning("left out %s whose label is empty or unknown", counted(unlabelled, "row"))
    return dataset


def _read_capture(
    capture: Capture, data: Any, recipe: Recipe, labeller: Labeller, inputs: Inputs
) -> list[Rows]:
    """Each sensor that a log names has its own history, as it has in scoring."""
    own = CompanionLabels(labeller, capture, inputs) if capture.companion else labeller
    wanted = Featurizer(recipe.features, (), inputs.registry).wanted(
        () if capture.label else own.columns
    )
    is_flows, networks = not wants_dataset(wanted), capture.local_nets
    batches, _ = inputs.open(data, with_sensor(wanted) if is_flows else wanted)
    if labeller.columns and is_flows and not networks and not inputs.settings.local_nets:
        networks, batches = _assume_networks(capture, batches)
    sensors: dict[str, tuple[Featurizer, list[Rows]]] = {}
    for name, flows in split_stream(batches, DEFAULT_SENSOR):
        if name not in sensors:
            local = [*inputs.settings.networks(name), *networks]
            sensors[name] = Featurizer(recipe.features, local, inputs.registry), []
        featurizer, parts = sensors[name]
        parts.append(Rows.of(capture, featurizer.transform(flows), recipe, own))
    apart = len(sensors) > 1 and labeller.columns
    return [
        Rows.together(replace(capture, name=f"{capture.name}/{name}") if apart else capture, parts)
        for name, (_, parts) in sensors.items()
    ]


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
