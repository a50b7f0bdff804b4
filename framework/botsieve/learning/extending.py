"""Teaches a saved model new classes, without fitting again what it knows."""

import logging

import numpy as np

from botsieve.errors import ModelError
from botsieve.learning.account import part_account
from botsieve.learning.dataset import Rows, joined
from botsieve.learning.fit import check_classes, name_rows
from botsieve.model import Model

log = logging.getLogger(__name__)


def check_extensible(model: Model) -> None:
    for part in model.detectors:
        if hasattr(part.component, "fit") and not hasattr(part.component, "extend"):
            raise ModelError(f"{part.entry} cannot learn a class later; train a new model instead")


def extend(model: Model, dataset: list[Rows], classes: list[str]) -> None:
    """The reducers and any calibration stay as they are, and the samplers are not used."""
    X, y = joined(dataset)
    present = [classes[code] for code in np.unique(y)]
    check_classes(present, 0 in y)
    if not (new := sorted(set(present) - set(model.classes))):
        raise ModelError(f"the model already knows every class here: {', '.join(present):.300}")
    model.classes = [*model.classes, *new]
    codes = np.array([model.classes.index(name) if name in present else 0 for name in classes])
    reduced = model.reduce(X)
    for part in model.detectors:
        if hasattr(part.component, "extend"):
            with part.entry.running():
                part.component.extend(model.inputs(part, reduced)[0], codes[y])
            model.training.setdefault("parts", []).append(part_account(part, (), model.classes))
    for name in new:
        own = X[y == classes.index(name)]
        named = np.count_nonzero(
            name_rows(model, own, model.classes)[0] == model.classes.index(name)
        )
        if 2 * named < len(own):
            text = (
                "the model names only %d of the %d rows of %s; it cannot tell them from the others"
            )
            log.warning(text, named, len(own), name)
