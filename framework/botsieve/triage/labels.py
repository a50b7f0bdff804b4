"""An analyst's verdicts on incidents, with enough of each incident to find its flows again."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from botsieve.contracts import Event
from botsieve.triage.entries import EntryFile, editing, known_keys, moment
from botsieve.triage.events import endpoint, is_spread
from botsieve.triage.rules import address_number, ports

FILE_NAME, _ENTRY = "labels.toml", "label"
_REQUIRED = ("infected", "host", "first_seen", "last_seen", "peers")
_ANY = "*"
_EVERYDAY_PORTS = None, 53, 80, 123, 443
"""A host's other calls to these are mostly its user's."""
_TRUTHS = {"true": True, "yes": True, "false": False, "no": False}


def _peer(text: object) -> tuple[int | None, int | None]:
    """An address, with or without a port, or `*` with one."""
    address, port = str(text).strip(), ""
    if address.count(":") == 1 or "]:" in address:
        address, _, port = address.rpartition(":")
    first, last = ports(port) if port else (None, None)
    if first != last:
        raise ValueError(f"peer {text!r:.60} has a range of ports; give one port, or none")
    return None if port and address == _ANY else address_number(address.strip("[]")), first


@dataclass(frozen=True)
class Label:
    incident: str
    infected: bool
    host: str
    first_seen: datetime
    last_seen: datetime
    peers: tuple[tuple[int | None, int | None], ...]
    """Addresses as numbers, each with its port. None stands for any."""

    @classmethod
    def parse(cls, table: object) -> Label:
        given = known_keys(table, (*_REQUIRED, "incident", "sensor", "note"))
        if missing := [key for key in _REQUIRED if key not in given]:
            raise ValueError(f"{missing[0]!r} is missing")
        if (infected := _TRUTHS.get(str(given["infected"]).strip().lower())) is None:
            raise ValueError(f"infected must be true or false, not {given['infected']!r:.60}")
        address_number(host := str(given["host"]).strip())
        first, last = (moment(given[key], key) for key in ("first_seen", "last_seen"))
        if last < first:
            raise ValueError("last_seen is before first_seen")
        peers = given["peers"] if isinstance(given["peers"], list) else [given["peers"]]
        incident = str(given.get("incident", "")).strip().lower()
        return cls(incident, infected, host, first, last, tuple(map(_peer, peers)))


def read_labels(path: Path) -> list[Label]:
    return EntryFile(path, _ENTRY).entries(Label.parse)


def _peers(incident: Event) -> list[str]:
    """A scan or a spam run names only a sample of its peers, so its port stands for the rest."""
    spread = {(one.get("peer"), one.get("port")) for one in incident["evidence"] if is_spread(one)}
    peers = []
    for peer in incident["peers"]:
        port = peer.get("port") if peer.get("proto") in ("tcp", "udp") else None
        peers.append(endpoint(peer["ip"], port))
        if (peer["ip"], port) in spread and port not in _EVERYDAY_PORTS:
            peers.append(endpoint(_ANY, port))
    return list(dict.fromkeys(peers))


def record_label(path: Path, incident: Event, infected: bool | None, note: str = "") -> None:
    """Replace the incident's label. None takes it away."""
    entry: dict[str, Any] = {"incident": incident["id"], "infected": infected}
    entry |= {key: incident[key] for key in ("sensor", "host")}
    for key in ("first_seen", "last_seen"):
        entry[key] = moment(incident[key], key).replace(microsecond=0)
    entry |= {"peers": _peers(incident)} | ({"note": note} if note else {})
    with editing(path, _ENTRY) as file:
        labels = file.entries(Label.parse)
        earlier = {at for at, label in enumerate(labels) if label.incident == incident["id"]}
        file.change(earlier, [] if infected is None else [entry])
