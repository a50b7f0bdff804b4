"""Saves and loads models."""

import io
from pathlib import Path
from typing import IO, Any

from botsieve.archive import UnreadableError, encode, read_archive, write_archive
from botsieve.calibration import Calibration
from botsieve.errors import BotsieveError, ModelError, SettingsError, unknown
from botsieve.estimators import set_attributes
from botsieve.featurizer import Featurizer
from botsieve.model import Model, Part
from botsieve.options import parameters
from botsieve.recipe import Recipe, load_recipe, parse_recipe, recipe_document
from botsieve.registry import Registry

FORMAT, FORMAT_VERSION = "botsieve model", 1


def new_model(recipe: Recipe, registry: Registry) -> Model:
    names = Featurizer(recipe.features, (), registry).names(recipe.features)
    return Model.unfitted(recipe, names, registry)


def fitted_state(part: Part) -> Any:
    if hasattr(part.component, "get_state"):
        with part.entry.running():
            return part.component.get_state()
    state, options = {}, parameters(type(part.component))
    for name, value in vars(part.component).items():
        if name in options:
            continue
        try:
            encode(value, [])
            state[name] = value
        except TypeError as error:
            if name.endswith("_"):
                raise ModelError(
                    f"{part.entry}: {name}: {error}; give the class get_state and set_state"
                ) from None
    return state


def restore(part: Part, state: Any) -> None:
    if hasattr(part.component, "set_state"):
        part.component.set_state(state)
    else:
        set_attributes(part.component, state)


def write_model(model: Model, file: IO[bytes]) -> None:
    document = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "recipe": recipe_document(model.recipe),
        "feature_names": model.feature_names,
        "classes": model.classes,
        "training": model.training,
        "fitted": [fitted_state(part) for part in model.reducers + model.detectors],
        "calibrations": [part.calibration for part in model.detectors],
    }
    try:
        write_archive(file, document)
    except TypeError as error:
        raise ModelError(f"cannot save the model: {error}") from None


def model_bytes(model: Model) -> bytes:
    write_model(model, file := io.BytesIO())
    return file.getvalue()


def read_model(file: IO[bytes], where: str, registry: Registry) -> Model:
    try:
        document = read_archive(file, FORMAT, FORMAT_VERSION)
        model = new_model(parse_recipe(document["recipe"], "its recipe"), registry)
        if model.feature_names != document["feature_names"]:
            raise UnreadableError("its features are not those installed here; train it again")
        model.classes, model.training = list(map(str, document["classes"])), document["training"]
        for part, state in zip(model.reducers + model.detectors, document["fitted"], strict=True):
            restore(part, state)
        for part, line in zip(model.detectors, document.get("calibrations", ()), strict=False):
            part.calibration = line and Calibration.checked(*line)
    except (BotsieveError, UnreadableError) as error:
        raise ModelError(f"cannot load model {where}: {error}") from None
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ModelError(f"cannot load model {where}: it is damaged ({error!s:.200})") from None
    return model


def load_model(choice: str | Path, registry: Registry) -> Model:
    """A model file, an installed model's name, or a recipe that needs no training."""
    path, name = Path(choice), choice if isinstance(choice, str) else None
    if name in registry.names("model"):
        path = registry.get("model", str(name)).path
    elif name in registry.names("recipe") or path.suffix.lower() == ".toml":
        model = new_model(load_recipe(choice, registry), registry)
        if model.needs_training:
            raise ModelError(
                f"recipe {choice} needs training first: botsieve train --recipe {choice}"
            )
        return model
    elif name and name == path.stem and not path.exists():
        raise SettingsError(
            unknown("model", name, registry.names("model") + registry.names("recipe"))
        )
    try:
        with path.open("rb") as file:
            return read_model(file, str(path), registry)
    except OSError as error:
        raise ModelError(f"cannot load model {path}: {error.strerror}") from None
