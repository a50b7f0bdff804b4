"""What is measured: a recipe, fitted anew for each fold, or models as they are."""

from collections.abc import Sequence

from botsieve.errors import ModelError
from botsieve.inputs import Inputs
from botsieve.learning.captures import Capture
from botsieve.learning.dataset import Rows
from botsieve.learning.fit import fit_model
from botsieve.model import Model
from botsieve.recipe import Recipe

Subject = Recipe | list[Model]


def fit_without(
    left_out: str, recipe: Recipe, dataset: list[Rows], classes: list[str], inputs: Inputs
) -> Model:
    if not dataset:
        raise ModelError(f"without {left_out}, nothing is left to fit on")
    try:
        return fit_model(recipe, dataset, classes, inputs.registry)
    except ModelError as error:
        raise ModelError(f"without {left_out}: {error}") from None


def fitted_on(models: Sequence[Model], capture: Capture) -> bool:
    """Whether a model's account of its training names the capture."""
    accounts = (one for model in models for one in model.training.get("captures", ()))
    return any(one["name"] == capture.name for one in accounts)
