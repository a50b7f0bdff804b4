"""`botsieve watch`."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from botsieve.cli.common import reading_options, scoring_options, sensor_option
from botsieve.cli.process import tune_for_watching, yield_to_others
from botsieve.errors import SettingsError
from botsieve.watching.options import PRINTING, listen_address, state_folder
from botsieve.watching.signals import Signals

state_option = click.option(
    "--state", type=click.Path(file_okay=False, path_type=Path), metavar="DIR",
    help="The watcher's state folder. Default: ~/.local/state/botsieve.",
)  # fmt: skip


def _address(_: object, __: object, text: str | None) -> str | None:
    try:
        return text and listen_address(text) and text
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


@click.command()
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@sensor_option
@reading_options
@scoring_options
@state_option
@click.option("--once", is_flag=True, help="Catch up, deliver, and exit.")
@click.option("--archives", is_flag=True, help="At a first start, read the older archives too.")
@click.option(
    "--metrics",
    metavar="[ADDRESS:]PORT",
    callback=_address,
    help="Serve Prometheus metrics here. A bare port is on loopback.",
)
def watch(
    paths: Sequence[str],
    named: Sequence[tuple[str, str]],
    config: Path | None,
    models: Sequence[str],
    sinks: Sequence[str],
    state: Path | None,
    once: bool,
    archives: bool,
    metrics: str | None,
    **given: Any,
) -> None:
    """Follow live logs, and send each finding to the sinks.

    Each PATH is a log, a folder such as Zeek's logs/current, or a quoted glob. Rotated copies are
    found by themselves. With no sink, events are printed. SIGHUP reloads the settings and models.
    """
    signals = Signals()
    with ExitStack() as stack:
        stack.enter_context(signals.caught())
        tune_for_watching()
        from botsieve.settings import load_settings
        from botsieve.watching.plan import Plan
        from botsieve.watching.watcher import Watcher

        def plan() -> Plan:
            settings = load_settings(config, models=list(models), sinks=list(sinks), **given)
            sensors = {"": list(paths)} if paths else {}
            for name, path in named:
                sensors.setdefault(name, []).append(path)
            sensors = sensors or {n: one.paths for n, one in settings.sensors.items() if one.paths}
            if not sensors and config:
                raise SettingsError(f"{config}: no sensor has paths, and no PATH was given")
            if not sensors:
                raise click.UsageError("give a log file or folder to watch")
            return Plan(replace(settings, sinks=settings.sinks or [PRINTING]), sensors)

        options = plan().settings.watch
        folder = state_folder(state, options)
        yield_to_others(options.nice)
        watcher = stack.enter_context(closing(Watcher(plan, folder, signals, archives)))
        if address := metrics or options.metrics:
            from botsieve.watching.metrics import serving

            stack.enter_context(serving(address, folder))
        before = watcher.totals()
        watcher.run(once)
        new = watcher.totals() - before
    from botsieve.summary import counted

    click.echo(
        f"Read {counted(new['flows'] - new['repeated'], 'flow')}; "
        f"skipped {counted(new['rejected'], 'bad record')}; {new['not_judged']:,} not judged.",
        err=True,
    )


for _option in watch.params:
    if isinstance(_option, click.Option) and _option.name == "threads":
        _option.help = "Default: 1, to leave the sensor its cores."
