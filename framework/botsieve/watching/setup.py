"""All that the settings lead to. A reload makes a whole new one, or keeps the old."""

import io
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from botsieve.model import Model
from botsieve.modelfile import load_model, model_bytes, read_model
from botsieve.options import build
from botsieve.pipeline import Pipeline
from botsieve.reading.sources import Sources
from botsieve.registry import Registry
from botsieve.settings import Settings

_OUTSIDE_PIPELINE = (
    "allow campaigns emit models scheduler sensors sinks sources threads transports watch".split()
)


@dataclass(frozen=True)
class Setup:
    settings: Settings
    registry: Registry
    sources: Sources
    models: Sequence[Model]
    files: Sequence[bytes]
    """Each model as a model file."""

    @classmethod
    def load(cls, settings: Settings, registry: Registry) -> Setup:
        models = [load_model(choice, registry) for choice in dict.fromkeys(settings.models)]
        files = list(map(model_bytes, models))
        return cls(settings, registry, Sources(registry, settings.sources), models, files)

    def pipeline(self, sensor: str) -> Pipeline:
        return Pipeline(sensor, self.models, self.settings, self.registry)

    def only(self, kept: Sequence[int]) -> Setup:
        models, files = [self.models[n] for n in kept], [self.files[n] for n in kept]
        return replace(self, models=models, files=files)

    def _rules(self, sensor: str) -> dict[str, Any]:
        """The settings that a pipeline may depend on, which a new setting is taken to be."""
        rules = {k: v for k, v in asdict(self.settings).items() if k not in _OUTSIDE_PIPELINE}
        return rules | {"local_nets": self.settings.networks(sensor)}

    def judges_as(self, other: Setup, sensor: str) -> bool:
        """Whether both make the same events of the same flows."""
        return self.files == other.files and self._rules(sensor) == other._rules(sensor)

    def get_state(self, sensor: str) -> dict[str, Any]:
        models = [np.frombuffer(file, np.uint8) for file in self.files]
        return {"models": models, "rules": self._rules(sensor)}

    def as_it_was(self, state: dict[str, Any]) -> Setup:
        """This setup, with the models and rules of `get_state`."""
        files, models = [array.tobytes() for array in state["models"]], self.models
        if files != self.files:
            models = [
                read_model(io.BytesIO(file), "of the last run", self.registry) for file in files
            ]
        settings = build(Settings, state["rules"], "the settings of the last run")
        settings = replace(settings, emit=self.settings.emit)
        return replace(self, settings=settings, models=models, files=files)
