"""Orders, filters and groups incident events."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from botsieve.addresses import Network, network_range
from botsieve.contracts import Event
from botsieve.incidents.rules import SEVERITIES
from botsieve.settings import Settings
from botsieve.triage.allow import Allowlist
from botsieve.triage.entries import moment
from botsieve.triage.rules import STATE_FILE, RuleSet, address_number
from botsieve.triage.withdrawn import WITHDRAWN

_UNEXPLAINED = "flagged"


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


def kind_text(kind: str) -> str:
    """A learned model says only that it flagged the flows."""
    return "model score" if kind == _UNEXPLAINED else kind


def behaviours(kinds: Iterable[str]) -> str:
    """For a short list, which names a model's score only where there is nothing else."""
    named = dict.fromkeys(kinds)
    return ", ".join(k for k in named if k != _UNEXPLAINED) or ", ".join(map(kind_text, named))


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
    """Whether the rules cover all of its evidence, or a watcher has withdrawn it all."""
    if not incident["evidence"] or WITHDRAWN in incident:
        return bool(incident["status"] == "closed")
    return all(
        allowlist.covers(incident["host"], None if is_spread(p) else p["peer"], p.get("port"))
        for p in incident["evidence"]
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
