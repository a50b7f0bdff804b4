"""The job behind `evaluate`."""

from typing import Any

from botsieve.errors import SettingsError, unknown
from botsieve.inputs import Inputs, is_table
from botsieve.learning.evaluation.hosts import by_host
from botsieve.learning.evaluation.rows import by_row
from botsieve.learning.evaluation.splits import SPLITS
from botsieve.learning.material import Labelling
from botsieve.modelfile import load_model
from botsieve.recipe import Recipe

FORMAT_VERSION = 1


def evaluate(
    data: Any,
    recipe: Recipe | None,
    inputs: Inputs,
    labelling: Labelling,
    split: str | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """The report, as JSON values. Without a recipe, the settings' models are measured as they are.

    `data` is a list of paths, or a table.
    """
    if split and split not in SPLITS:
        raise SettingsError(unknown("split", split, SPLITS))
    if not recipe and (split or labelling.keep or labelling.ignore):
        raise SettingsError("--split, --keep and --ignore need a --recipe; a model is not fitted")
    choices = dict.fromkeys(inputs.settings.models)
    subject = recipe or [load_model(choice, inputs.registry) for choice in choices]
    if labelling.label:
        report = by_row(data, subject, inputs, labelling, split, seed)
    elif is_table(data):
        raise SettingsError("a table needs the name of its label column")
    else:
        report = by_host(data, subject, inputs, labelling, split)
    named = {"recipe": recipe.name} if recipe else {"models": list(choices)}
    return {"format_version": FORMAT_VERSION} | named | report
