"""What `explain` prints about one incident."""

from collections.abc import Iterator
from typing import Any

import click

from botsieve.cli.terminal import printable
from botsieve.cli.triage import COLOURS, table
from botsieve.contracts import Event
from botsieve.triage.events import endpoint, kind_text, subject
from botsieve.triage.names import SOURCES

_NOT_MEASUREMENTS = ("kind", "model", "detector", "peer", "port", "proto", "weight", "scope")
_FLOW_COLUMNS = {
    "START": "start", "FROM PORT": "src_port", "STATE": "state", "SERVICE": "service",
    "SECONDS": "duration", "SENT": "src_bytes", "RECEIVED": "dst_bytes", "ID": "flow_id",
    "COMMUNITY ID": "community_id",
}  # fmt: skip


def _cell(value: object) -> str:
    return "-" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def _evidence(parts: list[dict[str, Any]]) -> str:
    rows = [
        (
            _cell(part.get("weight")),
            kind_text(part["kind"]),
            subject(part),
            "/".join(str(part[key]) for key in ("model", "detector") if part.get(key)) or "-",
            ", ".join(f"{k} {_cell(v)}" for k, v in part.items() if k not in _NOT_MEASUREMENTS),
        )
        for part in sorted(parts, key=lambda part: -(part.get("weight") or 0))
    ]
    return table(("WEIGHT", "KIND", "PEER", "SEEN BY", "MEASURED"), rows, 2)


def _flows(flows: list[dict[str, Any]]) -> str:
    keys = _FLOW_COLUMNS.values()
    filled = {key for key in keys if key == "start" or any(f.get(key) is not None for f in flows)}
    header = [name if key in filled else None for name, key in _FLOW_COLUMNS.items()]
    return table(header, ([_cell(flow.get(key)) for key in keys] for flow in flows), 4)


def _peer(peer: dict[str, Any], incident: Event) -> Iterator[str]:
    facts = [f"{peer['flows']:,} in the incident"] if peer.get("flows") else []
    facts += [f"{peer['logged_flows']:,} in the logs"] if "logged_flows" in peer else []
    title = endpoint(peer["ip"], peer.get("port"), peer.get("proto"))
    title += ", a likely controller" if peer.get("control") else ""
    yield printable(f"  {title}" + (f"; flows: {', '.join(facts)}" if facts else ""))
    for kind, names in peer.get("names", {}).items():
        yield printable(f"    {SOURCES[kind]}: {', '.join(names)}")
    if peer.get("names") == {}:
        yield "    The logs give it no name."
    samples = [
        flow
        for flow in incident.get("flows") or ()
        if flow["dst_ip"] == peer["ip"] and peer.get("port") in (None, flow.get("dst_port"))
    ]
    if flows := peer["latest_flows"] if peer.get("logged_flows") else samples:
        yield _flows(flows)


def explanation(incident: Event) -> str:
    def heading(text: str) -> str:
        return "\n" + click.style(text, bold=True)

    title = "{host} at sensor {sensor}: {severity}, score {score:.2f}, {status}"
    lines = [
        click.style(printable(title.format_map(incident)), COLOURS.get(incident["severity"])),
        printable("Incident {id}, from {first_seen} to {last_seen}".format_map(incident)),
        heading("Reasons"),
        *(f"  - {printable(reason)}" for reason in incident["reasons"]),
        heading("Evidence"),
        _evidence(incident["evidence"]),
    ]
    if peers := incident["peers"]:
        lines += [heading("Peers"), *(line for peer in peers for line in _peer(peer, incident))]
        if "names" not in peers[0]:
            lines.append("\nGive the log files as PATH for the peers' names and latest flows.")
    return "\n".join(lines)
