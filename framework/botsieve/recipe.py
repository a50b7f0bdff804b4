"""Recipes: which feature sets, steps and detectors make a model."""

from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any, Literal

from botsieve.errors import SettingsError, unknown
from botsieve.options import build, read_toml
from botsieve.registry import Registry

MAX_DETECTORS = 63
"""In all the models of a run together."""
MAX_SEQUENCE = 32
Grid = list[dict[str, list[Any]]]
"""Values to try for some options. Each table stands for all the combinations of its values."""


@dataclass(frozen=True)
class FeatureChoice:
    name: str
    options: dict[str, Any] = field(default_factory=dict)
    sequence: int = 1
    """A row holds this many of its host's last flows, side by side."""

    def __post_init__(self) -> None:
        if not 1 <= self.sequence <= MAX_SEQUENCE:
            raise ValueError(f"sequence must be from 1 to {MAX_SEQUENCE}")


@dataclass(frozen=True)
class Step:
    sampler: str = ""
    reducer: str = ""
    options: dict[str, Any] = field(default_factory=dict)
    grid: Grid = field(default_factory=list)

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
    grid: Grid = field(default_factory=list)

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
    families: bool = False
    """With labels by host: an infected host's calls have its capture's family as their class."""
    calibrate: bool | None = None
    """Keep real rows back to calibrate the scores on. By default, if a step is a sampler."""
    drop: list[Literal["duplicates", "incomplete", "unshared"]] = field(default_factory=list)
    """Rows not to fit on: a capture's repeated ones, those with an unknown value, and those of a
    malicious class that some capture lacks.
    """


@dataclass(frozen=True)
class Search:
    """How the grids of the steps and detectors are searched."""

    folds: int = 3
    metric: Literal["macro_f1", "macro_recall", "accuracy"] = "macro_f1"
    rows: int = 0
    """Search on a sample of about this many rows. 0 means all."""
    candidates: int = 0
    """Try a sample of this many combinations, of each alternative detector. 0 means all."""
    one_detector: bool = False
    """The detectors are alternatives, of which the best is kept."""
    in_training: bool = False
    """`train` and `evaluate` search too, and not only `tune`."""

    def __post_init__(self) -> None:
        if not 2 <= self.folds <= 100 or min(self.rows, self.candidates) < 0:
            raise ValueError("folds must be from 2 to 100, and rows and candidates not negative")


@dataclass(frozen=True)
class Recipe:
    features: list[FeatureChoice]
    detectors: list[DetectorChoice]
    steps: list[Step] = field(default_factory=list)
    training: Training = field(default_factory=Training)
    name: str = ""
    description: str = ""
    fallback_features: list[FeatureChoice] = field(default_factory=list)
    """Used instead where the training data cannot give `features`."""
    search: Search = field(default_factory=Search)

    def __post_init__(self) -> None:
        if not self.features or not self.detectors:
            raise ValueError("a recipe needs at least one feature set and one detector")
        if all(detector.supporting for detector in self.detectors):
            raise ValueError("a supporting detector needs another to support")
        if len(self.detectors) > MAX_DETECTORS:
            raise ValueError(f"a recipe has at most {MAX_DETECTORS} detectors")
        if self.training.balance and any(step.sampler for step in self.steps):
            raise ValueError("a sampler cannot keep the weights of training.balance; choose one")

    @property
    def calibrates(self) -> bool:
        asked = self.training.calibrate
        return any(step.sampler for step in self.steps) if asked is None else asked


def parse_recipe(document: dict[str, Any], where: str) -> Recipe:
    """A component with no options may be given by its name alone."""
    document = dict(document)
    for key in ("features", "fallback_features", "steps", "detectors"):
        if isinstance(choices := document.get(key), list):
            document[key] = [_spelled_out(choice, key) for choice in choices]
    return build(Recipe, document, where)


def _spelled_out(choice: Any, key: str) -> Any:
    if isinstance(choice, dict) and isinstance(choice.get("grid"), dict):
        return choice | {"grid": [choice["grid"]]}
    return {"name": choice} if isinstance(choice, str) and key != "steps" else choice


def recipe_document(value: Any) -> Any:
    """The reverse of `parse_recipe`, without the keys that have their default values."""
    if isinstance(value, list):
        return [recipe_document(item) for item in value]
    if not is_dataclass(value):
        return value
    return {
        one.name: recipe_document(given)
        for one in fields(value)
        if (given := getattr(value, one.name))
        != (one.default_factory() if callable(one.default_factory) else one.default)
    }


def load_recipe(name_or_path: str | Path, registry: Registry) -> Recipe:
    path = Path(name_or_path)
    if isinstance(name_or_path, str) and name_or_path in registry.names("recipe"):
        path = registry.get("recipe", name_or_path).path
    elif not path.suffix and not path.is_file():
        raise SettingsError(unknown("recipe", str(name_or_path), registry.names("recipe")))
    return parse_recipe({"name": path.stem} | read_toml(path), str(path))
