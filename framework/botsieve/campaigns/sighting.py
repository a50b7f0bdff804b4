"""What the correlator reads in an incident: the clues that could link it to another."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from enum import IntEnum
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

from botsieve.addresses import address_text, network_range, parse_network
from botsieve.campaigns.rules import Linking
from botsieve.contracts import Event
from botsieve.incidents.rules import MEDIUM, SEVERITIES
from botsieve.placement import ALWAYS_LOCAL, NOT_HOSTS
from botsieve.triage.entries import moment
from botsieve.triage.events import is_spread
from botsieve.triage.rules import address_number

PUBLIC_RESOLVERS = (
    "8.8.8.8 8.8.4.4 2001:4860:4860::/48 1.1.1.0/24 1.0.0.0/24 2606:4700:4700::/48 9.9.9.0/24 "
    "149.112.112.0/24 2620:fe::/48 208.67.222.0/24 208.67.220.0/24 2620:119:35::/48 "
    "2620:119:53::/48"
).split()
"""Those of Google, Cloudflare, Quad9 and OpenDNS."""
_LOOPBACK = ("127.0.0.0/8", "::1/128")
_EVERYONES_PORTS = (53, 123)
"""By UDP: every site shares its provider's resolvers and time servers."""
PERIOD_SPREAD, SIZE_SPREAD = 0.04, 0.10
"""Values within half of this always match, and values further apart than this never do."""
PEER, BEAT, FAMILY = "peer", "beat", "family"
Key = tuple[Any, ...]
"""One of those three kinds, and then what two incidents must have in common."""


class Strength(IntEnum):
    WEAK = 0
    CONFIRMED = 1
    ORDINARY = 2
    """Many of the site's hosts use the peer."""


class Clue(NamedTuple):
    """One channel of an incident."""

    strength: Strength
    ip: str
    port: int | None
    proto: str | None
    period: float | None
    size: float | None


Sample = tuple[tuple[str, int | None, int], object]
"""A flow's peer, the peer's port and the host's port; and its start, which is seldom looked at."""


@dataclass(frozen=True, slots=True, eq=False)
class Sighting:
    id: str
    revision: int
    sensor: str
    host: str
    is_private: bool
    is_open: bool
    level: int
    score: float
    opened: float
    first: float
    last: float
    time: float
    clues: dict[Key, Clue]
    samples: tuple[Sample, ...]


class _Networks:
    def __init__(self, texts: Iterable[str]) -> None:
        self._ranges = [network_range(parse_network(text)) for text in texts]
        self.place = lru_cache(1 << 14)(self._place)

    def _place(self, text: str) -> tuple[str, bool]:
        """An address's usual spelling, and whether it is in one of the networks."""
        number = address_number(text)
        inside = any(first <= number < stop for first, stop in self._ranges)
        return address_text(number.to_bytes(16)), inside


def seconds(time: object) -> float:
    if isinstance(time, str) and time.endswith("Z"):  # As botsieve writes it.
        with suppress(ValueError):
            return datetime.fromisoformat(time).timestamp()
    return moment(time, "the time").timestamp()


def _measured(parts: list[Event], name: str) -> float | None:
    for part in parts:
        if type(value := part.get(name)) in (int, float) and 0 < value < 1e18:  # type: ignore[operator]
            return value
    return None


def _cells(value: float, spread: float) -> tuple[int, int]:
    """Two grids, half a cell apart, so that close values share a cell wherever they fall."""
    half = math.floor(2 * math.log(value) / math.log1p(spread))
    return half, half + 1


class Clues:
    """Reads incidents by one set of rules."""

    def __init__(self, rules: Linking) -> None:
        self._rules, self._private = rules, _Networks(ALWAYS_LOCAL)
        self._unshared = _Networks(
            (*ALWAYS_LOCAL, *NOT_HOSTS, *_LOOPBACK, *PUBLIC_RESOLVERS, *rules.common_peers)
        )

    def sighting(self, event: Event) -> Sighting:
        clues: dict[Key, Clue] = {}
        # Of two clues with one key the stronger is kept, and then the one that is listed first.
        for keys, clue in sorted(self._clues(event), key=lambda one: -one[1].strength)[::-1]:
            clues |= dict.fromkeys(keys, clue)
        host, is_private = self._private.place(event["host"])
        first, last = sorted((seconds(event["first_seen"]), seconds(event["last_seen"])))
        return Sighting(
            event["id"],
            event["revision"],
            event["sensor"],
            host,
            is_private,
            event["status"] == "open",
            SEVERITIES.index(event["severity"]),
            event["score"],
            seconds(event.get("opened") or event["first_seen"]),
            first,
            last,
            seconds(event["time"]),
            clues,
            _samples(event),
        )

    def _clues(self, event: Event) -> Iterator[tuple[Iterable[Key], Clue]]:
        """The peers of a scan or of spam are its victims, and say nothing of who is behind it."""
        channels: dict[tuple[str, int | None], list[Event]] = {}
        for part in event["evidence"]:
            if not is_spread(part):
                channels.setdefault((part["peer"], part.get("port")), []).append(part)
        peers = {(p["ip"], port): p for p in event["peers"][::-1] for port in (None, p.get("port"))}
        for (ip, port), parts in channels.items():
            peer: Event = peers.get((ip, port)) or {"port": port}
            port, proto = peer.get("port"), peer.get("proto")
            ip, is_unshared = self._unshared.place(ip)
            if is_unshared or (port in _EVERYONES_PORTS and proto != "tcp"):
                continue
            period, size = _measured(parts, "period_seconds"), _measured(parts, "bytes")
            clue = Clue(self._strength(event, parts), ip, port, proto, period, size)
            yield [(PEER, ip)], clue
            if clue.strength != Strength.CONFIRMED or not self._rules.behaviour_hours:
                continue
            if isinstance(family := event.get("family"), str):
                yield [(FAMILY, port, proto, family)], clue
            if period and size:
                sent = _measured(parts, "sent_bytes") or size
                grids = (
                    _cells(period, PERIOD_SPREAD),
                    *(_cells(s, SIZE_SPREAD) for s in (size, sent)),
                )
                yield product([BEAT], [port], [proto], *grids), clue

    def _strength(self, event: Event, parts: list[Event]) -> Strength:
        if (_measured(parts, "peer_hosts") or 0) > self._rules.max_peer_hosts:
            return Strength.ORDINARY
        # Two models with the same detector are one witness.
        weights: dict[str, float] = {}
        for part in parts:
            weight = event["score"] if part.get("weight") is None else part["weight"]
            witness = str(part.get("detector", part["kind"]))
            weights[witness] = max(weights.get(witness, 0), min(weight, 1))
        weight = 1 - math.prod(1 - one for one in weights.values()) + 1e-3  # They are rounded.
        is_alert = SEVERITIES.index(event["severity"]) >= MEDIUM
        return Strength(is_alert and weight >= self._rules.confirming_weight)


def _samples(event: Event) -> tuple[Sample, ...]:
    return tuple(
        {
            ((flow["dst_ip"], flow.get("dst_port"), flow["src_port"]), flow["start"]): None
            for flow in event.get("flows") or ()
            if isinstance(flow.get("src_port"), int) and isinstance(flow.get("start"), str)
        }
    )
