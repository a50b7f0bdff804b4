"""The job behind `train`."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from botsieve.errors import SettingsError
from botsieve.inputs import Inputs
from botsieve.learning.account import warn_of_notes
from botsieve.learning.candidates import candidates
from botsieve.learning.captures import TRAIN, Capture
from botsieve.learning.extending import check_extensible, extend
from botsieve.learning.fit import fit_model
from botsieve.learning.listing import described_captures
from botsieve.learning.material import Labelling, Material, gather
from botsieve.learning.reading import read_dataset
from botsieve.learning.saving import Fitted, saved
from botsieve.learning.search import settled
from botsieve.learning.tables import for_flows, with_fallback
from botsieve.model import Model
from botsieve.modelfile import new_model
from botsieve.recipe import Recipe
from botsieve.summary import counted
from botsieve.triage.teaching import CleanLabels, IncidentLabels

log = logging.getLogger(__name__)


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
    for capture, _ in described_captures(clean, None, inputs) if clean else ():
        if capture.role != TRAIN:
            raise SettingsError(
                f"--clean: {capture.name} has the role 'check', so it is never fitted on"
            )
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
