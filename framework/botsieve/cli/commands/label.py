"""`botsieve label`."""

from collections.abc import Sequence
from pathlib import Path

import click

from botsieve.cli.common import FILE
from botsieve.cli.terminal import printable
from botsieve.cli.triage import config_option, load_incidents, origin_options

_IDS_NAMED = 10


@click.command()
@click.argument("wanted", metavar="ID|HOST")
@click.argument("truth", type=click.Choice(["true", "false", "none"], case_sensitive=False))
@click.option("--note", default="", metavar="TEXT", help="What you found.")
@click.option("--file", "path", type=FILE,
              help="Default: labels.toml in the state folder, or here with --events.")  # fmt: skip
@origin_options
@config_option
def label(
    wanted: str,
    truth: str,
    note: str,
    path: Path | None,
    state: Path | None,
    events: Sequence[str],
    config: Path | None,
) -> None:
    """Record whether an incident was a true infection, for `train --labels`.

    The start of an id will do, or a host that has one incident. `none` takes the label away.
    """
    from botsieve.errors import SettingsError
    from botsieve.settings import load_settings
    from botsieve.triage.events import select
    from botsieve.triage.labels import FILE_NAME, record_label

    incidents, folder = load_incidents(state, events, load_settings(config))
    if not (found := select(incidents, wanted)):
        raise SettingsError(f"no incident has the host or id {wanted!r}; see `botsieve incidents`")
    if len(found) > 1:
        ids = ", ".join(f"{one['id']} at {one['sensor']}" for one in found[:_IDS_NAMED])
        raise SettingsError(f"{wanted} fits {len(found):,} incidents; give one's id: {ids}")
    path = path or (folder or Path()) / FILE_NAME
    record_label(path, found[0], None if truth == "none" else truth == "true", note)
    done = "has no label" if truth == "none" else f"is labelled {truth}"
    click.echo(printable(f"Incident {found[0]['id']} of {found[0]['host']} {done} in {path}."))
    if truth != "none" and not found[0]["peers"]:
        click.echo("It names no peers, so `train` learns nothing until you add them.", err=True)
    elif truth == "false":
        click.echo("A label hides nothing; `botsieve allow add` does.", err=True)
