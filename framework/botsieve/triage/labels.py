"""An analyst's verdicts on incidents, with enough of each incident to find its flows again."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from botsieve.contracts import Event
from botsieve.triage.entries import EntryFile, editing, known_keys, moment
from botsieve.triage.events import endpoint
from botsieve.triage.rules import address_number, ports

FILE_NAME, _ENTRY = "labels.toml", "label"
_REQUIRED = ("infected", "host", "first_seen", "last_seen", "peers")
_TRUTHS = {"true": True, "yes": True, "false": False, "no": False}


def _peer(text: object) -> tuple[int, int | None]:
    """An address, with or without a port."""
    address, port = str(text).strip(), ""
    if address.count(":") == 1 or "]:" in address:
        address, _, port = address.rpartition(":")
    return address_number(address.strip("[]")), ports(port)[0] if port else None


@dataclass(frozen=True)
class Label:
    incident: str
    infected: bool
    host: str
    first_seen: datetime
    last_seen: datetime
    peers: tuple[tuple[int, int | None], ...]
    """Addresses as numbers, each with its port if it has one."""

    @classmethod
    def parse(cls, table: object) -> "Label":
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


def record_label(path: Path, incident: Event, infected: bool | None, note: str = "") -> None:
    """Replace the incident's label. None takes it away."""
    peers = [
        endpoint(peer["ip"], peer.get("port") if peer.get("proto") in ("tcp", "udp") else None)
        for peer in incident["peers"]
    ]
    entry: dict[str, Any] = {"incident": incident["id"], "infected": infected}
    entry |= {key: incident[key] for key in ("sensor", "host")}
    for key in ("first_seen", "last_seen"):
        entry[key] = moment(incident[key], key).replace(microsecond=0)
    entry |= {"peers": list(dict.fromkeys(peers))} | ({"note": note} if note else {})
    with editing(path, _ENTRY) as file:
        labels = file.entries(Label.parse)
        earlier = {at for at, label in enumerate(labels) if label.incident == incident["id"]}
        file.change(earlier, [] if infected is None else [entry])
