"""Turns a snapshot of a host's record into an incident event."""

import hashlib
import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from botsieve.addresses import address_text
from botsieve.contracts import Event
from botsieve.incidents.evidence import Kind
from botsieve.incidents.finding import Finding
from botsieve.incidents.records import ALLOWED, HOST, SUPPORTING
from botsieve.incidents.rules import SEVERITIES, Rules
from botsieve.incidents.severity import breadth_weight
from botsieve.tables import record_type
from botsieve.times import iso_time

MAX_PEERS = 10
MAX_REASONS = 5
_RECORD = record_type(HOST)


class Context(NamedTuple):
    sensor: str
    rules: Rules
    kinds: dict[int, Kind]
    knows_outside: bool
    """Otherwise a peer may be the site's own server, and none is called a controller."""


def _weight(case: list[Finding]) -> float:
    return 1 - math.prod(1 - finding.peak for finding in case)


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
    def score(self) -> float:
        return round(float(self._record["score"]), 3)

    @property
    def closed(self) -> bool:
        return bool(self._record["closed"])

    @cached_property
    def _places(self) -> list[list[int]]:
        """The suspects of each channel, worst first. Weak ones show only where none is strong."""
        record, low = self._record, self._context.rules.low_weight
        suspects = record["suspects"]
        columns = record["keys"], record["channels"], suspects["peak"], suspects["traits"]
        groups: dict[int, list[tuple[int, float, int]]] = {}
        for place, (key, channel, peak, traits) in enumerate(
            zip(*(column.tolist() for column in columns), strict=True)
        ):
            if key:
                groups.setdefault(channel or key, []).append((traits & SUPPORTING, -peak, place))
        flows = suspects["flows"].tolist()
        ranked = [
            (round(1 - math.prod(1 + peak for _, peak, _ in group), 2), flows[group[0][2]], group)
            for group in map(sorted, groups.values())
            if not group[0][0] and record["closed"] != ALLOWED
        ]
        ranked.sort(reverse=True)
        shown = [case for case in ranked if case[0] >= low] or ranked
        return [[place for *_, place in group] for *_, group in shown]

    def _cases(self, limit: int | None = None) -> list[list[Finding]]:
        suspects, kinds = self._record["suspects"], self._context.kinds
        return [[Finding(suspects[at], kinds) for at in case] for case in self._places[:limit]]

    @cached_property
    def _breadth(self) -> tuple[int, float]:
        """The host's peak breadth and its weight, if that is enough to mention."""
        breadth, rules = float(self._record["peak_breadth"]), self._context.rules
        weight = breadth_weight(breadth, rules.bounds)
        return (round(breadth), weight) if weight >= rules.low_weight - 1e-3 else (0, 0.0)

    def reasons(self, limit: int = MAX_REASONS) -> list[str]:
        return self._reasons(self._cases(limit))[:limit]

    def _reasons(self, cases: list[list[Finding]]) -> list[str]:
        if self._record["closed"] == ALLOWED:
            return ["what it rested on is now allowed"]
        reasons = [case[0].reason([finding.sentence for finding in case]) for case in cases]
        channels, weight = self._breadth
        if channels:
            text = f"flagged connections to about {channels:,} peers or ports within an hour"
            reasons.insert(sum(_weight(case) >= weight for case in cases), text)
        return reasons

    def _peer(self, case: list[Finding]) -> dict[str, Any]:
        named = self._context.knows_outside and any(one.names_controller for one in case)
        control = named and _weight(case) >= self._context.rules.medium_weight
        return case[0].peer() | {"control": control}

    def event(self) -> Event:
        record, cases = self._record, self._cases()
        findings = [finding for case in cases for finding in case]
        peers: dict[object, dict[str, Any]] = {}
        for peer in map(self._peer, cases):
            peers.setdefault((peer["ip"], peer["port"], peer["proto"]), peer)
        evidence = [finding.evidence() for finding in findings]
        channels, weight = self._breadth
        if channels:
            about = {"kind": "breadth", "model": None, "scope": "host", "peer": None}
            evidence.append(about | {"weight": round(weight, 3), "channels": channels})
        flows = [flow for case in cases[:MAX_PEERS] for flow in case[0].flows(self._address)]
        opened = int(record["opened"])
        identity = f"{self.sensor}\n{self.host}\n{opened // 1000}"
        return {
            "type": "incident",
            "id": hashlib.sha256(identity.encode()).hexdigest()[:20],
            "revision": int(record["revision"]),
            "time": iso_time(int(record["revised"])),
            "status": "closed" if self.closed else "open",
            "sensor": self.sensor,
            "host": self.host,
            "severity": SEVERITIES[self.level],
            "score": self.score,
            **next(({"family": seen["family"]} for seen in evidence if "family" in seen), {}),
            "opened": iso_time(opened),
            "first_seen": iso_time(min([opened, *(finding.first for finding in findings)])),
            "last_seen": iso_time(max([opened, *(finding.last for finding in findings)])),
            "flagged_flows": int(record["flagged"]),
            "peers": list(peers.values())[:MAX_PEERS],
            "reasons": self._reasons(cases[:MAX_REASONS])[:MAX_REASONS],
            "evidence": evidence,
            "flow_ids": list(dict.fromkeys(filter(None, (flow["flow_id"] for flow in flows)))),
            "flows": flows,
        }
