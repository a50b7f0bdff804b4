"""The options and output that `evaluate` and `tune` share."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from botsieve.cli.common import FILE

if TYPE_CHECKING:
    from botsieve.inputs import Inputs


def measuring_options[F: Callable[..., Any]](command: F) -> F:
    splits = click.Choice(["capture", "family", "time", "random"], case_sensitive=False)
    for option in (
        click.option("--report", "page", type=FILE, metavar="FILE.html",
                     help="Also write the report as a page with plots."),
        click.option("--format", "style", type=click.Choice(["table", "json"], False),
                     default="table", show_default=True),
        click.option("--seed", type=click.IntRange(0, 1 << 32), default=0, metavar="N",
                     help="Of the random split, the samplers and the learners."),
        click.option("--split", type=splits, help="What to leave out of the fitting. Default: the "
                     "strictest that the data allows."),
    ):  # fmt: skip
        command = option(command)
    return command


@contextmanager
def reporting(inputs: Inputs, style: str, page: Path | None) -> Iterator[dict[str, Any]]:
    """Gives an empty report to fill. A page that cannot be written is refused before the work."""
    from botsieve.files import replacing
    from botsieve.learning.report.page import write_page
    from botsieve.learning.report.text import report_text

    report: dict[str, Any] = {}
    with replacing(page) if page else nullcontext() as file:
        yield report
        if file:
            write_page(report, file)
    click.echo(inputs.summary, err=True)
    click.echo(json.dumps(report, indent=2) if style == "json" else report_text(report))
