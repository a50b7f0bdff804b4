"""The options that say where labels come from, and where what is learned goes."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from botsieve.cli.common import FILE
from botsieve.errors import OutputError

if TYPE_CHECKING:
    from botsieve.learning.material import Labelling


def labelling_options[F: Callable[..., Any]](command: F) -> F:
    for option in (
        click.option("--hosts", type=FILE, help="Without --label: the list of infected and clean "
                     "hosts. Default: hosts.tsv beside the list of captures."),
        click.option("--companion", type=FILE, help="With --label: the labelled conn.log of the "
                     "packet captures. Default: NAME.conn.log.labeled beside NAME.pcap."),
        click.option("--captures", type=FILE,
                     help="The list of captures. Default: captures.tsv near the logs."),
        click.option("--ignore", multiple=True, metavar="COLUMN",
                     help="Leave a dataset's column out of the features. Repeatable."),
        click.option("--keep", multiple=True, metavar="COLUMN", help="Use a dataset's column "
                     "although it looks like an identifier or a label. Repeatable."),
        click.option("--benign", multiple=True, metavar="VALUE",
                     help="The column's benign value, if it is not a usual one. Repeatable."),
        click.option("--label", metavar="COLUMN", help="Take each row's class from this column."),
    ):  # fmt: skip
        command = option(command)
    return command


def output_path(given: Path | None, default: str) -> Path:
    """Only a file that the user named is replaced."""
    if not given and Path(default).exists():
        raise OutputError(f"{default} exists; replace it with --output {default}")
    return given or Path(default)


def take_labelling(given: dict[str, Any]) -> Labelling:
    """Take those options out of `given`."""
    names = "label benign captures hosts keep ignore companion".split()
    label, benign, captures, hosts, keep, ignore, companion = map(given.pop, names)
    if label and hosts:
        raise click.UsageError("labels come from --label or from --hosts, not from both")
    if not label and (benign or keep or ignore or companion):
        raise click.UsageError("--benign, --keep, --ignore and --companion need --label")
    from botsieve.learning.material import Labelling

    return Labelling(label, benign, (captures, hosts), keep, ignore, companion)
