"""`botsieve sinks`."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from botsieve.cli.common import FILE
from botsieve.cli.terminal import printable

if TYPE_CHECKING:
    from botsieve.delivery.outlet import Outlet
    from botsieve.settings import Settings

_config = click.option("--config", type=FILE, help="A TOML settings file.")
_state = click.option("--state", metavar="DIR", help="The watcher's state folder.")
_urls = click.option(
    "--sink", "urls", multiple=True, metavar="URL", help="Beside those in the settings. Repeatable."
)


@contextmanager
def _outlets(settings: Settings) -> Iterator[Sequence[Outlet]]:
    from botsieve.delivery.outlet import open_outlets
    from botsieve.registry import Registry

    with ExitStack() as stack:
        outlets = open_outlets(settings.sinks, Registry())
        for outlet in outlets:
            stack.callback(outlet.close)
        yield outlets


def _database(state: str | None, settings: Settings) -> Path:
    from botsieve.watching.database import NAME
    from botsieve.watching.options import state_folder

    return state_folder(state, settings.watch) / NAME


@click.group()
def sinks() -> None:
    """Try the sinks, and resend what they rejected."""


@sinks.command()
@click.argument("more", nargs=-1, metavar="[URL]...")
@_urls
@_config
def test(more: Sequence[str], urls: Sequence[str], config: Path | None) -> None:
    """Send each sink a health event of the kind "test"."""
    from botsieve.health import health_event
    from botsieve.settings import load_settings
    from botsieve.sinks import try_out

    if not (settings := load_settings(config, sinks=[*more, *urls])).sinks:
        raise click.UsageError("name a sink, or a --config that has some")
    event = health_event("test", "A test from `botsieve sinks test`; ignore it", severity="low")
    failed = False
    with _outlets(settings) as outlets:
        for outlet in outlets:
            why = try_out(outlet, event)
            sent = (
                f"sent event {event['id']}"
                if "health" in outlet.known_types
                else "takes no test event"
            )
            click.echo(printable(f"{outlet.name}: " + (f"FAILED, {why}" if why else f"ok, {sent}")))
            failed |= bool(why)
    if failed:
        raise click.ClickException("not every sink works")


@sinks.command()
@_state
@_urls
@_config
def replay(state: str | None, urls: Sequence[str], config: Path | None) -> None:
    """Resend the events that receivers rejected.

    They are sent now to the sinks that --sink or --config name. For any other sink they rejoin its
    queue, and the watcher sends them.
    """
    from botsieve.delivery.replay import replay as resend
    from botsieve.settings import load_settings
    from botsieve.summary import counted

    settings = load_settings(config, sinks=list(urls))
    with _outlets(settings) as outlets:
        results = list(resend(_database(state, settings), outlets))
    for name, events, delivered, why in results:
        text = f"queued {counted(events, 'event')} for the watcher to send"
        if delivered is not None:
            text = f"delivered {delivered:,} of {counted(events, 'event')}" + (why and f": {why}")
        click.echo(printable(f"{name}: {text}"))
    if not results:
        click.echo("Nothing is set aside.")
    if any(result.why for result in results):
        raise click.ClickException("some events are still set aside")


@sinks.command()
@click.argument("name")
@_state
@_config
def drop(name: str, state: str | None, config: Path | None) -> None:
    """Forget a sink's rejected events, or a removed sink's whole queue.

    NAME is as `botsieve status` shows it.
    """
    from botsieve.delivery.replay import drop as forget
    from botsieve.settings import load_settings
    from botsieve.summary import counted

    dropped = forget(_database(state, load_settings(config)), name)
    click.echo(f"Dropped {counted(dropped, 'event')}.")
