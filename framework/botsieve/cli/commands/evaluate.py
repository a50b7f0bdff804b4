"""`botsieve evaluate`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from botsieve.cli.common import job, reading_options
from botsieve.cli.evaluation import report_text
from botsieve.cli.labelling import labelling_options, take_labelling


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option("--recipe", metavar="NAME|FILE", help="Fit this on part of the data, in turn.")
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="FILE",
    help="Without --recipe: measure this model as it is. Default: bundled.",
)
@click.option(
    "--split",
    type=click.Choice(["capture", "family", "time", "random"], case_sensitive=False),
    help="What to leave out of the fitting. Default: the strictest that the data allows.",
)
@click.option(
    "--seed", type=click.IntRange(0, 1 << 32), default=0, metavar="N", help="Of the random split."
)
@click.option(
    "--format",
    "style",
    type=click.Choice(["table", "json"], case_sensitive=False),
    default="table",
    show_default=True,
)
@labelling_options
@reading_options
def evaluate(
    paths: Sequence[str],
    recipe: str | None,
    models: Sequence[str],
    split: str | None,
    seed: int,
    style: str,
    config: Path | None,
    **given: Any,
) -> None:
    """Measure a recipe or a model on labelled data.

    With lists of captures and hosts, it counts the hosts found and the false alarms. With
    --label, it counts the rows whose class is named rightly.
    """
    if recipe and models:
        raise click.UsageError("give --recipe or --model, not both")
    if split and not recipe:
        raise click.UsageError("--split needs a --recipe; a model is measured on all the data")
    if split in ("time", "random") and not given["label"]:
        raise click.UsageError(f"--split {split} divides rows, and needs --label")
    labelling = take_labelling(given)
    from botsieve.learning.evaluation import job as evaluation
    from botsieve.recipe import load_recipe

    with job(config, models=list(models), **given) as inputs:
        chosen = load_recipe(recipe, inputs.registry) if recipe else None
        report = evaluation.evaluate(list(paths), chosen, inputs, labelling, split, seed)
    click.echo(inputs.summary, err=True)
    click.echo(json.dumps(report, indent=2) if style == "json" else report_text(report))
