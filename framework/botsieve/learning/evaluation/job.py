"""The job behind `evaluate`."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from botsieve.errors import SettingsError, unknown
from botsieve.inputs import Inputs, is_table
from botsieve.learning.candidates import candidates
from botsieve.learning.evaluation.hosts import by_host
from botsieve.learning.evaluation.rows import Splitter, by_row
from botsieve.learning.evaluation.splits import SPLITS
from botsieve.learning.evaluation.subject import Plan, Subject
from botsieve.learning.material import Labelling
from botsieve.modelfile import load_model
from botsieve.reading.logfile import STDIN, LogFile
from botsieve.recipe import Recipe

FORMAT_VERSION = 1
MAX_SEEDS = 100


def check_plan(plan: Plan) -> None:
    if plan.split and plan.split not in SPLITS:
        raise SettingsError(unknown("split", plan.split, SPLITS))
    if plan.by not in (None, "host", "row"):
        raise SettingsError(unknown("way to count", plan.by or "", ("host", "row")))
    if not 1 <= plan.seeds <= MAX_SEEDS or plan.seed < 0:
        raise SettingsError(f"seeds must be from 1 to {MAX_SEEDS}, and the seed not negative")


def evaluate(
    data: Any, recipes: Sequence[Recipe], inputs: Inputs, labelling: Labelling, plan: Plan
) -> dict[str, Any]:
    """The report, as JSON values. Without a recipe, the settings' models are measured as they are.

    `data` is a list of paths, or a table. With several recipes, `recipes` holds a report for each.
    """
    check_plan(plan)
    if not recipes and (plan.split or plan.seeds > 1 or labelling.keep or labelling.ignore):
        raise SettingsError(
            "--split, --seeds, --keep and --ignore need a --recipe; a model is not fitted"
        )
    if is_table(data) and not labelling.label:
        raise SettingsError("a table needs the name of its label column")
    if plan.by == "host" and labelling.label:
        raise SettingsError("--by host takes its truth from a list of hosts, not from --label")
    splitter = Splitter(plan)

    def measure(subject: Subject) -> dict[str, Any]:
        if labelling.label or plan.by == "row":
            return by_row(data, subject, inputs, labelling, splitter)
        return by_host(data, subject, inputs, labelling, plan)

    version = {"format_version": FORMAT_VERSION}
    if not recipes:
        choices = list(dict.fromkeys(inputs.settings.models))
        models = [load_model(choice, inputs.registry) for choice in choices]
        return version | {"models": choices} | measure(models)
    for recipe in recipes:  # Refuse a wrong option before the long part.
        candidates(recipe, inputs.registry, plan.seed)
    if recipes[1:] and not is_table(data) and STDIN in data:
        data = [inputs.rereadable(LogFile(STDIN)).name if one == STDIN else one for one in data]
    names, reports = [recipe.name for recipe in recipes], []
    for place, recipe in enumerate(recipes):
        name = f"{recipe.name} ({place + 1})" if names.count(recipe.name) > 1 else recipe.name
        with inputs.uncounted() if place else nullcontext():
            reports.append(version | {"recipe": name} | measure(recipe))
    return version | {"recipes": reports} if recipes[1:] else reports[0]
