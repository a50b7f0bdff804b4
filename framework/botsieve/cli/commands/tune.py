"""`botsieve tune`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from botsieve.cli.common import FILE, job, reading_options, scheduler_option
from botsieve.cli.labelling import labelling_options, output_path, take_labelling
from botsieve.cli.measuring import measuring_options, reporting
from botsieve.cli.terminal import printable


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option("--recipe", required=True, metavar="NAME|FILE", help="A recipe with grids.")
@click.option(
    "--output",
    "-o",
    type=FILE,
    help="The winning recipe. Default: the recipe's name with -tuned.toml, unless that exists.",
)
@measuring_options
@labelling_options
@reading_options
@scheduler_option
def tune(
    paths: Sequence[str],
    recipe: str,
    output: Path | None,
    split: str | None,
    seed: int,
    style: str,
    page: Path | None,
    config: Path | None,
    **given: Any,
) -> None:
    """Search a recipe's grids on training rows, and write the winner as a recipe."""
    labelling = take_labelling(given)
    from botsieve.files import replacing
    from botsieve.learning import tuning
    from botsieve.learning.evaluation.subject import Plan
    from botsieve.recipe import load_recipe

    output = output_path(output, f"{Path(recipe).stem}-tuned.toml")
    with (
        job(config, [output, page], **given) as inputs,
        reporting(inputs, style, page) as report,
        replacing(output) as file,
    ):
        chosen = load_recipe(recipe, inputs.registry)
        text, found = tuning.tune(list(paths), chosen, inputs, labelling, Plan(split, seed))
        file.write(text.encode())
        report |= found
    click.echo(printable(f"Wrote {output}."), err=True)
