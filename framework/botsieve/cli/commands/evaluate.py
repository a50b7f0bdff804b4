"""`botsieve evaluate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from botsieve.cli.common import job, reading_options, scheduler_option
from botsieve.cli.labelling import labelling_options, take_labelling
from botsieve.cli.measuring import measuring_options, reporting


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option(
    "--recipe",
    "recipes",
    multiple=True,
    metavar="NAME|FILE",
    help="Fit this on part of the data, in turn. Several are compared side by side.",
)
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="FILE",
    help="Without --recipe: measure this model as it is. Default: bundled.",
)
@click.option(
    "--by",
    type=click.Choice(["host", "row"], case_sensitive=False),
    help="What to count. Default: rows with --label, and otherwise hosts.",
)
@click.option(
    "--seeds",
    type=click.IntRange(1, 100),
    default=1,
    metavar="N",
    help="Repeat with this many seeds, and give the mean and the spread.",
)
@measuring_options
@labelling_options
@reading_options
@scheduler_option
def evaluate(
    paths: Sequence[str],
    recipes: Sequence[str],
    models: Sequence[str],
    by: str | None,
    seeds: int,
    split: str | None,
    seed: int,
    style: str,
    page: Path | None,
    config: Path | None,
    **given: Any,
) -> None:
    """Measure recipes or a model on labelled data.

    With lists of captures and hosts, it counts the hosts found and the false alarms. With
    --label, it counts the rows whose class is named rightly.
    """
    if recipes and models:
        raise click.UsageError("give --recipe or --model, not both")
    if split and not recipes:
        raise click.UsageError("--split needs a --recipe; a model is measured on all the data")
    if split in ("time", "random") and not (given["label"] or by == "row"):
        raise click.UsageError(f"--split {split} divides rows, and needs --label or --by row")
    labelling = take_labelling(given)
    from botsieve.learning.evaluation import job as evaluation
    from botsieve.learning.evaluation.subject import Plan
    from botsieve.recipe import load_recipe

    with (
        job(config, [page], models=list(models), **given) as inputs,
        reporting(inputs, style, page) as report,
    ):
        chosen = [load_recipe(recipe, inputs.registry) for recipe in dict.fromkeys(recipes)]
        plan = Plan(split, seed, seeds, by)
        report |= evaluation.evaluate(list(paths), chosen, inputs, labelling, plan)
