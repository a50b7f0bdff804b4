"""`botsieve train`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from botsieve.cli.common import FILE, job, reading_options, scheduler_option
from botsieve.cli.labelling import labelling_options, output_path, take_labelling
from botsieve.cli.terminal import printable


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option("--recipe", metavar="NAME|FILE", help="What to fit.")
@click.option(
    "--extend",
    type=FILE,
    help="Instead of --recipe: add the data's new classes to this model, and keep the rest of it.",
)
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
@scheduler_option
def train(
    paths: Sequence[str],
    recipe: str | None,
    extend: Path | None,
    output: Path | None,
    labels: Path | None,
    clean: Sequence[str],
    config: Path | None,
    **given: Any,
) -> None:
    """Fit a recipe to labelled logs or a dataset's table, and write the model."""
    if bool(recipe) == bool(extend):
        raise click.UsageError("give --recipe, or --extend with a model")
    if labels and any(given[name] for name in ("label", "captures", "hosts")):
        raise click.UsageError("--labels takes the place of --label, --captures and --hosts")
    labelling = take_labelling(given)
    from botsieve.files import replacing
    from botsieve.learning import training
    from botsieve.learning.report.tables import search_summary
    from botsieve.modelfile import load_model
    from botsieve.recipe import load_recipe

    with job(config, [output], **given) as inputs:
        name, registry = str(extend or recipe), inputs.registry
        chosen = load_model(name, registry) if extend else load_recipe(name, registry)
        output = output_path(output, f"{Path(name).stem}.model")
        with replacing(output) as file:
            fitted = training.train(list(paths), chosen, inputs, labelling, labels, clean)
            file.write(fitted.file)
    figures = fitted.model.training["figures"]
    click.echo(inputs.summary, err=True)
    click.echo(printable(f"Wrote {output}, with the classes {', '.join(fitted.model.classes)}."))
    if searched := fitted.model.training.get("search"):
        click.echo(printable(search_summary(searched)))
    click.echo(
        "It flags {malicious_flows_flagged:,} of {malicious_flows:,} malicious and "
        "{benign_flows_flagged:,} of {benign_flows:,} benign flows, "
        "measured on {measured_on}.".format_map(figures)
    )
