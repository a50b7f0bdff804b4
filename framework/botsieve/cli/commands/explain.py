"""`botsieve explain`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from botsieve.cli.common import job, named_paths, reading_options, sensor_paths
from botsieve.cli.triage import (
    allow_option,
    format_option,
    load_incidents,
    origin_options,
    print_events,
)

if TYPE_CHECKING:
    from botsieve.inputs import Inputs

MAX_INCIDENTS = 5
Event = dict[str, Any]


@click.command()
@click.argument("wanted", metavar="HOST|ID")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@origin_options
@click.option("--sensor", "sensors", multiple=True, metavar="NAME[=PATH]",
              help="Only this sensor's incidents, or its logs. Repeatable.")  # fmt: skip
@click.option("--flows", "limit", type=click.IntRange(0, 100_000), default=5, metavar="N",
              show_default=True, help="How many of the latest flows to each peer.")  # fmt: skip
@click.option("--model", "models", multiple=True, metavar="FILE", help="As for `score`.")
@allow_option
@reading_options
@format_option("text", "jsonl")
def explain(
    wanted: str,
    paths: Sequence[str],
    state: Path | None,
    events: Sequence[str],
    sensors: Sequence[str],
    limit: int,
    models: Sequence[str],
    allow: Sequence[str],
    config: Path | None,
    style: str,
    **given: Any,
) -> None:
    """Show why a host looks infected: the evidence, its peers' names and the flows.

    The incidents come from --state or --events, or else from scoring the logs in each PATH. The
    flows and names come from those logs, or from the watcher's. No name is ever resolved.
    """
    from dataclasses import replace

    from botsieve.cli.explanation import explanation
    from botsieve.errors import SettingsError
    from botsieve.scoring import score_sensors
    from botsieve.triage.events import Filter, select
    from botsieve.triage.explain import without_details
    from botsieve.watching.incidents import read_paths

    named = named_paths(None, None, [one for one in sensors if "=" in one])
    chosen = [one for one in sensors if "=" not in one]
    with job(config, models=list(models), allow=list(allow), **given) as inputs:
        settings = inputs.settings
        # Explaining sends nothing, wherever the settings send events.
        inputs.settings = replace(settings, sinks=[])
        logs = sensor_paths(paths, named, settings) if paths or named else {}
        watched = None
        if logs and not state and not events:
            incidents = score_sensors(logs, inputs).incidents
        else:
            incidents, folder = load_incidents(state, events, settings)
            listed = {name: one.paths for name, one in settings.sensors.items()}
            watched = None if logs else folder
            logs = logs or (read_paths(folder) if folder else listed)
        if not (found := select(filter(Filter(sensors=chosen), incidents), wanted)):
            inputs.summary.raise_failures()
            where = f" at {', '.join(chosen)}" if chosen else ""
            raise SettingsError(f"no incident{where} has the host or id {wanted!r}")
        shown = found if style == "jsonl" else found[:MAX_INCIDENTS]
        shown = list(map(without_details, shown))
        shown = _detailed(shown, logs, bool(paths), inputs, limit, watched)
    if style == "jsonl":
        print_events(shown)
        return
    click.echo("\n\n".join(map(explanation, shown)))
    if rest := found[len(shown) :]:
        click.echo(f"\n{len(rest):,} more: see `botsieve incidents --host`, and explain one by id.")


def _detailed(
    found: list[Event],
    logs: dict[str, list[str]],
    bare: bool,
    inputs: Inputs,
    limit: int,
    state: Path | None,
) -> list[Event]:
    """Bare PATHs stand for any sensor's logs. Without logs, the evidence is still worth showing."""
    import logging

    from botsieve.errors import SourceError
    from botsieve.settings import DEFAULT_SENSOR
    from botsieve.triage.explain import with_details

    log = logging.getLogger(__name__)
    detailed: dict[str, Event] = {}
    for sensor, host in dict.fromkeys((one["sensor"], one["host"]) for one in found):
        own = [one for one in found if (one["sensor"], one["host"]) == (sensor, host)]
        paths = logs.get(sensor) or (logs[DEFAULT_SENSOR] if bare else [])
        paths = [path for path in paths if not (path == "-" or Path(path).is_fifo())]
        try:
            own = with_details(own, paths, inputs, limit, state) if paths else own
        except SourceError as error:
            log.warning("no flows or names from the logs: %s", error)
        detailed |= {one["id"]: one for one in own}
    for failure in dict.fromkeys(inputs.summary.failures):
        log.warning("%s", failure)
    return [detailed[one["id"]] for one in found]
