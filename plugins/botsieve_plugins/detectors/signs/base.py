"""What the label-free detectors share.

Each adds up points for and against a flow, where 0 is the brink of an alert and one point is
worth a doubling of the evidence. `strength` turns points into a score.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from botsieve import Evidence
from botsieve.arrays import Array
from botsieve.jit import helper
from botsieve.roles import Role

MAIL_PORTS = (25, 465, 587)
HIGH_PORT = 1024
CONTENT = 20_000.0
"""A flow of more bytes carries a page or a file."""
_SWARM_PEERS = 40
_FEW_HOSTS = 8


class Seen(NamedTuple):
    """The behaviour features that these detectors read, a column each."""

    duration_seconds: Array
    sent_packets: Array
    sent_bytes: Array
    received_bytes: Array
    service_port: Array
    is_tcp: Array
    is_udp: Array
    is_unanswered: Array
    is_refused: Array
    is_midstream: Array
    is_outbound: Array
    channel_flows: Array
    channel_age_seconds: Array
    channel_failed_share: Array
    channel_largest_bytes: Array
    usual_bytes: Array
    usual_sent_bytes: Array
    usual_seconds: Array
    channel_minute_flows: Array
    gap_seconds: Array
    gap_jitter: Array
    steady_beats: Array
    beat_seconds: Array
    beat_drift: Array
    beat_size_change: Array
    beat_networks: Array
    peer_hosts: Array
    peer_host_share: Array
    peer_ports: Array
    network_callers: Array
    network_largest_bytes: Array
    host_calls: Array
    host_failed_share: Array
    port_dead_peers: Array
    host_dead_peers: Array
    host_mail_peers: Array
    host_swarm_peers: Array
    host_roles: Array

    @property
    def history(self) -> tuple[Array, Array]:
        return self.channel_flows, self.channel_age_seconds

    @property
    def exchange(self) -> dict[str, Array]:
        """The measurements by which sightings at different sensors are compared."""
        sizes = {"bytes": self.usual_bytes, "sent_bytes": self.usual_sent_bytes}
        return sizes | {"peer_hosts": self.peer_hosts}


class Sign(ABC):
    """`sensitivity` adds that many points to every flow: 1 halves the evidence that it takes."""

    columns = Seen._fields

    def __init__(self, sensitivity: float = 0.0) -> None:
        self.sensitivity = sensitivity

    @abstractmethod
    def describe(self, seen: Seen) -> Sequence[Evidence]: ...

    def strengths(self, weigh: Callable[..., None], seen: Seen, kinds: int) -> Array:
        """Run a kernel, which fills a line for each kind of evidence."""
        out = np.zeros((kinds, len(seen.is_tcp)), np.float32)
        weigh(seen, float(self.sensitivity), out)
        return out

    def observe(self, features: Mapping[str, Array]) -> Sequence[Evidence]:
        columns = (np.ascontiguousarray(features[name], np.float32) for name in self.columns)
        # A read-only column would have the kernels compiled again.
        return self.describe(Seen(*(one if one.flags.writeable else one.copy() for one in columns)))

    def predict_proba(self, X: Array) -> Array:
        found = self.observe(dict(zip(self.columns, np.asarray(X).T, strict=True)))
        scores = np.max([evidence.strength for evidence in found], axis=0)
        return np.column_stack([1 - scores, scores])


def port_set(*ports: int) -> Array:
    flags = np.zeros(1 << 16, np.bool_)
    flags[list(ports)] = True
    return flags


@helper
def on_port(seen: Seen, row: int, ports: Array) -> bool:
    return seen.service_port[row] >= 0 and ports[np.uint16(seen.service_port[row])]  # type: ignore[no-any-return]


@helper
def doublings(value: float, unit: float) -> float:
    """The logarithm to base 2 of `value / unit`, with straight lines between the powers."""
    return np.float32(value / unit).view(np.int32) / (1 << 23) - 127.0


@helper
def excess(value: float, unit: float) -> float:
    """As `doublings`, but 0 below the unit and for an unknown value."""
    return doublings(value, unit) if value > unit else 0.0


@helper
def strength(points: float) -> float:
    """0.25 at -1, 0.5 at 0 and 0.9 at 2.2: the default bounds of the three severities."""
    return 0.5 + 0.5 * points / math.sqrt(points * points + 2.7) if points > -2 else 0.0


@helper
def has_role(seen: Seen, row: int, role: int) -> bool:
    return seen.host_roles[row] > 0 and np.int64(seen.host_roles[row]) & role != 0  # type: ignore[no-any-return]


@helper
def failed(seen: Seen, row: int) -> bool:
    return seen.is_unanswered[row] > 0 or seen.is_refused[row] > 0  # type: ignore[no-any-return]


@helper
def on_web_port(seen: Seen, row: int) -> bool:
    return seen.service_port[row] == 80 or seen.service_port[row] == 443  # type: ignore[no-any-return]


@helper
def in_swarm(seen: Seen, row: int) -> bool:
    """File sharing and calls keep time with, and retry, any number of peers on high ports."""
    return seen.host_swarm_peers[row] >= _SWARM_PEERS and seen.service_port[row] >= HIGH_PORT  # type: ignore[no-any-return]


@helper
def ordinariness(seen: Seen, row: int) -> float:
    """Points against, for a peer that is common here or a host that calls for many people.

    It counts who uses the peer and not for how long, so a bot does not become ordinary by
    having been there from the start, and a few bots may share a controller.
    """
    hosts = seen.peer_hosts[row]
    points: float = 0.6 * doublings(hosts, 1.0) + max(hosts - _FEW_HOSTS, 0.0)
    if hosts >= 3:
        points += 8 * max(seen.peer_host_share[row] - 0.25, 0.0)
    # Neighbours that serve real content make the peer part of a service.
    serves = seen.network_largest_bytes[row] > max(seen.channel_largest_bytes[row], CONTENT)
    crowd = doublings(1 + seen.network_callers[row], 1.0)
    points += min(1 + 0.6 * crowd, 4.0) if serves and crowd > 0 else min(0.2 * crowd, 1.0)
    return points + 3.0 * has_role(seen, row, Role.PROXY.value | Role.GATEWAY.value)
