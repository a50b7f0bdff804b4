"""`botsieve flows`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from botsieve.cli.common import FILE, job, reading_options, sensor_option, sensor_paths, table_name
from botsieve.cli.process import tune_for_streaming


@click.command()
@click.argument("paths", nargs=-1, metavar="PATH...")
@click.option(
    "--output", "-o", type=FILE, required=True, callback=table_name, help="A .csv or .parquet file."
)
@click.option(
    "--features",
    multiple=True,
    metavar="NAME",
    help="Add the columns of a feature set. Repeatable.",
)
@sensor_option
@reading_options
def flows(
    paths: Sequence[str],
    named: Sequence[tuple[str, str]],
    output: Path,
    features: Sequence[str],
    config: Path | None,
    **given: Any,
) -> None:
    """Write the logs' flows as one table."""
    tune_for_streaming()
    from botsieve.export import table_file
    from botsieve.flowtable import FlowTable
    from botsieve.workers import default_threads

    with job(config, [output], **given) as inputs:
        table = FlowTable(sensor_paths(paths, named, inputs.settings), features, inputs)
        aside = (inputs.settings.threads or default_threads()) > 1
        with table_file(output, table.schema, aside) as writer:
            for prepared in table.batches(writer.prepare):
                writer.write(prepared)
    click.echo(f"{inputs.summary.reading()}.", err=True)
    inputs.summary.raise_failures()
