"""The bounded tables behind the behaviour features: hosts, their channels, peers and networks.

A pair is one host with one peer, on any port. Pairs, peers and networks live only while a channel
refers to them, so the bounds on channels hold for them too.
"""

from typing import Any

import numpy as np

from botsieve.arrays import Array
from botsieve.jit import helper
from botsieve.tables import Handle, Table, evict, find, insert, is_full, next_candidate, remove

GAPS, RHYTHMS, DEAD_PORTS = 8, 4, 4
FORGET_MS = 8 * 86_400_000
"""A channel that was silent this long, or whose times were this far off, is forgotten."""
_ESTABLISHED_FOR_MS = 86_400_000
_CANDIDATES = 8
_PROBES = 4
"""With this many for each new channel, at most a quarter of the table is idle."""

RHYTHM = np.dtype([("period", "f4"), ("size", "f4"), ("regions", "u4"), ("minute", "i4")])
HOST = [
    ("seen", "i8"),  # the sensor's clock, in ms, as all times here are
    ("decayed", "i8"),  # when the fractional counts below last faded
    ("calls", "f4"),
    ("failures", "f4"),
    ("new_peers", "f4"),
    ("web_calls", "f4"),
    ("dead_peers", "f4"),
    ("mail_peers", "f4"),
    ("swarm_peers", "f4"),
    ("peers", "i4"),
    ("dead_ports", "i4", (DEAD_PORTS,)),
    ("dead_counts", "f4", (DEAD_PORTS,)),
    ("serves", "i4"),
    ("high_port", "i4"),  # the last on which it called a new peer
    ("last_dead", "i8"),
    ("channels", "i4"),
    ("newest", "i4"),  # its channels form a ring, in which the oldest follows the newest
    ("rhythms", RHYTHM, (RHYTHMS,)),
    ("clients", "u4", (3,)),  # for each role, a bit for each hash of a client
]
BEAT = np.dtype([(name, "f4") for name in ("period", "steady", "drift", "size", "size_change")])
CHANNEL = [
    ("first", "i8"),
    ("last", "i8"),  # the start of the latest burst
    ("period_start", "i8"),
    ("flows", "i8"),
    ("failures", "i8"),
    ("next", "i4"),
    ("pair", "i4"),
    ("peer", "i4"),
    ("periods", "i4"),
    ("size", "f4"),
    ("size_change", "f4"),
    ("largest", "f4"),
    ("usual_sent", "f4"),
    ("usual_bytes", "f4"),
    ("usual_seconds", "f4"),
    ("minute_flows", "f4"),
    ("run", "f4"),  # from the start of the latest run of bursts to `last`
    ("sizes", "u1"),
    ("gap_count", "u1"),
    ("regions", "u1"),
    ("late", "u1"),  # bursts that were logged after a later one
    ("gaps", "f4", (GAPS,)),  # in ms, newest first
    ("beats", BEAT, (2,)),
]
PAIR = [("uses", "i8")]  # by channels
PEER = [("uses", "i4"), ("network", "i4")]  # by pairs
NETWORK = [("uses", "i4"), ("largest", "f4")]  # by pairs
Tables = tuple[Handle, Handle, Handle, Handle, Handle]


class History:
    def __init__(self, max_hosts: int, max_channels: int) -> None:
        self.tables = {
            "hosts": Table(HOST, max_hosts),
            "channels": Table(CHANNEL, max_channels),
            "pairs": Table(PAIR, max_channels),
            "peers": Table(PEER, max_channels),
            "networks": Table(NETWORK, max_channels),
        }

    def reserve(self, rows: int) -> tuple[Handle, ...]:
        # A flow may add both its ends as hosts.
        return tuple(table.reserve(2 * rows) for table in self.tables.values())

    def get_state(self) -> Any:
        return {name: table.get_state() for name, table in self.tables.items()}

    def set_state(self, state: Any) -> None:
        for name, table in self.tables.items():
            table.set_state(state[name])


@helper
def service_key(host: int, port: int, proto: int) -> int:
    """The third word of a channel's key; the peer's address is the first two."""
    return host << 32 | (port & 0xFFFF) << 8 | proto


@helper
def _prefix(address: Array, ipv4_bits: int, ipv6_bits: int) -> int:
    if address[0]:
        return address[0] & ((1 << ipv6_bits) - 1)  # type: ignore[no-any-return]
    return (address[1] >> 32) & ((1 << ipv4_bits) - 1) | 1 << 62  # type: ignore[no-any-return]


@helper
def region(address: Array) -> int:
    """Addresses in different regions seldom have one owner."""
    return _prefix(address, 16, 32)


@helper
def _unlink(tables: Tables, owner: int, before: int) -> int:
    """Let go of all that the channel after `before` refers to, and give its slot."""
    hosts, channels, pairs, peers, networks = tables
    host, rows = hosts[0][owner], channels[0]
    slot: int = rows[before]["next"]
    channel = rows[slot]
    rows[before]["next"] = channel["next"]
    host["channels"] -= 1
    host["newest"] = before if host["channels"] else 0
    pairs[0][channel["pair"]]["uses"] -= 1
    if not pairs[0][channel["pair"]]["uses"]:
        remove(pairs, channel["pair"])
        host["peers"] -= 1
        peer = peers[0][channel["peer"]]
        peer["uses"] -= 1
        networks[0][peer["network"]]["uses"] -= 1
        if not networks[0][peer["network"]]["uses"]:
            remove(networks, peer["network"])
        if not peer["uses"]:
            remove(peers, channel["peer"])
    return slot


@helper
def _drop_channel(tables: Tables, owner: int, now: int) -> None:
    """Shed a host's oldest channel, sparing a few that are in repeated use."""
    rows, before = tables[1][0], tables[0][0][owner]["newest"]
    for _ in range(_CANDIDATES):
        oldest = rows[rows[before]["next"]]
        if not oldest["gap_count"] or now - oldest["last"] > _ESTABLISHED_FOR_MS:
            break
        before = rows[before]["next"]
    evict(tables[1], _unlink(tables, owner, before))


@helper
def forget_idle(tables: Tables, now: int) -> None:
    """Forget a few idle channels. Called for each new one, it keeps the tables level."""
    hosts, channels = tables[0], tables[1]
    rows = channels[0]
    for _ in range(_PROBES):
        probe = rows[next_candidate(channels)]
        if abs(now - probe["last"]) <= FORGET_MS or probe["k2"] < 0:
            continue
        owner = probe["k2"] >> 32
        host = hosts[0][owner]
        for _ in range(min(host["channels"], _CANDIDATES)):
            oldest = rows[host["newest"]]["next"]
            if abs(now - rows[oldest]["last"]) > FORGET_MS:
                remove(channels, _unlink(tables, owner, host["newest"]))
            elif rows[oldest]["gap_count"]:
                host["newest"] = oldest  # It is in use, and goes to the back.
            else:
                break
        if not host["channels"] and abs(now - host["seen"]) > FORGET_MS:
            remove(hosts, owner)


@helper
def host_slot(tables: Tables, address: Array, now: int) -> int:
    """Find or add a host. A full table forgets the longest silent of a few."""
    hosts = tables[0]
    slot = find(hosts, address[0], address[1], 0)
    if slot:
        return slot
    if is_full(hosts):
        victim = next_candidate(hosts)
        for _ in range(_CANDIDATES - 1):
            other = next_candidate(hosts)
            if hosts[0][other]["seen"] < hosts[0][victim]["seen"]:
                victim = other
        while hosts[0][victim]["channels"]:
            _drop_channel(tables, victim, now)
        evict(hosts, victim)
    return insert(hosts, address[0], address[1], 0)


@helper
def add_channel(tables: Tables, owner: int, peer: Array, key: int, quota: int, now: int) -> int:
    """Add a channel. Room comes from the host itself, or from one that holds more than it does."""
    hosts, channels, pairs, peers, networks = tables
    host = hosts[0][owner]
    if host["channels"] >= quota or is_full(channels):
        victim = owner
        if host["channels"] < quota:
            other = channels[0][next_candidate(channels)]["k2"] >> 32
            if hosts[0][other]["channels"] > host["channels"]:
                victim = other
        _drop_channel(tables, victim, now)
    slot = insert(channels, peer[0], peer[1], key)
    channel = channels[0][slot]
    channel["next"] = slot
    if host["newest"]:
        newest = channels[0][host["newest"]]
        channel["next"], newest["next"] = newest["next"], slot
    host["newest"] = slot
    host["channels"] += 1

    known = find(peers, peer[0], peer[1], 0)
    if not known:
        known, prefix = insert(peers, peer[0], peer[1], 0), _prefix(peer, 24, 48)
        network = find(networks, prefix, 0, 0)
        peers[0][known]["network"] = network if network else insert(networks, prefix, 0, 0)
    channel["peer"] = known
    pair = find(pairs, peer[0], peer[1], owner)
    if not pair:
        pair = insert(pairs, peer[0], peer[1], owner)
        peers[0][known]["uses"] += 1
        networks[0][peers[0][known]["network"]]["uses"] += 1
        host["peers"] += 1
        host["new_peers"] += 1
    channel["pair"] = pair
    pairs[0][pair]["uses"] += 1
    return slot
