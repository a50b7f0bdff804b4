"""Trains a model: reads the labelled captures, and fits."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from botsieve.errors import SettingsError, SourceError
from botsieve.featurizer import Featurizer
from botsieve.foreign import ForeignFlows
from botsieve.inputs import Inputs
from botsieve.learning.account import warn_of_notes
from botsieve.learning.candidates import candidates
from botsieve.learning.captures import TRAIN, Capture
from botsieve.learning.companion import CompanionLabels
from botsieve.learning.dataset import Rows
from botsieve.learning.extending import check_extensible, extend
from botsieve.learning.fit import fit_model
from botsieve.learning.labels import Labeller
from botsieve.learning.material import Labelling, Material, gather
from botsieve.learning.saving import Fitted, saved
from botsieve.learning.search import settled
from botsieve.learning.tables import for_flows, with_fallback
from botsieve.model import Model
from botsieve.modelfile import new_model
from botsieve.parsing.tabular.names import wants_dataset
from botsieve.placement import Placer
from botsieve.reading.sensors import split_stream, with_sensor
from botsieve.recipe import Recipe
from botsieve.settings import DEFAULT_SENSOR
from botsieve.summary import counted
from botsieve.triage.teaching import CleanLabels, IncidentLabels

log = logging.getLogger(__name__)
_FLOWS_TO_FIND_NETWORKS = 20_000


def train(
    data: Any,
    subject: Recipe | Model,
    inputs: Inputs,
    labelling: Labelling,
    labels: Path | None = None,
    clean: Sequence[str] = (),
) -> Fitted:
    """Fit a recipe, or add classes to a model. `data` is a list of paths, or a table.

    `labels` is what `botsieve label` recorded, and `clean` names logs to add as benign.
    """
    recipe = subject if isinstance(subject, Recipe) else subject.recipe
    if isinstance(subject, Model):
        check_extensible(subject)
    if not labels:
        material = gather(data, recipe, inputs, labelling, fitting=subject is recipe)
    elif any(v for v in vars(labelling).values() if v != (None, None)):
        raise SettingsError("--labels takes the place of --label, --captures and --hosts")
    else:
        by_sensor = _sensors("labelled incidents", data, inputs)
        recipe = with_fallback(recipe, [own for _, own in by_sensor], inputs)
        material = Material(for_flows(recipe), IncidentLabels(labels), by_sensor)
    recipe, labeller = material.recipe, material.labeller
    new_model(recipe, inputs.registry)  # Refuse a wrong option before the long part.
    candidates(recipe, inputs.registry, 0)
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
    if isinstance(subject, Model):
        extend(model := subject, dataset, labeller.classes)
    else:
        recipe, searched = settled(recipe, dataset, labeller.classes, inputs)
        model = fit_model(recipe, dataset, labeller.classes, inputs.registry)
        about |= searched
    warn_of_notes(model.training["parts"])
    return saved(model, dataset, labeller.classes, about, inputs.registry)


def _sensors(name: str, data: Any, inputs: Inputs) -> list[tuple[Capture, Any]]:
    """A capture for each sensor, so that history carries over from file to file."""
    sensors = inputs.split_sensors({name: data})
    return [(Capture(name, Path()), own) for name, own in sensors.items()]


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
