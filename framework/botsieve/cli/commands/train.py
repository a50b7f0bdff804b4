"""`botsieve train`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from botsieve.cli.common import FILE, job, reading_options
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
@click.option("--label", metavar="COLUMN", help="Take each flow's class from this column.")
@click.option(
    "--benign",
    multiple=True,
    metavar="VALUE",
    help="The column's benign value, if it is not a usual one. Repeatable.",
)
@click.option(
    "--captures",
    type=FILE,
    help="Without --label: the list of captures. Default: captures.tsv near the logs.",
)
@click.option(
    "--hosts",
    type=FILE,
    help="The list of infected and clean hosts. Default: hosts.tsv beside that.",
)
@reading_options
def train(
    paths: Sequence[str],
    recipe: str,
    output: Path | None,
    label: str | None,
    benign: Sequence[str],
    captures: Path | None,
    hosts: Path | None,
    config: Path | None,
    **given: Any,
) -> None:
    """Fit a recipe to labelled logs, and write the model."""
    from botsieve.errors import OutputError
    from botsieve.files import replacing
    from botsieve.learning import training
    from botsieve.recipe import load_recipe

    if (captures or hosts) if label else benign:
        raise click.UsageError("labels come from --label and --benign, or --captures and --hosts")
    with job(config, **given) as inputs:
        chosen = load_recipe(recipe, inputs.registry)
        is_default, output = not output, output or Path(f"{Path(recipe).stem}.model")
        if is_default and output.exists():
            raise OutputError(f"{output} exists; replace it with --output {output}")
        with replacing(output) as file:
            fitted = training.train(list(paths), chosen, inputs, label, benign, (captures, hosts))
            file.write(fitted.file)
    figures = fitted.model.training["figures"]
    click.echo(inputs.summary, err=True)
    click.echo(printable(f"Wrote {output}, with the classes {', '.join(fitted.model.classes)}."))
    click.echo(
        "It flags {malicious_flows_flagged:,} of {malicious_flows:,} malicious and "
        "{benign_flows_flagged:,} of {benign_flows:,} benign flows, "
        "measured on {measured_on}.".format_map(figures)
    )
