"""The events that the correlator writes: campaigns, and weak sightings that it has raised."""

import hashlib
from collections.abc import Iterable, Iterator
from statistics import median_low
from typing import Any

from botsieve.campaigns.links import Group, Link
from botsieve.campaigns.sighting import BEAT, PEER, Sighting
from botsieve.contracts import Event
from botsieve.incidents.rules import MEDIUM, SEVERITIES, Rules
from botsieve.summary import counted
from botsieve.times import iso_time
from botsieve.triage.events import endpoint

MAX_INCIDENTS, MAX_MEMBERS, MAX_PEERS = 1000, 20, 10
_PEER_REASONS, _BEHAVIOUR_REASONS, _NAMED = 3, 2, 5


def derived_id(kind: str, incident: str) -> str:
    return hashlib.sha256(ascii((kind, incident)).encode()).hexdigest()[:20]


def _iso(seconds: float) -> str:
    return iso_time(int(seconds * 1000))


def _sensors(sightings: Iterable[Sighting]) -> list[str]:
    return sorted({one.sensor for one in sightings})


def listed(names: list[str]) -> str:
    *first, last = names
    if len(names) > _NAMED:
        first, last = names[: _NAMED - 1], f"{len(names) - _NAMED + 1:,} others"
    return f"{', '.join(first)} and {last}" if first else last


def raised_by(group: Group) -> dict[Sighting, Link]:
    """The group's weak sightings, each with the link that raises it."""
    found: dict[Sighting, Link] = {}
    for link in _widest_first(group.links):
        for one in link.weak:
            if one.level < MEDIUM:
                found.setdefault(one, link)
    return found


def _widest_first(links: Iterable[Link]) -> list[Link]:
    return sorted(links, key=lambda link: (-len(_sensors(link.members)), ascii(link.key)))


def _peer(link: Link) -> dict[str, Any]:
    clue = link.confirming[0].clues[link.key]
    sensors = len(_sensors(link.members))
    return {"ip": clue.ip, "port": clue.port, "proto": clue.proto, "sensors": sensors}


def _peer_reason(link: Link) -> str:
    text = f"{link.key[1]} is confirmed at {listed(_sensors(link.confirming))}"
    return text + (f", and seen weakly at {listed(_sensors(link.weak))}" if link.weak else "")


def _behaviour_reasons(links: list[Link]) -> Iterator[str]:
    """Neighbouring keys link the same hosts, and are told once."""
    told: list[tuple[object, set[Sighting]]] = []
    for link in links:
        if len(told) == _BEHAVIOUR_REASONS:
            return
        kind, port, proto, family, *_ = link.key
        members = set(link.members)
        if any(key == link.key[:3] and members <= others for key, others in told):
            continue
        told.append((link.key[:3], members))
        clues, what = [one.clues[link.key] for one in members], f"are judged to be {family}"
        if kind == BEAT:
            period = median_low(clue.period or 0 for clue in clues)
            size = median_low(clue.size or 0 for clue in clues)
            what = f"exchange about {size:,.0f} bytes every {period:,.0f} s"
        where = proto if port is None else f"port {port}" + (f"/{proto}" if proto else "")
        yield f"hosts at {listed(_sensors(members))} {what}, on {where}"


def campaign_event(group: Group, raised: dict[Sighting, Link]) -> Event:
    """Its id comes from its oldest incident."""
    members = group.members
    links = [link for link in _widest_first(group.links) if len(_sensors(link.members)) > 1]
    by_peer = [link for link in links if link.key[0] == PEER]
    reasons = list(map(_peer_reason, by_peer[:_PEER_REASONS]))
    if len(by_peer) > _PEER_REASONS:
        reasons.append(f"they share {counted(len(by_peer) - _PEER_REASONS, 'more peer')}")
    reasons += _behaviour_reasons([link for link in links if link.key[0] != PEER])
    if raised:
        weak = counted(len(raised), "weak sighting")
        reasons.append(f"shared evidence raised {weak} at {listed(_sensors(raised))}")
    worst = sorted(members, key=lambda one: (-one.level, -one.score))
    families = {link.key[3] for link in links if link.key[0] not in (PEER, BEAT)}
    return {
        "type": "campaign",
        "id": derived_id("campaign", members[0].id),
        "revision": 0,
        "time": _iso(max(one.time for one in members)),
        "status": "open" if any(one.is_open for one in members) else "closed",
        "severity": SEVERITIES[worst[0].level],
        "score": worst[0].score,
        "first_seen": _iso(min(one.first for one in members)),
        "last_seen": _iso(max(one.last for one in members)),
        **({"family": min(families)} if len(families) == 1 else {}),
        "sensors": _sensors(members),
        "hosts": group.hosts,
        "incidents": [one.id for one in members[:MAX_INCIDENTS]],
        "members": [
            {
                "incident": one.id,
                "sensor": one.sensor,
                "host": one.host,
                "severity": SEVERITIES[max(one.level, MEDIUM)],
                "raised": one in raised,
            }
            for one in worst[:MAX_MEMBERS]
        ],
        "peers": list(map(_peer, by_peer[:MAX_PEERS])),
        "reasons": reasons,
        "absorbed": [],
    }


def raised_event(weak: Event, sighting: Sighting, link: Link) -> Event:
    """An incident of the correlator's own. The sensor's stays as it is."""
    witness, clue = link.weak[sighting], sighting.clues[link.key]
    reason = (
        f"raised by shared evidence: its peer {endpoint(clue.ip, clue.port, clue.proto)} is "
        f"confirmed at {witness.sensor}, by the alert on {witness.host}"
    )
    shared = {"kind": "shared", "model": None, "scope": "channel", "peer": clue.ip}
    shared |= {"port": clue.port, "confirmed_at": witness.sensor, "confirmed_by": witness.id}  # type: ignore[dict-item]
    return weak | {
        "id": derived_id("raised", sighting.id),
        "time": _iso(max(sighting.time, witness.opened)),
        "severity": SEVERITIES[MEDIUM],
        "score": max(sighting.score, Rules.medium_weight),
        "reasons": [reason, *weak["reasons"]],
        "evidence": [*weak["evidence"], shared],
        "raises": sighting.id,
    }
