"""Recipes: which feature sets, steps and detectors make a model."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from botsieve.errors import SettingsError, unknown
from botsieve.options import build, read_toml
from botsieve.registry import Registry

MAX_DETECTORS = 63
"""In all the models of a run together."""


@dataclass(frozen=True)
class FeatureChoice:
    name: str
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Step:
    sampler: str = ""
    reducer: str = ""
    options: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if bool(self.sampler) == bool(self.reducer):
            raise ValueError("a step names either a sampler or a reducer")

    @property
    def kind(self) -> str:
        return "sampler" if self.sampler else "reducer"

    @property
    def name(self) -> str:
        return self.sampler or self.reducer


@dataclass(frozen=True)
class DetectorChoice:
    name: str
    threshold: float = 0.5
    """A flow is flagged from this score up."""
    options: dict[str, Any] = field(default_factory=dict)
    occasions: int = 20
    """Flagged flows, some seconds apart, that bring a channel's weight up to their score."""
    weight: float = 1.0
    """Its scores are multiplied by this."""
    supporting: bool = False
    """It counts only on flows that another detector of the recipe flags."""

    def __post_init__(self) -> None:
        if not (0 < self.threshold <= 1 and 0 < self.weight <= 1):
            raise ValueError("threshold and weight must be above 0 and at most 1")
        if not 1 <= self.occasions <= 200:
            raise ValueError("occasions must be from 1 to 200")


@dataclass(frozen=True)
class Training:
    balance: bool = False
    """Weigh classes, families and captures equally, and damp channels with many flows."""
    routine_ports: list[int] = field(default_factory=list)
    """With labels by host: an infected host's flows to these ports count as benign."""


@dataclass(frozen=True)
class Recipe:
    features: list[FeatureChoice]
    detectors: list[DetectorChoice]
    steps: list[Step] = field(default_factory=list)
    training: Training = field(default_factory=Training)
    name: str = ""
    description: str = ""

    def __post_init__(self) -> None:
        if not self.features or not self.detectors:
            raise ValueError("a recipe needs at least one feature set and one detector")
        if all(detector.supporting for detector in self.detectors):
            raise ValueError("a supporting detector needs another to support")
        if len(self.detectors) > MAX_DETECTORS:
            raise ValueError(f"a recipe has at most {MAX_DETECTORS} detectors")
        if self.training.balance and any(step.sampler for step in self.steps):
            raise ValueError("a sampler cannot keep the weights of training.balance; choose one")


def parse_recipe(document: dict[str, Any], where: str) -> Recipe:
    """A component with no options may be given by its name alone."""
    document = dict(document)
    for key in ("features", "detectors"):
        if isinstance(choices := document.get(key), list):
            document[key] = [{"name": c} if isinstance(c, str) else c for c in choices]
    return build(Recipe, document, where)


def load_recipe(name_or_path: str | Path, registry: Registry) -> Recipe:
    path = Path(name_or_path)
    if isinstance(name_or_path, str) and name_or_path in registry.names("recipe"):
        path = registry.get("recipe", name_or_path).path
    elif not path.suffix and not path.is_file():
        raise SettingsError(unknown("recipe", str(name_or_path), registry.names("recipe")))
    return parse_recipe({"name": path.stem} | read_toml(path), str(path))
