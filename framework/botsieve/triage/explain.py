"""Gathers from the logs what stands behind a host's incidents."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from botsieve.arrays import numbers, to_arrow
from botsieve.contracts import Event, Wanted
from botsieve.export import plain_batch
from botsieve.inputs import Inputs
from botsieve.reading.logfile import LogFile
from botsieve.reading.sensors import Naming
from botsieve.schema import ADDRESS, FLOW_COLUMNS, IDENTITY
from botsieve.settings import DEFAULT_SENSOR, url_scheme
from botsieve.tailing.places import Place
from botsieve.times import iso_times
from botsieve.triage.entries import moment
from botsieve.triage.names import peer_names
from botsieve.triage.rules import address_number

_WANTED = Wanted(IDENTITY, tuple(name for name in FLOW_COLUMNS if not name.endswith("_local")))
_DETAILS = "names", "logged_flows", "latest_flows"
_LOOKUP_SECONDS, _ROTATION_SECONDS = 3600, 2 * 86_400
"""How long before a call its name was looked up, and how long after it its log was closed."""
Channel = tuple[str, int | None, str | None]


def _channel(peer: dict[str, Any]) -> Channel:
    return peer["ip"], peer.get("port"), peer.get("proto")


def _address(text: str) -> pa.Scalar:
    return pa.scalar(address_number(text).to_bytes(16), ADDRESS)


class _Latest:
    """Each channel's number of flows from one host, and the last few."""

    def __init__(self, host: str, channels: set[Channel], limit: int) -> None:
        self._host, self._limit = _address(host), limit
        self.counts = dict.fromkeys(channels, 0)
        self._kept: dict[Channel, pa.RecordBatch] = {}

    def add(self, flows: pa.RecordBatch) -> None:
        flows = flows.filter(pc.equal(flows["src_ip"], self._host))
        for channel in self.counts if flows.num_rows else ():
            ip, port, proto = channel
            own = flows.filter(pc.equal(flows["dst_ip"], _address(ip)))
            if proto:
                own = own.filter(pc.equal(own["proto"].cast(pa.string()), proto))
            if port is not None and proto in (None, "tcp", "udp"):
                own = own.filter(pc.equal(own["dst_port"], port))
            if own.num_rows:
                self.counts[channel] += own.num_rows
                if channel in self._kept:
                    own = pa.concat_batches([self._kept[channel], own])
                order = np.argsort(numbers(own["start"]), kind="stable")
                self._kept[channel] = own.take(to_arrow(order[max(len(order) - self._limit, 0) :]))

    def rows(self, channel: Channel) -> list[dict[str, Any]]:
        return _rows(self._kept[channel]) if channel in self._kept else []


def _latest_flows(
    incident: Event, channels: set[Channel], files: list[LogFile], inputs: Inputs, limit: int
) -> _Latest:
    """An input may hold several sensors' flows, and two sites may use one address.

    Where no flow names the incident's sensor, the user gave the whole input that name.
    """
    own, whole = (_Latest(incident["host"], channels, limit) for _ in range(2))
    names, is_named = (incident["sensor"], incident["sensor"].partition("/")[2]), False
    shares = inputs.split_sensors({DEFAULT_SENSOR: files})
    for share, data in shares.items():
        if share in (*names, DEFAULT_SENSOR) or len(shares) == 1:
            naming = Naming(DEFAULT_SENSOR, (), ())
            for name, flows in inputs.open_named(share, data, _WANTED, naming)[0]:
                is_named |= name in names
                (own if name in names else whole).add(flows)
    return own if is_named else whole


def _rows(flows: pa.RecordBatch) -> list[dict[str, Any]]:
    plain = plain_batch("", flows).drop_columns(["sensor"])
    at = plain.schema.get_field_index("start")
    return list(plain.set_column(at, "start", iso_times(plain["start"])).to_pylist())


def without_details(incident: Event) -> Event:
    """An events file may hold an earlier explanation, which nothing has checked."""
    peers = [{k: v for k, v in peer.items() if k not in _DETAILS} for peer in incident["peers"]]
    return incident | {"peers": peers}


def _rotated(incidents: Sequence[Event], paths: Sequence[str], state: Path) -> list[str]:
    """The files that a watcher would find for these PATHs, and that were written meanwhile."""
    times = [moment(one[key], key) for one in incidents for key in ("first_seen", "last_seen")]
    since, until = min(times).timestamp() - _LOOKUP_SECONDS, max(times).timestamp()
    is_open = any(one["status"] == "open" for one in incidents)
    return [
        one.path
        for path in paths
        if not url_scheme(path)
        for one in Place(path, state, since).look(())
        if since <= one.status.st_mtime
        and (is_open or one.status.st_mtime <= until + _ROTATION_SECONDS)
    ]


def with_details(
    incidents: Sequence[Event], paths: Sequence[str], inputs: Inputs, limit: int, state: Path | None
) -> list[Event]:
    """One host's incidents, with each peer's `names`, `logged_flows` and `latest_flows`.

    With `state`, the paths are that watcher's, and stand for their archives too.
    """
    host = incidents[0]["host"]
    channels = {_channel(peer) for incident in incidents for peer in incident["peers"]}
    files = inputs.listed(paths)
    known = {file.path.resolve() for file in files if file.path}
    rotated = _rotated(incidents, paths, state) if state else []
    rotated = [path for path in rotated if Path(path).resolve() not in known]
    files += [LogFile(path, chosen=False) for path in rotated]
    latest = _latest_flows(incidents[0], channels, files, inputs, limit)
    names = peer_names([*paths, *rotated], [(host, ip) for ip, _, _ in channels])

    def detailed(peer: dict[str, Any]) -> dict[str, Any]:
        channel = _channel(peer)
        details = {"logged_flows": latest.counts[channel], "latest_flows": latest.rows(channel)}
        return peer | {"names": names.get((host, peer["ip"]), {})} | details

    return [one | {"peers": list(map(detailed, one["peers"]))} for one in incidents]
