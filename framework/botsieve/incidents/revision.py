"""Turns a snapshot of a host's record into an incident event."""

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from botsieve.addresses import address_text
from botsieve.contracts import Event
from botsieve.incidents.evidence import Kind
from botsieve.incidents.records import HOST, ID_BYTES, SAMPLE_IDS, SUSPECT
from botsieve.incidents.rules import SEVERITIES, Rules
from botsieve.schema import PROTOCOLS, TCP, UDP
from botsieve.summary import counted
from botsieve.tables import record_type
from botsieve.times import iso_time

MAX_PEERS = 10
MAX_REASONS = 5
_RECORD = record_type(HOST)


class Context(NamedTuple):
    sensor: str
    rules: Rules
    kinds: dict[int, Kind]


@dataclass
class _Suspect:
    """The fields of a `SUSPECT` record, in order."""

    flows: int
    first: int
    last: int
    raised: int
    lowered: int
    flagged: int
    strength: float
    peak: float
    kind: int
    measurements: Any
    peer: Any
    port: int
    proto: int
    ids: Any

    @cached_property
    def ip(self) -> str:
        return address_text(self.peer.tobytes())

    @property
    def endpoint(self) -> str:
        if self.proto not in (TCP, UDP) or self.port < 0:
            return f"{self.ip} ({PROTOCOLS[self.proto]})"
        address = f"[{self.ip}]" if ":" in self.ip else self.ip
        return f"{address}:{self.port}/{PROTOCOLS[self.proto]}"

    @property
    def flow_ids(self) -> list[str]:
        cells = self.ids.reshape(SAMPLE_IDS, ID_BYTES)
        return [text for cell in cells if (text := cell.tobytes().rstrip(b"\0").decode())]


class Revision:
    """An incident as it stood after one flow. Most are replaced before anyone asks for text."""

    def __init__(self, snapshot: bytes, context: Context) -> None:
        self._record = np.frombuffer(snapshot, _RECORD)[0]
        self._address, self._context = snapshot[:16], context
        self.key = context.sensor, self._address
        """The same for all revisions about one host."""

    @property
    def host(self) -> str:
        return address_text(self._address)

    @property
    def sensor(self) -> str:
        return self._context.sensor

    @cached_property
    def level(self) -> int:
        """The severity, as an index into `SEVERITIES`."""
        return int(self._record["severity"])

    @cached_property
    def _suspects(self) -> list[_Suspect]:
        """Worst first. Those below the low weight are shown only where there are no others."""
        records = self._record["suspects"].tolist()
        keys = self._record["keys"].tolist()
        suspects = [_Suspect(*fields) for key, fields in zip(keys, records, strict=True) if key]
        suspects.sort(key=lambda suspect: -suspect.peak)
        return [one for one in suspects if one.peak >= self._context.rules.low_weight] or suspects

    @cached_property
    def score(self) -> float:
        """The mean score of the flagged flows, discounted while there is little evidence."""
        record, rules = self._record, self._context.rules
        amount = max(
            max((suspect.peak for suspect in self._suspects), default=0) / rules.medium_weight,
            float(record["peak_breadth"]) / rules.medium_breadth,
        )
        return round(float(record["strength"] / record["flagged"]) * amount / (amount + 0.5), 3)

    def _measurements(self, suspect: _Suspect) -> dict[str, float]:
        names = self._context.kinds[suspect.kind].measurements
        return dict(zip(names, suspect.measurements.tolist(), strict=False))

    def _reason(self, suspect: _Suspect) -> str:
        flagged = "all" if suspect.flagged == suspect.flows else f"{suspect.flagged:,}"
        seen = self._context.kinds[suspect.kind].sentence.format_map(self._measurements(suspect))
        return (
            f"{counted(suspect.flows, 'connection')} to {suspect.endpoint} from "
            f"{iso_time(suspect.first)} to {iso_time(suspect.last)}, {flagged} flagged"
            f"{': ' if seen else ''}{seen}"
        )

    @cached_property
    def _breadth(self) -> int:
        """The host's peak breadth if it is enough to mention, or 0."""
        breadth = self._record["peak_breadth"]
        return round(breadth) if breadth >= self._context.rules.low_breadth else 0

    def reasons(self, limit: int = MAX_REASONS) -> list[str]:
        suspects, rules = self._suspects[:limit], self._context.rules
        reasons = list(map(self._reason, suspects))
        if self._breadth:
            text = f"flagged connections to about {self._breadth:,} peers or ports within an hour"
            share = self._breadth / rules.medium_breadth
            stronger = sum(
                suspect.peak >= max(share * rules.medium_weight, rules.low_weight)
                for suspect in suspects
            )
            reasons.insert(stronger, text)
        return reasons[:limit]

    def _evidence(self, suspect: _Suspect) -> dict[str, Any]:
        kind = self._context.kinds[suspect.kind]
        return {
            name: float(f"{value:.6g}") if math.isfinite(value) else None
            for name, value in self._measurements(suspect).items()
        } | {
            "kind": kind.name,
            "model": kind.model,
            "detector": kind.detector,
            "peer": suspect.ip,
            "port": suspect.port if suspect.port >= 0 else None,
            "strength": round(suspect.strength / suspect.flagged, 3),
            "flagged_flows": suspect.flagged,
        }

    def event(self) -> Event:
        record, suspects = self._record, self._suspects
        peers: dict[object, dict[str, Any]] = {}
        evidence = list(map(self._evidence, suspects))
        for suspect, seen in zip(suspects, evidence, strict=True):
            peer = {"ip": suspect.ip, "port": seen["port"], "proto": PROTOCOLS[suspect.proto]}
            peers.setdefault(tuple(peer.values()), peer | {"flows": suspect.flows})
        if self._breadth:
            evidence.append(
                {"kind": "breadth", "model": None, "peer": None, "channels": self._breadth}
            )
        identity = f"{self.sensor}\n{self.host}\n{record['opened'] // 1000}"
        return {
            "type": "incident",
            "id": hashlib.sha256(identity.encode()).hexdigest()[:20],
            "revision": int(record["revision"]),
            "time": iso_time(int(record["revised"])),
            "status": "open",
            "sensor": self.sensor,
            "host": self.host,
            "severity": SEVERITIES[self.level],
            "score": self.score,
            "first_seen": iso_time(int(record["first"])),
            "last_seen": iso_time(int(record["last"])),
            "flagged_flows": int(record["flagged"]),
            "peers": list(peers.values())[:MAX_PEERS],
            "reasons": self.reasons(),
            "evidence": evidence,
            "flow_ids": list(dict.fromkeys(i for suspect in suspects for i in suspect.flow_ids)),
        }


assert tuple(_Suspect.__annotations__) == SUSPECT.names
