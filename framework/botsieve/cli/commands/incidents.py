"""`botsieve incidents`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from botsieve.cli.common import FILE
from botsieve.cli.triage import (
    allow_option,
    config_option,
    format_option,
    load_incidents,
    origin_options,
    print_events,
    table,
    time_value,
)

_SHORT_ID = 10
_HOSTS_NAMED = 12
_GROUPS_BELOW = 10


def _networks(_: object, __: object, values: Sequence[str]) -> list[Any]:
    from ipaddress import ip_network

    try:
        return [ip_network(value.strip(), strict=False) for value in values]
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


@click.command()
@origin_options
@click.option("--severity", type=click.Choice(["low", "medium", "high"], False), default="low",
              help="This or worse. Alerts are medium or worse.")  # fmt: skip
@click.option("--status", "statuses", multiple=True, default=("open", "closed"),
              type=click.Choice(["open", "closed", "allowed"], False),
              help="Default: open and closed. Repeatable.")  # fmt: skip
@click.option("--sensor", "sensors", multiple=True, metavar="NAME", help="This sensor's only.")
@click.option("--host", "hosts", multiple=True, metavar="ADDRESS|CIDR", callback=_networks)
@click.option("--peer", "peers", multiple=True, metavar="ADDRESS|CIDR", callback=_networks)
@click.option("--port", "ports", multiple=True, metavar="PORT", type=click.IntRange(0, 65535))
@click.option("--kind", "kinds", multiple=True, metavar="KIND", help="Of evidence, as in beacon.")
@click.option("--since", metavar="TIME", callback=time_value(-1), help="A date, or as in 12h, 7d.")
@click.option("--until", metavar="TIME", callback=time_value(-1), help="As --since.")
@click.option("--group", is_flag=True, help="List only hosts that share a peer and behaviour.")
@click.option("--labels", type=FILE, help="Show these labels. Default: as for `label`.")
@allow_option
@config_option
@format_option("table", "jsonl")
def incidents(
    state: Path | None,
    events: Sequence[str],
    statuses: Sequence[str],
    group: bool,
    labels: Path | None,
    allow: Sequence[str],
    config: Path | None,
    style: str,
    **conditions: Any,
) -> None:
    """List incidents, worst first, from a watcher or an events file."""
    from botsieve.settings import load_settings
    from botsieve.summary import counted
    from botsieve.triage.events import Filter, allowed_ids, groups
    from botsieve.triage.labels import FILE_NAME, read_labels

    settings = load_settings(config, allow=list(allow))
    everything, folder = load_incidents(state, events, settings)
    matching = list(filter(Filter(**conditions), everything))
    allowed = allowed_ids(matching, settings, folder)
    status = {one["id"]: "allowed" if one["id"] in allowed else one["status"] for one in matching}
    shown = [one for one in matching if status[one["id"]] in statuses]
    if style == "jsonl":
        found = ({"type": "group", **_group_event(one)} for one in groups(shown))
        print_events(found if group else shown)
        return
    with_sensor = len({one["sensor"] for one in everything}) > 1
    shared = groups(shown)
    if group:
        click.echo(_group_table(shared, with_sensor) if shared else "No two hosts share a peer.")
        return
    default = (folder or Path()) / FILE_NAME
    known = read_labels(labels or default) if labels or default.exists() else []
    truths = {label.incident: str(label.infected).lower() for label in known}
    if shown:
        click.echo(_incident_table(shown, status, truths, with_sensor) + "\n")
    if shared:
        click.echo(_group_table(shared[:_GROUPS_BELOW], with_sensor) + "\n")
    total = counted(len(everything), "incident")
    notes = [total if len(shown) == len(everything) else f"{len(shown):,} of {total}"]
    if allowed and "allowed" not in statuses:
        notes.append(f"allow rules cover {len(allowed):,} (--status allowed)")
    if len(shared) > _GROUPS_BELOW:
        notes.append(f"--group lists all {len(shared):,} groups")
    click.echo("; ".join(notes) + ".")


def _incident_table(
    shown: list[dict[str, Any]], status: dict[str, str], truths: dict[str, str], with_sensor: bool
) -> str:
    from botsieve.triage.events import behaviours, endpoint

    def row(one: dict[str, Any]) -> tuple[object, ...]:
        peers = [endpoint(p["ip"], p.get("port"), p.get("proto")) for p in one["peers"]] or ["-"]
        return (
            one["severity"], f"{one['score']:.2f}", one["id"][:_SHORT_ID], status[one["id"]],
            truths.get(one["id"], "-"), one["sensor"], one["host"], one["last_seen"],
            peers[0] + (f" +{len(peers) - 1}" if len(peers) > 1 else ""),
            behaviours(part["kind"] for part in one["evidence"]),
        )  # fmt: skip

    label = "LABEL" if any(one["id"] in truths for one in shown) else None
    start = "SEVERITY", "SCORE", "ID", "STATUS", label, "SENSOR" if with_sensor else None
    return table((*start, "HOST", "LAST SEEN", "PEER", "EVIDENCE"), map(row, shown))


def _group_event(group: Any) -> dict[str, Any]:
    hosts = [{"sensor": sensor, "host": host} for sensor, host in group.hosts]
    return {**group._asdict(), "hosts": hosts}


def _group_table(shared: Sequence[Any], with_sensor: bool) -> str:
    from botsieve.triage.events import behaviours, endpoint

    def row(group: Any) -> tuple[object, ...]:
        hosts = [f"{sensor}/{host}" if with_sensor else host for sensor, host in group.hosts]
        named = ", ".join(hosts[:_HOSTS_NAMED]) + (", ..." if len(hosts) > _HOSTS_NAMED else "")
        return endpoint(group.peer, group.port), behaviours(group.kinds), len(hosts), named

    return table(("SHARED PEER", "EVIDENCE", "HOSTS", ""), map(row, shared))
