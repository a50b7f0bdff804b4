"""The per-flow loop that updates the history and reads the features off it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from botsieve.arrays import Array
from botsieve.jit import helper, kernel
from botsieve.schema import TCP, Direction
from botsieve.tables import find, holds, key_hash, size, warm_index, warm_row, warm_slot
from botsieve_plugins.features.behaviour import columns as to
from botsieve_plugins.features.behaviour.beats import (
    add_beat,
    add_late_beat,
    best_beat,
    change,
    share_beat,
)
from botsieve_plugins.features.behaviour.conduct import (
    add_dead_channel,
    add_outside_peer,
    dead_on_port,
    fade,
)
from botsieve_plugins.features.behaviour.gaps import add_start, measure
from botsieve_plugins.features.behaviour.history import (
    FORGET_MS,
    GAPS,
    Tables,
    add_channel,
    forget_idle,
    host_slot,
    region,
    service_key,
)
from botsieve_plugins.features.behaviour.roles import PROXY, add_client, roles, served
from botsieve_plugins.features.flow import DURATION, RECEIVED_BYTES, REFUSED, SENT_BYTES, UNANSWERED

ROWS_AT_ONCE = 128
_F: Callable[[float], float] = np.float32  # type: ignore[assignment]
_PERIOD_MS = 600_000


@helper
def _warm(tables: Tables, columns: Any, first: int, last: int, work: Array) -> None:
    """Fetch the records that these rows will need, all at once instead of one by one.

    Leave each row's likely host and channel slots in `work`.
    """
    hosts, channels, pairs, peers, networks = tables
    src, dst, port, proto = columns[:4]
    owners, hashes = work[0], work[1]
    for row in range(first, last):
        owner = find(hosts, src[row, 0], src[row, 1], 0)
        key = service_key(owner, port[row], proto[row])
        hashed = key_hash(channels, dst[row, 0], dst[row, 1], key)
        owners[row - first], hashes[row - first] = owner, hashed
        warm_index(channels, hashed)
    for row in range(first, last):
        hashes[row - first] = slot = warm_row(channels, hashes[row - first])
        if not slot:
            warm_index(pairs, key_hash(pairs, dst[row, 0], dst[row, 1], owners[row - first]))
            warm_index(peers, key_hash(peers, dst[row, 0], dst[row, 1], 0))
    for at in range(last - first):
        channel = channels[0][hashes[at]]
        warm_slot(hosts, owners[at])
        warm_slot(pairs, channel["pair"])
        warm_slot(peers, channel["peer"])
    for at in range(last - first):
        warm_slot(networks, peers[0][channels[0][hashes[at]]["peer"]]["network"])


@helper
def _update_channel(channel: Any, start: int, bytes_: float, failed: bool) -> bool:
    """Say whether the flow came on a beat."""
    known_bytes = bytes_ if bytes_ >= 0 else _F(0)
    if not channel["flows"] or abs(start - channel["last"]) > FORGET_MS:
        channel["first"] = channel["last"] = channel["period_start"] = start
        channel["flows"] = channel["failures"] = channel["sizes"] = channel["gap_count"] = 0
        channel["periods"], channel["run"], channel["late"] = 1, 0, 0
        channel["beats"][0]["steady"] = channel["beats"][1]["steady"] = 0
        channel["beats"][0]["size"] = known_bytes
    passed = _F(max(start - channel["last"], 0))
    on_beat = add_beat(channel, start, known_bytes)
    last = channel["last"]
    late = add_start(channel, start)
    if channel["last"] != last:
        channel["minute_flows"] *= _F(math.exp(max(passed * _F(-1 / 60_000), _F(-20))))
    channel["minute_flows"] += _F(last - start < 60_000)
    channel["flows"] += 1
    channel["failures"] += failed
    channel["first"] = min(channel["first"], start)
    new_period = start - channel["period_start"] >= _PERIOD_MS
    channel["periods"] += new_period
    channel["period_start"] = start if new_period else channel["period_start"]
    if bytes_ >= 0:
        step = change(bytes_, channel["size"])
        before = channel["size_change"] if channel["sizes"] > 1 else step
        channel["size_change"] = before + (step - before) * _F(0.25)
        channel["size"], channel["sizes"] = bytes_, min(channel["sizes"] + 1, 2)
        channel["largest"] = max(channel["largest"], bytes_)
    return add_late_beat(channel, known_bytes) if late else on_beat


@helper
def _toward(usual: float, value: float, flows: int) -> float:
    """A median that moves a bounded step a flow. A channel's first flows are often its largest."""
    value = value if value >= 0 else _F(0)
    if flows <= 3:
        return value if flows == 1 else min(usual, value)
    return min(max(value, usual * _F(0.85)), usual * _F(1 / 0.85) + _F(0.5))


@helper
def _update_usual(channel: Any, bytes_: float, sent: float, seconds: float) -> None:
    answered = channel["flows"] - channel["failures"]
    channel["usual_bytes"] = _toward(channel["usual_bytes"], bytes_, answered)
    channel["usual_sent"] = _toward(channel["usual_sent"], sent, answered)
    channel["usual_seconds"] = _toward(channel["usual_seconds"], seconds, answered)


@helper
def _write_channel(out: Array, row: int, channel: Any, start: int) -> None:
    out[to.FLOWS, row] = channel["flows"]
    out[to.AGE, row] = (start - channel["first"]) * 0.001
    out[to.PERIODS, row] = channel["periods"]
    out[to.FAILED, row] = _F(channel["failures"]) / _F(channel["flows"])
    out[to.LARGEST, row] = channel["largest"]
    out[to.USUAL_BYTES, row] = channel["usual_bytes"]
    out[to.USUAL_SENT, row] = channel["usual_sent"]
    out[to.USUAL_SECONDS, row] = channel["usual_seconds"]
    out[to.MINUTE_FLOWS, row] = channel["minute_flows"]
    out[to.SIZE_CHANGE, row] = channel["size_change"] if channel["sizes"] > 1 else np.nan
    beat = best_beat(channel)
    known = _F(1) if beat["steady"] else _F(np.nan)
    out[to.STEADY, row] = beat["steady"]
    out[to.BEAT, row] = beat["period"] / _F(1000) * known
    out[to.DRIFT, row] = beat["drift"] * known
    out[to.BEAT_SIZE_CHANGE, row] = beat["size_change"] * known
    out[to.BEAT_NETWORKS, row] = channel["regions"]


@helper
def _write_host(out: Array, row: int, host: Any, service: int) -> None:
    out[to.HOST_PEERS, row] = host["peers"]
    out[to.NEW_PEERS, row] = host["new_peers"]
    out[to.CALLS, row] = host["calls"]
    out[to.HOST_FAILED, row] = host["failures"] / host["calls"]
    out[to.PORT_DEAD, row] = dead_on_port(host, service)
    out[to.DEAD_PEERS, row] = host["dead_peers"]
    out[to.MAIL_PEERS, row] = host["mail_peers"]
    out[to.SWARM_PEERS, row] = host["swarm_peers"]
    out[to.ROLES, row] = roles(host)


@kernel
def fill(tables: Tables, quota: int, columns: Any, out: Array, work: Array, gaps: Array) -> None:
    hosts, channels, pairs, peers, networks = tables
    src, dst, ports, protos, direction, starts, clock, stray = columns
    counts = work[2]
    for first in range(0, len(ports), ROWS_AT_ONCE):
        last = min(first + ROWS_AT_ONCE, len(ports))
        _warm(tables, columns, first, last, work)
        for row in range(np.uint64(first), np.uint64(last)):
            at = row - np.uint64(first)
            now, start, port, proto = (
                clock[row] // 1000,
                starts[row] // 1000,
                ports[row],
                protos[row],
            )
            internal = direction[row] == Direction.INTERNAL.value
            failed = (out[UNANSWERED, row] > 0) | (out[REFUSED, row] > 0)
            via_proxy = False
            if (internal | (direction[row] == Direction.INBOUND.value)) & ~failed & ~stray[row]:
                role = served(port, proto, internal)
                if role >= 0:
                    server = hosts[0][host_slot(tables, dst[row], now)]
                    server["seen"] = now
                    add_client(server, role, src[row])
                    via_proxy = (1 << role) & roles(server) == PROXY
            if direction[row] > Direction.INTERNAL.value or stray[row]:
                for column in range(to.FIRST, to.STOP):
                    out[column, row] = np.nan
                counts[at] = 0
                continue

            owner = work[0, at]
            if not holds(hosts, owner, src[row, 0], src[row, 1], 0):
                owner = host_slot(tables, src[row], now)
            host = hosts[0][owner]
            fade(host, now)
            key = service_key(owner, port, proto)
            slot = work[1, at]
            if not holds(channels, slot, dst[row, 0], dst[row, 1], key):
                slot = find(channels, dst[row, 0], dst[row, 1], key)
            if not slot:
                slot = add_channel(tables, owner, dst[row], key, quota, now)
            channel = channels[0][slot]
            peer = peers[0][channel["peer"]]
            network = networks[0][peer["network"]]
            service = key & 0xFFFFFF | internal << 24
            if not channel["flows"]:
                dead = failed & (internal | (network["largest"] == 0))
                if dead:
                    add_dead_channel(host, service)
                if not internal and pairs[0][channel["pair"]]["uses"] == 1:
                    add_outside_peer(host, port, proto, start, dead)

            bytes_ = out[SENT_BYTES, row] + max(_F(0), out[RECEIVED_BYTES, row])
            if _update_channel(channel, start, bytes_, failed) & ~internal:
                beat = best_beat(channel)
                if beat["steady"] >= 2:
                    channel["regions"] = share_beat(host, beat, region(dst[row]), now)
            if not failed:
                _update_usual(channel, bytes_, out[SENT_BYTES, row], out[DURATION, row])
                network["largest"] = max(network["largest"], _F(1), bytes_)
                host["web_calls"] += _F((proto == TCP) & ((port == 80) | (port == 443)))
            host["calls"] += _F(1)
            host["failures"] += _F(failed)

            _write_channel(out, row, channel, start)
            _write_host(out, row, host, service)
            out[to.PEER_HOSTS, row] = peer["uses"]
            out[to.PEER_SHARE, row] = _F(peer["uses"]) / _F(size(hosts))
            out[to.PEER_PORTS, row] = pairs[0][channel["pair"]]["uses"]
            out[to.NETWORK_CALLERS, row] = network["uses"] - peer["uses"]
            out[to.NETWORK_LARGEST, row] = network["largest"]
            out[to.VIA_PROXY, row] = via_proxy
            counts[at] = channel["gap_count"]
            for line in range(GAPS):
                gaps[line, at] = channel["gaps"][line]
            if channel["flows"] == 1:
                forget_idle(tables, now)
        measure(gaps, counts, out[to.GAP][first:last], out[to.JITTER][first:last])
