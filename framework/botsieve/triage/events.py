"""Incidents from an events file or a watcher: reads, filters and groups them."""

import json
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from botsieve.addresses import Network, network_range
from botsieve.blocks import Block
from botsieve.contracts import Event
from botsieve.errors import SourceError
from botsieve.incidents.rules import SEVERITIES
from botsieve.reading.paths import find_files
from botsieve.settings import Settings
from botsieve.summary import counted
from botsieve.triage.allow import Allowlist
from botsieve.triage.entries import moment
from botsieve.triage.rules import STATE_FILE, RuleSet, address_number

log = logging.getLogger(__name__)
_MAYBE = type(None)
_INCIDENT = {
    "id": str, "revision": int, "status": str, "sensor": str, "host": str, "severity": str,
    "score": int | float, "first_seen": str, "last_seen": str, "peers": list, "reasons": list,
    "evidence": list, "flows": list | _MAYBE, "flow_ids": list | _MAYBE,
}  # fmt: skip
_PEER = {"ip": str, "port": int | _MAYBE, "proto": str | _MAYBE, "flows": int | _MAYBE}
_EVIDENCE = {
    "kind": str,
    "peer": str | _MAYBE,
    "port": int | _MAYBE,
    "weight": int | float | _MAYBE,
}
_FLOW = {"dst_ip": str, "dst_port": int | _MAYBE, "proto": str | _MAYBE}


def _check(event: Event) -> None:
    """Everything that triage relies on, since anyone may have edited the file."""

    def fits(table: Any, kinds: dict[str, Any]) -> None:
        for key, kind in kinds.items():
            value = table.get(key)
            if not isinstance(value, kind) or (type(value) is int and abs(value) >= 1 << 62):
                raise ValueError(f"{key!r} is missing or wrong")

    fits(event, _INCIDENT)
    for key, kinds in (("peers", _PEER), ("evidence", _EVIDENCE), ("flows", _FLOW)):
        for part in event.get(key) or ():
            fits(part, kinds)
    peers = [peer["ip"] for peer in event["peers"]] + [one.get("peer") for one in event["evidence"]]
    for address in (event["host"], *(peer for peer in peers if peer is not None)):
        address_number(address)
    for key in ("first_seen", "last_seen"):
        moment(event[key], key)
    if event["severity"] not in SEVERITIES or not all(isinstance(r, str) for r in event["reasons"]):
        raise ValueError("'severity' or 'reasons' is wrong")


def read_events(paths: Iterable[str]) -> list[Event]:
    """The last revision of each incident in files of JSON events."""
    latest: dict[str, Event] = {}
    for file in find_files(paths):
        number, is_ours, problems, first_problem = 0, False, 0, ""
        with file.naming_errors():
            for block in file.blocks():
                for line in bytes(block).split(b"\n")[:-1] if isinstance(block, Block) else [b"?"]:
                    number += 1
                    if not line.strip() or (is_ours and line.startswith(b'{"type":"verdict"')):
                        continue
                    try:
                        event = json.loads(line)
                        if not isinstance(event.get("type"), str):
                            raise ValueError("it has no 'type'")
                        if event["type"] == "incident":
                            _check(event)
                            if event["revision"] >= latest.get(event["id"], event)["revision"]:
                                latest[event["id"]] = event
                        is_ours = True
                    except (ValueError, AttributeError, RecursionError) as error:
                        problems += 1
                        first_problem = first_problem or f"line {number}: {error}"
            if problems and not is_ours and file.chosen:
                raise SourceError(
                    f"not botsieve's JSON events, one a line ({first_problem}); "
                    "`score --format jsonl` and a file sink in the json format write them"
                )
        if problems:
            log.warning("%s: skipped %s (%s)", file.name, counted(problems, "line"), first_problem)
        if file.fault:
            log.warning("%s: %s; its whole events were read", file.name, file.fault)
    return list(latest.values())


def worst_first(incidents: Iterable[Event]) -> list[Event]:
    def rank(one: Event) -> tuple[Any, ...]:
        return -SEVERITIES.index(one["severity"]), one["status"] != "open", -one["score"], one["id"]

    return sorted(incidents, key=rank)


def endpoint(ip: str | None, port: int | None, proto: str | None = None) -> str:
    """A peer as the reasons write it."""
    if ip is None:
        return "-" if port is None else f"port {port}"
    if port is None or proto not in (None, "tcp", "udp"):
        return f"{ip} ({proto})" if proto else ip
    return (f"[{ip}]" if ":" in ip else ip) + f":{port}" + (f"/{proto}" if proto else "")


def is_spread(part: dict[str, Any]) -> bool:
    """Whether a piece of evidence is about many peers, of which it names at most a sample."""
    return part.get("scope") == "host" or not part.get("peer")


def subject(part: dict[str, Any]) -> str:
    """What a piece of evidence is about."""
    sample = endpoint(part.get("peer"), part.get("port"))
    if not is_spread(part):
        return sample
    return f"many, such as {sample}" if part.get("peer") else "many"


def is_allowed(incident: Event, allowlist: Allowlist) -> bool:
    """Whether the rules cover all of its evidence."""
    return all(
        allowlist.covers(incident["host"], None, None)
        if is_spread(part)
        else allowlist.covers(incident["host"], part["peer"], part.get("port"))
        for part in incident["evidence"] or [{}]
    )


def allowed_ids(incidents: Sequence[Event], settings: Settings, state: Path | None) -> set[str]:
    """The incidents that the address and port rules cover by now."""
    watched = [state / STATE_FILE] if state and (state / STATE_FILE).exists() else []
    rules, now = RuleSet.read([*settings.allow, *watched]), datetime.now(UTC)
    sensors = {one["sensor"] for one in incidents}
    lists = {sensor: Allowlist(rules.active(sensor, now)) for sensor in sensors}
    return {one["id"] for one in incidents if is_allowed(one, lists[one["sensor"]])}


def select(incidents: Iterable[Event], wanted: str) -> list[Event]:
    """Those of a host, or the ones whose id starts so."""
    try:
        host = address_number(wanted.strip())
    except ValueError:
        start = wanted.strip().lower()
        return [one for one in incidents if start and one["id"].startswith(start)]
    return [one for one in incidents if address_number(one["host"]) == host]


def _within(addresses: Iterable[str], networks: Sequence[Network]) -> bool:
    spans = list(map(network_range, networks))
    numbers = map(address_number, addresses)
    return any(first <= number < stop for number in numbers for first, stop in spans)


@dataclass(frozen=True)
class Filter:
    """An incident has to meet every condition that is set, with any one of its values."""

    severity: str = "low"
    """The least."""
    sensors: Sequence[str] = ()
    hosts: Sequence[Network] = ()
    peers: Sequence[Network] = ()
    ports: Sequence[int] = ()
    kinds: Sequence[str] = ()
    since: datetime | None = None
    until: datetime | None = None

    def __call__(self, incident: Event) -> bool:
        evidence, peers = incident["evidence"], incident["peers"]
        kinds = {kind.lower() for kind in self.kinds}
        return (
            SEVERITIES.index(incident["severity"]) >= SEVERITIES.index(self.severity)
            and (not self.sensors or incident["sensor"] in self.sensors)
            and (not self.hosts or _within([incident["host"]], self.hosts))
            and (not self.peers or _within((peer["ip"] for peer in peers), self.peers))
            and (not self.ports or any(one.get("port") in self.ports for one in peers + evidence))
            and (not kinds or any(part["kind"].lower() in kinds for part in evidence))
            and (not self.since or moment(incident["last_seen"], "last_seen") >= self.since)
            and (not self.until or moment(incident["first_seen"], "first_seen") <= self.until)
        )


class Group(NamedTuple):
    peer: str
    port: int | None
    kinds: list[str]
    hosts: list[tuple[str, str]]
    """Each with its sensor first."""
    incidents: list[str]


def groups(incidents: Iterable[Event]) -> list[Group]:
    """Two or more hosts with the same kind of evidence about the same peer. Largest first."""
    members: dict[tuple[str, int | None, str], dict[str, tuple[str, str]]] = {}
    for incident in incidents:
        for part in incident["evidence"]:
            if not is_spread(part):
                own = members.setdefault((part["peer"], part.get("port"), part["kind"]), {})
                own[incident["id"]] = incident["sensor"], incident["host"]
    found: dict[object, Group] = {}
    for (peer, port, kind), own in members.items():
        hosts = sorted(set(own.values()), key=lambda pair: (pair[0], address_number(pair[1])))
        if len(hosts) > 1:
            group = found.setdefault((peer, port, *hosts), Group(peer, port, [], hosts, []))
            group.kinds.append(kind)
            group.incidents[:] = dict.fromkeys([*group.incidents, *own])
    return sorted(found.values(), key=lambda group: -len(group.hosts))
