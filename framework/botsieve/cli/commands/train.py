"""`botsieve train`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from botsieve.cli.common import FILE, job, reading_options
from botsieve.cli.labelling import labelling_options, take_labelling
from botsieve.cli.terminal import printable


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option("--recipe", required=True, metavar="NAME|FILE", help="What to fit.")
@click.option(
    "--output",
    "-o",
    type=FILE,
    help="The model file. Default: the recipe's name with .model, unless that exists.",
)
@labelling_options
@click.option(
    "--labels",
    type=FILE,
    help="Learn from the incidents that `botsieve label` recorded; each PATH is a log that they "
    "came from.",
)
@click.option(
    "--clean",
    multiple=True,
    metavar="PATH",
    help="Your own logs with no infection in them, added as benign. Repeatable.",
)
@reading_options
def train(
    paths: Sequence[str],
    recipe: str,
    output: Path | None,
    labels: Path | None,
    clean: Sequence[str],
    config: Path | None,
    **given: Any,
) -> None:
    """Fit a recipe to labelled logs or a dataset's table, and write the model."""
    if labels and any(given[name] for name in ("label", "captures", "hosts")):
        raise click.UsageError("--labels takes the place of --label, --captures and --hosts")
    labelling = take_labelling(given)
    from botsieve.errors import OutputError
    from botsieve.files import replacing
    from botsieve.learning import training
    from botsieve.recipe import load_recipe

    with job(config, [output], **given) as inputs:
        chosen = load_recipe(recipe, inputs.registry)
        is_default, output = not output, output or Path(f"{Path(recipe).stem}.model")
        if is_default and output.exists():
            raise OutputError(f"{output} exists; replace it with --output {output}")
        with replacing(output) as file:
            fitted = training.train(
                list(paths), chosen, inputs, **vars(labelling), labels=labels, clean=clean
            )
            file.write(fitted.file)
    figures = fitted.model.training["figures"]
    click.echo(inputs.summary, err=True)
    click.echo(printable(f"Wrote {output}, with the classes {', '.join(fitted.model.classes)}."))
    click.echo(
        "It flags {malicious_flows_flagged:,} of {malicious_flows:,} malicious and "
        "{benign_flows_flagged:,} of {benign_flows:,} benign flows, "
        "measured on {measured_on}.".format_map(figures)
    )
