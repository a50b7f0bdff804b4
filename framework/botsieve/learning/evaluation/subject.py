"""What is measured: a recipe, fitted anew for each fold, or models as they are."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from botsieve.errors import ModelError
from botsieve.learning.captures import Capture
from botsieve.learning.dataset import Rows
from botsieve.model import Model
from botsieve.recipe import Recipe

Subject = Recipe | list[Model]


@dataclass(frozen=True)
class Plan:
    """How the user wants it measured."""

    split: str | None = None
    seed: int = 0
    seeds: int = 1
    by: str | None = None
    """`host` or `row`. By default, rows are counted where a column labels them."""


@contextmanager
def fitting_without(left_out: str, rest: list[Rows]) -> Iterator[None]:
    if not rest:
        raise ModelError(f"without {left_out}, nothing is left to fit on")
    try:
        yield
    except ModelError as error:
        raise ModelError(f"without {left_out}: {error}") from None


def fitted_on(models: Sequence[Model], capture: Capture) -> bool:
    """Whether a model's account of its training names the capture."""
    accounts = (one for model in models for one in model.training.get("captures", ()))
    return any(one["name"] == capture.name for one in accounts)
