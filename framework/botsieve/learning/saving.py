"""Writes a fitted model's file, and proves that the saved model is the fitted one."""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np

from botsieve.errors import ModelError
from botsieve.learning.dataset import Rows, joined
from botsieve.learning.fit import predictions
from botsieve.model import Model
from botsieve.modelfile import model_bytes, read_model
from botsieve.registry import Registry


@dataclass
class Fitted:
    model: Model
    file: bytes


def saved(
    model: Model, dataset: list[Rows], classes: list[str], about: dict[str, Any], registry: Registry
) -> Fitted:
    X, y = joined(dataset)
    chances = predictions(model, X)
    parts = zip(chances, model.recipe.detectors, strict=True)
    flagged = np.any([1 - p[:, 0] >= d.threshold for p, d in parts if not d.supporting], axis=0)
    captures = [*model.training.get("captures", ()), *(rows.describe(classes) for rows in dataset)]
    model.training |= about | {
        "captures": captures,
        "figures": {
            "measured_on": "the training flows themselves, which says nothing of other networks",
            "benign_flows": int((y == 0).sum()),
            "benign_flows_flagged": int(flagged[y == 0].sum()),
            "malicious_flows": int((y > 0).sum()),
            "malicious_flows_flagged": int(flagged[y > 0].sum()),
        },
    }
    file = model_bytes(model)
    reloaded = read_model(io.BytesIO(file), "that was just trained", registry)
    for detector, before, after in zip(
        model.detectors, chances, predictions(reloaded, X), strict=True
    ):
        if not np.allclose(before, after, rtol=0, atol=1e-6, equal_nan=True):
            raise ModelError(
                f"{detector.entry} predicts differently once saved and loaded; "
                "give it, or the reducer before it, get_state and set_state"
            )
    return Fitted(reloaded, file)
