"""What the triage commands share: where incidents come from, and how tables are laid out."""

import re
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from botsieve.cli.common import FILE
from botsieve.cli.terminal import printable

if TYPE_CHECKING:
    from botsieve.settings import Settings

COLOURS = {"medium": "yellow", "high": "red"}
_MIN_LAST_WIDTH = 40
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}

config_option = click.option("--config", type=FILE, help="A TOML settings file.")
state_option = click.option(
    "--state", type=click.Path(file_okay=False, path_type=Path), metavar="DIR",
    help="A watcher's state folder. Default: the one that `watch` uses.",
)  # fmt: skip
allow_option = click.option(
    "--allow", multiple=True, metavar="FILE",
    help="An allow file, besides those in the settings. Repeatable.",
)  # fmt: skip


def origin_options[F: Callable[..., Any]](command: F) -> F:
    events = click.option(
        "--events", multiple=True, metavar="FILE",
        help="Take the incidents from JSON events (- for standard input), not from a watcher.",
    )  # fmt: skip
    return state_option(events(command))


def format_option[F: Callable[..., Any]](*choices: str) -> Callable[[F], F]:
    kind = click.Choice(choices, case_sensitive=False)
    return click.option("--format", "style", type=kind, default=choices[0], show_default=True)


def time_value(sign: int) -> Callable[[object, object, str | None], datetime | None]:
    """A callback for a date, or for a span such as 7d that lies ahead (1) or behind (-1)."""

    def convert(_: object, __: object, text: str | None) -> datetime | None:
        from botsieve.triage.entries import moment

        if text is None:
            return None
        if span := re.fullmatch(r"([0-9]{1,5}) ?([mhdw])", text.strip().lower()):
            delta = timedelta(**{_UNITS[span[2]]: int(span[1])})
            return datetime.now(UTC).replace(microsecond=0) + sign * delta
        try:
            return moment(text, "the value")
        except ValueError as error:
            raise click.BadParameter(f"{error}, or as 90m, 12h, 30d or 2w") from None

    return convert


def load_incidents(
    state: Path | None, events: Sequence[str], settings: Settings
) -> tuple[list[dict[str, Any]], Path | None]:
    """Worst first, with the watcher's state folder if they come from one."""
    from botsieve.triage.eventfile import read_events
    from botsieve.triage.events import worst_first
    from botsieve.triage.withdrawn import restored
    from botsieve.watching.database import StateError
    from botsieve.watching.incidents import read_incidents
    from botsieve.watching.options import state_folder

    if state and events:
        raise click.UsageError("give --state or --events, not both")
    if events:
        return worst_first(map(restored, read_events(events))), None
    try:
        folder = state_folder(state, settings.watch)
        return worst_first(map(restored, read_incidents(folder))), folder
    except StateError as error:
        raise StateError(f"{error}, or an --events file from `score --format jsonl`") from None


def print_events(events: Iterable[dict[str, Any]]) -> None:
    from botsieve.jsonl import event_lines

    sys.stdout.buffer.write(event_lines(events))
    sys.stdout.buffer.flush()


def table(header: Sequence[str | None], rows: Iterable[Sequence[object]], indent: int = 0) -> str:
    """Columns whose header is None are left out. On a terminal, the last one wraps.

    Laid out by hand, since rich takes longer over a thousand hosts than the scoring does.
    """
    shown = [at for at, name in enumerate(header) if name is not None]
    cells = [[printable(str(row[at])) for at in shown] for row in (header, *rows)]
    widths = [max(map(len, column)) + 2 for column in zip(*cells, strict=True)][:-1]
    margin = indent + sum(widths)
    room = shutil.get_terminal_size().columns - margin
    lines = []
    for *first, last in cells:
        start = " " * indent + "".join(map(str.ljust, first, widths, strict=True))
        if sys.stdout.isatty() and len(last) > room >= _MIN_LAST_WIDTH:
            last = f"\n{' ' * margin}".join(textwrap.wrap(last, room, break_on_hyphens=False))
        colour = COLOURS.get(first[0]) if first and header[shown[0]] == "SEVERITY" else None
        lines.append(((click.style(start, fg=colour) if colour else start) + last).rstrip())
    return "\n".join([click.style(lines[0], bold=True), *lines[1:]])
