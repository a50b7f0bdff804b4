"""Options that several commands share."""

import ipaddress
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from botsieve.cli.process import limit_libraries
from botsieve.cli.terminal import progress

if TYPE_CHECKING:
    from botsieve.inputs import Inputs
    from botsieve.settings import Settings

FILE = click.Path(dir_okay=False, path_type=Path)


def _networks(_: object, __: object, values: Sequence[str]) -> list[str]:
    try:
        return [
            str(ipaddress.ip_network(text.strip(), strict=False))
            for value in values
            for text in value.split(",")
        ]
    except ValueError as error:
        raise click.BadParameter(f"{error}; write it as 192.0.2.0/24") from None


def named_paths(_: object, __: object, values: Sequence[str]) -> list[tuple[str, str]]:
    pairs = [value.partition("=")[::2] for value in values]
    if not all(name and path and name.isprintable() for name, path in pairs):
        raise click.BadParameter("write it as NAME=PATH")
    return pairs


def table_name(_: object, __: object, path: Path | None) -> Path | None:
    if path and path.suffix.lower() not in (".csv", ".parquet"):
        raise click.BadParameter("the name must end in .csv or .parquet")
    return path


sensor_option = click.option(
    "--sensor", "named", multiple=True, metavar="NAME=PATH", callback=named_paths,
    help="Logs of a named sensor, which is scored on its own. Repeatable.",
)  # fmt: skip


scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS|local",
    help="Run on this Dask scheduler, or on local workers: one a core, or --threads of them.",
)  # fmt: skip


def reading_options[F: Callable[..., Any]](command: F) -> F:
    for option in (
        click.option("--threads", type=click.IntRange(1, 256), metavar="N",
                     help="Default: one a core, up to 4."),
        click.option("--config", type=FILE, help="A TOML settings file."),
        click.option("--local-net", "local_nets", multiple=True, metavar="CIDR", callback=_networks,
                     help="A network of yours, beyond the private ranges. Repeatable."),
    ):  # fmt: skip
        command = option(command)
    return command


def scoring_options[F: Callable[..., Any]](command: F) -> F:
    for option in (
        click.option("--emit", type=click.Choice(["incidents", "flagged", "all"], False),
                     help="Also send the flagged flows' verdicts, or all flows'."),
        click.option("--sink", "sinks", multiple=True, metavar="URL",
                     help="Send events here, as in file:events.jsonl. Repeatable."),
        click.option("--model", "models", multiple=True, metavar="FILE",
                     help="A model file, a recipe that needs no training, or bundled (the "
                     "default). Several run side by side."),
    ):  # fmt: skip
        command = option(command)
    return command


@contextmanager
def job(config: Path | None, outputs: Sequence[Path | None] = (), **given: Any) -> Iterator[Inputs]:
    from botsieve.inputs import Inputs
    from botsieve.settings import load_settings

    settings = load_settings(config, **given)
    if settings.threads and not settings.scheduler:
        limit_libraries(settings.threads)
    with progress() as update, Inputs(settings, progress=update, outputs=outputs) as inputs:
        yield inputs


def sensor_paths(
    paths: Sequence[str], named: Sequence[tuple[str, str]], settings: Settings
) -> dict[str, list[str]]:
    """What the command line names, or else the settings, or else a pipe into the command."""
    from botsieve.settings import DEFAULT_SENSOR

    sensors = {DEFAULT_SENSOR: list(paths)} if paths else {}
    for name, path in named:
        sensors.setdefault(name, []).append(path)
    sensors = sensors or {name: one.paths for name, one in settings.sensors.items() if one.paths}
    if sum("-" in paths for paths in sensors.values()) > 1:
        raise click.UsageError("only one sensor can read standard input")
    if not sensors and not _is_piped():
        raise click.UsageError("give a log file or folder, or - for standard input")
    return sensors or {DEFAULT_SENSOR: ["-"]}


def _is_piped() -> bool:
    peek = getattr(getattr(sys.stdin, "buffer", None), "peek", None)
    return bool(peek and not sys.stdin.isatty() and peek(1))
