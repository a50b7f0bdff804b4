"""`botsieve score`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from botsieve.cli.common import (
    FILE,
    job,
    reading_options,
    scheduler_option,
    scoring_options,
    sensor_option,
    sensor_paths,
    table_name,
)
from botsieve.cli.process import tune_for_streaming
from botsieve.cli.triage import allow_option, print_events


def _page_name(_: object, __: object, path: Path | None) -> Path | None:
    if path and path.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter("the name must end in .html")
    return path


@click.command()
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@sensor_option
@reading_options
@scoring_options
@click.option(
    "--format",
    "style",
    type=click.Choice(["table", "jsonl"], case_sensitive=False),
    default="table",
    show_default=True,
    help="How to print the incidents.",
)
@click.option(
    "--verdicts",
    type=FILE,
    callback=table_name,
    help="Write every flow's score to a .csv or .parquet file.",
)
@click.option("--report", type=FILE, callback=_page_name, metavar="FILE.html",
              help="Write one offline page, with a timeline and plots for each host.")  # fmt: skip
@allow_option
@scheduler_option
def score(
    paths: Sequence[str],
    named: Sequence[tuple[str, str]],
    config: Path | None,
    models: Sequence[str],
    sinks: Sequence[str],
    style: str,
    verdicts: Path | None,
    report: Path | None,
    allow: Sequence[str],
    **given: Any,
) -> None:
    """List the hosts that look infected, worst first.

    Each PATH is a Zeek conn log or Suricata eve.json, plain or compressed, a folder or glob of
    them, or - for standard input.
    """
    tune_for_streaming()
    from botsieve.cli.hosts import hidden_line, host_table
    from botsieve.scoring import score_sensors

    with job(
        config,
        [verdicts, report],
        models=list(models),
        sinks=list(sinks),
        allow=list(allow),
        **given,
    ) as inputs:
        sensors = sensor_paths(paths, named, inputs.settings)
        if (
            given["emit"] not in (None, "incidents")
            and style == "table"
            and not inputs.settings.sinks
        ):
            raise click.UsageError("--emit needs a --sink, or --format jsonl, to emit to")
        on_verdicts = print_events if style == "jsonl" and not inputs.settings.sinks else None
        result = score_sensors(sensors, inputs, verdicts, on_verdicts=on_verdicts, report=report)
    summary = result.summary
    summary.warn_of_unjudged()
    if style == "jsonl":
        print_events([*result.incidents, *result.campaigns])
    elif summary.not_judged < summary.flows or not summary.failures:
        click.echo(host_table(result, sensors))
    click.echo(summary, err=True)
    if inputs.settings.allow:
        click.echo(hidden_line(result), err=True)
    summary.raise_failures()
