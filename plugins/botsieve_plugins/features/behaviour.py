"""Features of a flow together with what its channel and host did before."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from botsieve import Evidence, Feature
from botsieve.arrays import Array, address_words, numbers
from botsieve.errors import SettingsError
from botsieve.jit import helper, kernel
from botsieve.schema import Direction
from botsieve.tables import find, holds, key_hash, warm_index, warm_row
from botsieve_plugins.features import flow
from botsieve_plugins.features.flow import RECEIVED_BYTES, REFUSED, SENT_BYTES, UNANSWERED
from botsieve_plugins.features.history import (
    GAPS,
    History,
    Tables,
    add_channel,
    host_slot,
    service_key,
)
from botsieve_plugins.features.rhythm import add_start, measure

HISTORY_FEATURES = (
    Feature("channel_flows", "flows", "Flows on this channel so far, this one included"),
    Feature("channel_age_seconds", "s", "From its first flow to its latest burst"),
    Feature("channel_periods", "count", "Separate 10-minute periods in which it was used"),
    Feature("channel_failed_share", "share", "Its flows that were unanswered or refused"),
    Feature("gap_seconds", "s", "Median of the last 8 gaps between its bursts"),
    Feature("gap_jitter", "share", "Their median distance from that median, relative to it"),
    Feature("size_change", "share", "Moving mean of the change in size from one flow to the next"),
    Feature("peer_hosts", "hosts", "Local hosts that have called this peer"),
    Feature("host_peers", "peers", "Peers that the host has called"),
    Feature("host_new_peers", "peers", "Those first called lately (fades over 10 minutes)"),
    Feature("host_calls", "flows", "Flows that the host started lately"),
    Feature("host_failed_share", "share", "Those that were unanswered or refused"),
)
_FIRST = len(flow.FEATURES)
(
    _FLOWS, _AGE, _PERIODS, _FAILED, _GAP, _JITTER, _SIZE_CHANGE, _PEER_HOSTS, _HOST_PEERS,
    _NEW_PEERS, _CALLS, _HOST_FAILED,
) = range(_FIRST, _FIRST + len(HISTORY_FEATURES))  # fmt: skip

_PERIOD_MS = 600_000
_FADE_MS, _FADE_STEP_MS = 600_000, 10_000
_FORGET_MS = 30 * 86_400_000
"""A channel that was silent this long, or whose times were this far off, starts afresh."""
_ROWS_AT_ONCE = 128


@helper
def _warm(tables: Tables, columns: Any, first: int, last: int, work: Array) -> None:
    """Fetch the records that these rows will need, all at once instead of one by one.

    Leave each row's likely host and channel slots in `work`.
    """
    hosts, channels, pairs, peers = tables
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


@helper
def _update_host(host: Any, now: int) -> None:
    host["seen"] = now
    if abs(now - host["decayed"]) >= _FADE_STEP_MS:
        factor = math.exp(np.float32(-abs(now - host["decayed"]) / _FADE_MS))
        host["calls"] *= factor
        host["failures"] *= factor
        host["new_peers"] *= factor
        host["decayed"] = now


@helper
def _update_channel(channel: Any, start: int, size: float, failed: bool) -> None:
    if not channel["flows"] or abs(start - channel["last"]) > _FORGET_MS:
        channel["first"] = channel["last"] = channel["period_start"] = start
        channel["flows"] = channel["failures"] = channel["sizes"] = channel["gap_count"] = 0
        channel["periods"] = 1
    add_start(channel, start)
    channel["flows"] += 1
    channel["failures"] += failed
    channel["first"] = min(channel["first"], start)
    new_period = start - channel["period_start"] >= _PERIOD_MS
    channel["periods"] += new_period
    channel["period_start"] = start if new_period else channel["period_start"]
    if size >= 0:
        change = abs(size - channel["size"]) / max(size, channel["size"], np.float32(1))
        before = channel["size_change"] if channel["sizes"] > 1 else change
        channel["size_change"] = before + (change - before) * np.float32(0.25)
        channel["size"], channel["sizes"] = size, min(channel["sizes"] + 1, 2)


@kernel
def _fill(tables: Tables, quota: int, columns: Any, out: Array, work: Array, gaps: Array) -> None:
    hosts, channels, _, peers = tables
    src, dst, port, proto, direction, starts, clock, stray = columns
    counts = work[2]
    for first in range(0, len(port), _ROWS_AT_ONCE):
        last = min(first + _ROWS_AT_ONCE, len(port))
        _warm(tables, columns, first, last, work)
        for row in range(np.uint64(first), np.uint64(last)):
            at = row - np.uint64(first)
            if direction[row] > Direction.INTERNAL.value or stray[row]:
                for column in range(_FIRST, _HOST_FAILED + 1):
                    out[column, row] = np.nan
                counts[at] = 0
                continue
            now = clock[row] // 1000
            owner = work[0, at]
            if not holds(hosts, owner, src[row, 0], src[row, 1], 0):
                owner = host_slot(tables, src[row], now)
            host = hosts[0][owner]
            _update_host(host, now)
            key = service_key(owner, port[row], proto[row])
            slot = work[1, at]
            if not holds(channels, slot, dst[row, 0], dst[row, 1], key):
                slot = find(channels, dst[row, 0], dst[row, 1], key)
            if not slot:
                slot = add_channel(tables, owner, dst[row], key, quota, now)
            channel = channels[0][slot]
            failed = out[UNANSWERED, row] + out[REFUSED, row] > 0
            size = out[SENT_BYTES, row] + out[RECEIVED_BYTES, row]
            _update_channel(channel, starts[row] // 1000, size, failed)
            host["calls"] += np.float32(1)
            host["failures"] += np.float32(failed)

            out[_FLOWS, row] = channel["flows"]
            out[_AGE, row] = (channel["last"] - channel["first"]) * 0.001
            out[_PERIODS, row] = channel["periods"]
            out[_FAILED, row] = np.float32(channel["failures"]) / np.float32(channel["flows"])
            out[_SIZE_CHANGE, row] = channel["size_change"] if channel["sizes"] > 1 else np.nan
            out[_PEER_HOSTS, row] = peers[0][channel["peer"]]["uses"]
            out[_HOST_PEERS, row] = host["peers"]
            out[_NEW_PEERS, row] = host["new_peers"]
            out[_CALLS, row] = host["calls"]
            out[_HOST_FAILED, row] = host["failures"] / host["calls"]
            counts[at] = channel["gap_count"]
            for line in range(GAPS):
                gaps[line, at] = channel["gaps"][line]
        measure(gaps, counts, out[_GAP][first:last], out[_JITTER][first:last])


class Behaviour(flow.Flow):
    """History belongs to flows that a local host starts; for any other it is unknown."""

    needs = (*flow.Flow.needs, "src_ip", "dst_ip", "start", "clock", "stray")  # type: ignore[assignment]
    features = flow.FEATURES + HISTORY_FEATURES

    def __init__(
        self,
        max_hosts: int = 262_144,
        max_channels: int = 1_048_576,
        max_channels_per_host: int = 16_384,
    ) -> None:
        if not all(1 <= n <= 1 << 28 for n in (max_hosts, max_channels, max_channels_per_host)):
            raise SettingsError(f"features 'behaviour': each bound must be from 1 to {1 << 28:,}")
        self.max_channels_per_host = max_channels_per_host
        self._history = History(max_hosts, max_channels)

    def transform(self, flows: pa.RecordBatch) -> Array:
        X = super().transform(flows)
        others = ("dst_port", "proto", "direction", "start", "clock", "stray")
        columns = (
            address_words(flows["src_ip"]),
            address_words(flows["dst_ip"]),
            *(numbers(flows[name]) for name in others),
        )
        work = np.zeros((3, _ROWS_AT_ONCE), np.int64)
        gaps = np.zeros((GAPS, _ROWS_AT_ONCE), np.float32)
        tables = self._history.reserve(flows.num_rows)
        _fill(tables, self.max_channels_per_host, columns, X.T, work, gaps)  # type: ignore[arg-type]
        return X

    def evidence(self, X: Array, flows: pa.RecordBatch) -> Sequence[Evidence]:
        regular, dead = X[:, _JITTER] <= 0.2, X[:, _FAILED] >= 0.8
        rhythm = {"period_seconds": X[:, _GAP], "jitter": X[:, _JITTER]}
        failures = {"failed_share": X[:, _FAILED]}
        beat = "lately one every {period_seconds:.0f} s (jitter {jitter:.0%})"
        fail = "{failed_share:.0%} of all calls to it unanswered or refused"
        return (  # Of equally strong kinds, the first is reported.
            Evidence("beacon", regular & dead, f"{beat}, {fail}", rhythm | failures),
            Evidence("beacon", regular, beat, rhythm),
            Evidence("dead-peer", dead, fail, failures),
            Evidence(
                "repeated",
                X[:, _GAP] > 0,
                "lately a median of {gap_seconds:.0f} s apart",
                {"gap_seconds": X[:, _GAP]},
            ),
        )

    def shed(self) -> Mapping[str, int]:
        return {name: self._history.tables[name].shed for name in ("hosts", "channels")}

    def get_state(self) -> Any:
        return self._history.get_state()

    def set_state(self, state: Any) -> None:
        self._history.set_state(state)
