"""Suricata's EVE JSON."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from botsieve import Block, Parsed, Source, Wanted
from botsieve.arrays import Array, coded_array, numbers, present, to_arrow
from botsieve.errors import SourceError
from botsieve.parsing import (
    COUNT,
    PORT,
    TEXT,
    TIME,
    Converter,
    Field,
    JsonSplitter,
    Records,
    Type,
    column_field,
    head_records,
)
from botsieve.schema import (
    DICTIONARIES,
    FLOW_COLUMNS,
    ICMP,
    UNKNOWN_PROTOCOL,
    flow_batch,
)
from botsieve.schema import TIME as TIME_TYPE
from botsieve_plugins.sources.states import (
    ETHERNET_BYTES,
    VLAN_TAG_BYTES,
    connection_states,
    icmp_dst_ports,
)
from botsieve_plugins.sources.suricata_pairs import Pairer

_EVENT_TYPE = re.compile(rb'"event_type"\s*:\s*"(\w+)"')
_FLAGS = Field(Type.HEX, "hexadecimal flags", high=0xFFFF)

# Working columns start with a space, which keeps them apart from a site's own fields.
_FIELDS = {
    " half": Field(Type.FLAG, "a flow", words={"flow": 0, "netflow": 1}, required=True).named(
        "event_type"
    ),
    " logged": TIME.named("timestamp"),
    "flow_id": TEXT.named("flow_id"),
    "src_ip": column_field("src_ip", "src_ip"),
    "dst_ip": column_field("dst_ip", "dest_ip"),
    "src_port": PORT.named("src_port"),
    "dst_port": PORT.named("dest_port"),
    "proto": replace(column_field("proto", "proto"), other_words=UNKNOWN_PROTOCOL),
    "start": column_field("start", "flow.start"),
    " end": TIME.named("flow.end"),
    "src_packets": replace(COUNT, name="flow.pkts_toserver", required=True),
    "src_bytes": replace(COUNT, name="flow.bytes_toserver", required=True),
    "dst_packets": COUNT.named("flow.pkts_toclient"),
    "dst_bytes": COUNT.named("flow.bytes_toclient"),
    " flags": _FLAGS.named("tcp.tcp_flags"),
    " src_flags": _FLAGS.named("tcp.tcp_flags_ts"),
    " dst_flags": _FLAGS.named("tcp.tcp_flags_tc"),
    " icmp_type": PORT.named("icmp_type"),
    " icmp_code": PORT.named("icmp_code"),
    " vlans": Field(Type.LIST_LENGTH, "a list").named("vlan"),
}
_NETFLOW_KEYS = {
    "start": "netflow.start",
    " end": "netflow.end",
    "src_packets": "netflow.pkts",
    "src_bytes": "netflow.bytes",
}


class Suricata(Source):
    """Reads `flow` records, and pairs the `netflow` records that no `flow` record repeats."""

    empty_hint = "add `- flow` to the eve-log types in suricata.yaml"

    def __init__(self) -> None:
        self._pairer = Pairer()

    def recognise(self, head: bytes, name: str) -> str | None:
        if not any("event_type" in record for record in head_records(head)):
            return None
        types = set(_EVENT_TYPE.findall(head))
        return "netflow" if b"netflow" in types and b"flow" not in types else "flow"

    def begin(self, head: bytes, wanted: Wanted) -> None:
        if absent := {"src_local", "dst_local"}.intersection(wanted.required):
            raise SourceError(f"EVE records have no {min(absent)!r}")
        self._wanted = wanted
        fields = _FIELDS | {
            column: TEXT.named("app_proto" if column == "service" else column)
            for column in wanted.names
            if column == "service" or column not in FLOW_COLUMNS
        }
        keys: dict[str, int] = {}
        for field in fields.values():
            keys.setdefault(field.name, len(keys))
        self._converter = Converter({c: (keys[field.name], field) for c, field in fields.items()})
        keys |= {key: keys[fields[column].name] for column, key in _NETFLOW_KEYS.items()}
        self._splitter = JsonSplitter(keys, keys["event_type"], ["flow", "netflow"])

    def parse(self, block: Block) -> Callable[[], Parsed]:
        splitter, converter = self._splitter, self._converter
        return lambda: _normalise(converter.convert(splitter.split(block)))

    def join(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        return self._flows(self._pairer.add(batch))

    def flush(self) -> pa.RecordBatch | None:
        held = self._pairer.flush()
        return None if held is None else self._flows(held)

    def _flows(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        inputs = ("proto", " src_flags", " dst_flags", "src_packets", "dst_packets")
        states = connection_states(*(numbers(columns[name], 0) for name in inputs))
        columns["state"] = coded_array(states, DICTIONARIES["state"])
        return flow_batch(columns, self._wanted.names, batch.num_rows)

    def get_state(self) -> Any:
        return self._pairer.get_state()

    def set_state(self, state: Any) -> None:
        self._pairer.set_state(state)


def _normalise(records: Records) -> Parsed:
    """Put each record in Zeek's terms. A netflow record becomes a flow with no reply."""
    columns = records.columns

    def take(name: str) -> Array:
        return numbers(columns.pop(name), 0)

    half = numbers(columns[" half"])
    start, has_end = numbers(columns["start"]), present(columns[" end"])
    end = np.where(has_end, take(" end"), start)
    columns["duration"] = to_arrow((end - start) / 1e6, valid=has_end)
    logged = np.where(present(columns[" logged"]), take(" logged"), end)
    columns[" logged"] = to_arrow(logged, TIME_TYPE)

    link_bytes = ETHERNET_BYTES + VLAN_TAG_BYTES * take(" vlans")
    for side in ("src", "dst"):
        known = present(columns[f"{side}_packets"]) | half
        sized = present(columns[f"{side}_bytes"]) | half
        packets = take(f"{side}_packets")
        size = np.maximum(take(f"{side}_bytes") - packets * link_bytes, 0)
        columns[f"{side}_packets"] = to_arrow(packets, valid=known)
        columns[f"{side}_bytes"] = to_arrow(size, valid=known & sized)
    columns[" src_flags"] = to_arrow(np.where(half, take(" flags"), take(" src_flags")))
    columns[" dst_flags"] = to_arrow(take(" dst_flags"))

    protocol = numbers(columns["proto"])
    protocol = np.where(protocol == 58, np.uint8(ICMP), protocol)
    columns["proto"] = coded_array(protocol, DICTIONARIES["proto"])
    icmp, types = present(columns[" icmp_type"]) & (protocol == ICMP), take(" icmp_type")
    partners = icmp_dst_ports(types, take(" icmp_code"))
    columns["src_port"] = to_arrow(np.where(icmp, types, take("src_port")))
    columns["dst_port"] = to_arrow(np.where(icmp, partners, take("dst_port")))

    if "service" in columns:
        import pyarrow.compute as pc

        unnamed = pc.is_in(columns["service"], pa.array(["failed", "unknown"]))
        columns["service"] = pc.if_else(unnamed, None, columns["service"])
    return records.parsed(pa.RecordBatch.from_pydict(columns))
