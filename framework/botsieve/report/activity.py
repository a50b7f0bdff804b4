"""Boils a trace down to what the page draws: counts over time, and samples of flows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from botsieve.arrays import Array
from botsieve.contracts import Event
from botsieve.report.trace import Trace, host_key, peer_key, service_key
from botsieve.triage.events import is_spread

BINS = 96
SAMPLE = 2000
START, GAP, SENT, RECEIVED = range(4)


class Sample:
    """Up to `SAMPLE` flows, drawn at random: every nth could lock on to the rhythm it shows."""

    def __init__(self) -> None:
        self.count = 0
        self.rows = np.zeros((0, 4))
        """Of `START`, `GAP`, `SENT` and `RECEIVED`, in random order."""
        self._lots = np.zeros(0)
        self._random = np.random.default_rng(1)
        self._latest = np.nan

    def add(self, calls: Array) -> None:
        if not len(calls):
            return
        calls = calls.take(np.argsort(calls["start"], kind="stable"))
        gaps = np.diff(calls["start"], prepend=self._latest)
        self._latest = np.fmax(self._latest, calls["start"][-1])
        self.count += len(calls)
        rows = np.column_stack([calls["start"], gaps, calls["sent"], calls["received"]])
        lots = self._random.random(len(rows))
        hopeful = lots < (self._lots[-1] if len(self._lots) == SAMPLE else 1)
        lots = np.concatenate([self._lots, lots[hopeful]])
        kept = np.argsort(lots)[:SAMPLE]
        self.rows, self._lots = np.vstack([self.rows, rows[hopeful]])[kept], lots[kept]


@dataclass
class Channel:
    """A host's calls to one peer's port or, with no `ip`, to that port of any peer."""

    ip: str | None
    port: int | None
    proto: str | None
    sample: Sample = field(default_factory=Sample)

    def __post_init__(self) -> None:
        self._peer = self.ip and peer_key(self.ip)
        self._service = service_key(self.proto, self.port)

    def holds(self, calls: Array) -> Any:
        same = calls["service"] == self._service
        return same & (calls["peer"] == self._peer) if self.ip else same


class Activity:
    """One host's. Only a `detailed` host keeps samples."""

    def __init__(self, incident: Event, detailed: bool) -> None:
        self.key = host_key(incident["sensor"], incident["host"])
        peers = [(peer["ip"], peer["port"], peer["proto"]) for peer in incident["peers"]]
        single = {(p["peer"], p["port"]) for p in incident["evidence"] if not is_spread(p)}
        # A scan or a spam run shows only across its peers.
        named = ((ip if (ip, port) in single else None, port, proto) for ip, port, proto in peers)
        self.channels = [Channel(*channel) for channel in dict.fromkeys(named)]
        self.others = Sample()
        self.all_bins, self.named_bins = np.zeros((2, BINS), np.int64)
        self._detailed = detailed

    def add(self, calls: Array, bins: Array) -> None:
        named = np.zeros(len(calls), np.bool_)
        for channel in self.channels:
            named |= (own := channel.holds(calls))
            if self._detailed:
                channel.sample.add(calls[own])
        self.all_bins += np.bincount(bins, minlength=BINS)
        self.named_bins += np.bincount(bins[named], minlength=BINS)
        if self._detailed:
            self.others.add(calls[~named])


def fill(activities: Sequence[Activity], trace: Trace) -> None:
    ordered = sorted(activities, key=lambda activity: activity.key)
    keys = np.array([activity.key for activity in ordered], np.int64)
    for calls in trace.chunks() if ordered else ():
        owners = np.searchsorted(keys[:-1], calls["host"])
        rows = np.flatnonzero(keys[owners] == calls["host"])
        rows = rows[np.argsort(owners[rows].astype(np.int16), kind="stable")]
        edges = np.searchsorted(owners[rows], np.arange(len(keys) + 1))
        calls = calls.take(rows)
        share = (calls["start"] - trace.first) / max(trace.last - trace.first, 1)
        bins = np.minimum((share * BINS).astype(np.int64), BINS - 1)
        for activity, first, stop in zip(ordered, edges[:-1], edges[1:], strict=True):
            if first < stop:
                activity.add(calls[first:stop], bins[first:stop])
