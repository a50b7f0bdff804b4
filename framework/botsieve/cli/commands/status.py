"""`botsieve status`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from botsieve.cli.commands.watch import state_option
from botsieve.cli.common import FILE
from botsieve.cli.terminal import printable
from botsieve.watching.options import state_folder

_SHOWN_EVENTS = 5


@click.command()
@state_option
@click.option("--config", type=FILE, help="The watcher's settings file.")
@click.option(
    "--format",
    "style",
    type=click.Choice(["table", "json"], case_sensitive=False),
    default="table",
    show_default=True,
)
def status(state: Path | None, config: Path | None, style: str) -> None:
    """Show what a watcher has read, how far behind it is, and what its sinks have taken."""
    from botsieve.settings import load_settings
    from botsieve.watching.status import read_status

    folder = state_folder(state, load_settings(config).watch)
    found = read_status(folder)
    if style == "json":
        click.echo(json.dumps(found, indent=2))
    else:
        click.echo("\n".join(map(printable, _lines(found, folder))))


def _lines(found: dict[str, Any], folder: Path) -> Iterator[str]:
    from botsieve.summary import counted

    doing = "Running" if found["running"] else "Not running"
    standing = counted(found["open_incidents"], "open incident")
    if found["open_campaigns"]:
        standing += f" and {counted(found['open_campaigns'], 'open campaign')}"
    yield f"{doing}, with {standing}. State: {folder}"
    if found["paused"]:
        yield f"Paused: {found['paused']}"
    for sensor in found["sensors"]:
        yield from ("", *_sensor(sensor, found["running"]))
    if found["sinks"]:
        yield ""
    for sink in found["sinks"]:
        yield (
            f"Sink {sink['name']}: {sink['state']}; {sink['delivered']:,} delivered, "
            f"{sink['depth']:,} queued, {sink['shed']:,} shed, {sink['set_aside']:,} set aside"
        )
        if sink["error"]:
            yield f"  {sink['error']}"
    if found["health"]:
        yield from ("", "Latest health events:")
    for event in found["health"][-_SHOWN_EVENTS:]:
        where = f" at {event['sensor']}" if event["sensor"] else ""
        yield f"  {event['time']} {event['kind']}{where}: {event['message']}"


def _sensor(sensor: dict[str, Any], running: bool) -> Iterator[str]:
    from botsieve.summary import counted

    counts = [f"{counted(sensor['flows'], 'flow')} read", f"{sensor['rejected']:,} rejected"]
    more = {"not_judged": "not judged", "repeated": "repeated", "hidden": "hidden by allow rules"}
    counts += [f"{sensor[name]:,} {words}" for name, words in more.items() if sensor[name]]
    idle = sensor["idle_seconds"]
    last = "nothing read yet" if idle is None else f"last record read {idle:,.0f} s ago"
    lag = f"lag {sensor['lag_seconds']:,.0f} s" if running else "not being read"
    yield f"Sensor {sensor['name']}: {', '.join(counts)}; {lag}; {last}"
    if sensor["failure"]:
        yield f"  Stopped: {sensor['failure']}"
    if sensor["waiting_for"]:
        yield f"  Waiting for the rest of {sensor['waiting_for']}"
    for file in sensor["files"]:
        yield (
            f"  {file['path']}: {counted(file['flows'], 'flow')}, {file['rejected']:,} rejected, "
            f"{counted(file['unread_bytes'], 'byte')} unread"
        )
    for name, flows in sensor["found"].items():
        yield f"  Its logs name the sensor {name}: {counted(flows, 'flow')}"
    if shed := [f"{count:,} {table}" for table, count in sensor["shed"].items() if count]:
        yield f"  Full tables forgot {', '.join(shed)}"
