"""Gathers from the logs what stands behind a host's incidents."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from botsieve.arrays import numbers, to_arrow
from botsieve.contracts import Event, Wanted
from botsieve.export import plain_batch
from botsieve.inputs import Inputs
from botsieve.schema import ADDRESS, FLOW_COLUMNS, IDENTITY
from botsieve.settings import DEFAULT_SENSOR
from botsieve.times import iso_times
from botsieve.triage.names import peer_names
from botsieve.triage.rules import address_number

_WANTED = Wanted(IDENTITY, tuple(name for name in FLOW_COLUMNS if not name.endswith("_local")))
_DETAILS = "names", "logged_flows", "latest_flows"
Channel = tuple[str, int | None, str | None]


def _channel(peer: dict[str, Any]) -> Channel:
    return peer["ip"], peer.get("port"), peer.get("proto")


def _address(text: str) -> pa.Scalar:
    return pa.scalar(address_number(text).to_bytes(16), ADDRESS)


def _latest_flows(
    host: str, channels: set[Channel], data: Any, inputs: Inputs, limit: int
) -> dict[Channel, tuple[int, list[dict[str, Any]]]]:
    """Each channel's number of flows, and the last few."""
    counts = dict.fromkeys(channels, 0)
    kept: dict[Channel, pa.RecordBatch] = {}
    for flows in inputs.open_sensor(data, _WANTED)[0]:
        flows = flows.filter(pc.equal(flows["src_ip"], _address(host)))
        for channel in channels if flows.num_rows else ():
            ip, port, proto = channel
            own = flows.filter(pc.equal(flows["dst_ip"], _address(ip)))
            if proto:
                own = own.filter(pc.equal(own["proto"].cast(pa.string()), proto))
            if port is not None and proto in (None, "tcp", "udp"):
                own = own.filter(pc.equal(own["dst_port"], port))
            if own.num_rows:
                counts[channel] += own.num_rows
                own = pa.concat_batches([kept[channel], own]) if channel in kept else own
                order = np.argsort(numbers(own["start"]), kind="stable")
                kept[channel] = own.take(to_arrow(order[max(len(order) - limit, 0) :]))
    return {channel: (counts[channel], _rows(flows)) for channel, flows in kept.items()}


def _rows(flows: pa.RecordBatch) -> list[dict[str, Any]]:
    plain = plain_batch("", flows).drop_columns(["sensor"])
    at = plain.schema.get_field_index("start")
    return list(plain.set_column(at, "start", iso_times(plain["start"])).to_pylist())


def without_details(incident: Event) -> Event:
    """An events file may hold an earlier explanation, which nothing has checked."""
    peers = [{k: v for k, v in peer.items() if k not in _DETAILS} for peer in incident["peers"]]
    return incident | {"peers": peers}


def with_details(
    incidents: Sequence[Event], paths: Sequence[str], inputs: Inputs, limit: int
) -> list[Event]:
    """One host's incidents, with each peer's `names`, `logged_flows` and `latest_flows`."""
    host = incidents[0]["host"]
    channels = {_channel(peer) for incident in incidents for peer in incident["peers"]}
    shares = inputs.split_sensors({DEFAULT_SENSOR: paths})  # An export may hold several sensors.
    sensor = incidents[0]["sensor"]
    data = shares.get(sensor) or shares.get(sensor.partition("/")[2]) or shares.get(DEFAULT_SENSOR)
    flows = _latest_flows(host, channels, data, inputs, limit) if data else {}
    names = peer_names(paths, [(host, ip) for ip, _, _ in channels])

    def detailed(peer: dict[str, Any]) -> dict[str, Any]:
        count, latest = flows.get(_channel(peer), (0, []))
        details = {"logged_flows": count, "latest_flows": latest}
        return peer | {"names": names.get((host, peer["ip"]), {})} | details

    return [one | {"peers": list(map(detailed, one["peers"]))} for one in incidents]
