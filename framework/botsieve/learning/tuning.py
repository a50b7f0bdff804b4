"""The job behind `tune`: searches a recipe's grids, and measures the winner on other rows."""

from dataclasses import replace
from typing import Any

import tomli_w

from botsieve.errors import SettingsError
from botsieve.inputs import Inputs
from botsieve.learning.candidates import candidates, has_choices, without_grids
from botsieve.learning.dataset import chosen_rows
from botsieve.learning.evaluation.job import FORMAT_VERSION, check_plan
from botsieve.learning.evaluation.rows import Splitter, by_role, held_out, labelled_rows, on_checks
from botsieve.learning.evaluation.subject import Plan
from botsieve.learning.material import Labelling, gather
from botsieve.learning.search import search
from botsieve.recipe import Recipe, recipe_document


def tune(
    data: Any, recipe: Recipe, inputs: Inputs, labelling: Labelling, plan: Plan
) -> tuple[str, dict[str, Any]]:
    """The winning recipe's text, and the report.

    A random or time split keeps its measured rows from the search. The other splits measure every
    row, so they are the search's own folds, and only `check` captures are left to measure on.
    """
    check_plan(plan)
    if not has_choices(recipe):
        raise SettingsError(
            f"recipe {recipe.name!r} has nothing to search; give a step or detector a grid, as in "
            "grid = { max_depth = [4, 6, 8] }"
        )
    candidates(recipe, inputs.registry, plan.seed)  # Refuse a wrong option before the long part.
    material, splitter = gather(data, recipe, inputs, labelling), Splitter(plan)
    everything, classes = labelled_rows(material, inputs), material.labeller.classes
    dataset, checks = by_role(everything)
    split = splitter.splits(dataset)[plan.seed]
    if keeps_rows := split.name in ("random", "time"):
        dataset = chosen_rows(dataset, split.sides(0)[0])
    winner, account = search(material.recipe, dataset, classes, inputs, plan.seed, split.name)
    report = {"format_version": FORMAT_VERSION, "recipe": recipe.name, "search": account}

    def measured(one: Recipe) -> dict[str, Any]:
        if keeps_rows:
            return held_out(one, everything, classes, inputs, splitter)
        return {"split": "check"} | on_checks(one, dataset, checks, classes, classes, inputs)

    if keeps_rows or checks:
        report["recipes"] = [
            {"recipe": name, "by": "row"} | measured(one)
            for name, one in (("tuned", winner), ("as written", without_grids(material.recipe)))
        ]
    # The features stay as they were written, so that the recipe suits other data too.
    tuned = replace(
        without_grids(recipe),
        steps=winner.steps,
        detectors=winner.detectors,
        name="",
        description=f"Tuned from {recipe.name}",
    )
    heading = (
        "# Chosen by botsieve tune among {count:,} candidates, with a {metric} of {best:.4f} over "
        "{folds} folds of {rows:,} rows.\n"
    ).format(
        **account,
        count=len(account["candidates"]),
        best=account["candidates"][0][account["metric"]],
    )
    return heading + tomli_w.dumps(recipe_document(tuned)), report
