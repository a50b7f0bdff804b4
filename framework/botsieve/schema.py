"""The columns of a flow batch."""

from collections.abc import Iterable, Mapping
from enum import IntEnum

import pyarrow as pa

from botsieve.arrays import text_array

ICMP, TCP, UDP, UNKNOWN_PROTOCOL = 1, 6, 17, 255
PROTOCOL_NAMES = {
    ICMP: "icmp",
    2: "igmp",
    TCP: "tcp",
    UDP: "udp",
    46: "rsvp",
    47: "gre",
    50: "esp",
    51: "ah",
    89: "ospf",
    103: "pim",
    112: "vrrp",
    132: "sctp",
    UNKNOWN_PROTOCOL: "unknown",
}
PROTOCOLS = tuple(PROTOCOL_NAMES.get(number, str(number)) for number in range(256))


class State(IntEnum):
    """How a connection went, in Zeek's terms."""

    OTH = 0
    S0 = 1
    S1 = 2
    SF = 3
    REJ = 4
    S2 = 5
    S3 = 6
    RSTO = 7
    RSTR = 8
    RSTOS0 = 9
    RSTRH = 10
    SH = 11
    SHR = 12


class Direction(IntEnum):
    """Where a flow stands in relation to the local network."""

    OUTBOUND = 0
    INTERNAL = 1
    INBOUND = 2
    BROADCAST = 3
    REPLY = 4
    """From a local host, but no call: a bare TCP answer, or ICMP other than a request."""
    FOREIGN = 5
    """Neither end is local."""


ADDRESS = pa.binary(16)
"""An address in network byte order, with IPv4 mapped into ::ffff:0:0/96."""
TIME = pa.timestamp("us", "UTC")
CODED = pa.dictionary(pa.uint8(), pa.string())
"""Text from a fixed list, so that an index means the same in every batch."""

FLOW_COLUMNS: Mapping[str, pa.DataType] = {
    "flow_id": pa.string(),
    "start": TIME,
    "duration": pa.float64(),
    "proto": CODED,
    "src_ip": ADDRESS,
    "src_port": pa.int64(),
    "dst_ip": ADDRESS,
    "dst_port": pa.int64(),
    "src_packets": pa.int64(),
    "dst_packets": pa.int64(),
    "src_bytes": pa.int64(),
    "dst_bytes": pa.int64(),
    "state": CODED,
    "service": pa.string(),
    "src_local": pa.bool_(),
    "dst_local": pa.bool_(),
}
"""The core columns, all nullable. Any other column of a log is text."""

PLACEMENT_COLUMNS: Mapping[str, pa.DataType] = {
    "direction": CODED,
    "clock": TIME,
    "stray": pa.bool_(),
}
"""What the framework adds before feature sets see a batch."""

IDENTITY = ("start", "proto", "src_ip", "dst_ip", "dst_port")
"""The columns that every log must have."""
LABELS = ("label", "detailed_label")

DICTIONARIES = {
    "proto": text_array(PROTOCOLS),
    "state": text_array([state.name for state in State]),
    "direction": text_array([direction.name.lower() for direction in Direction]),
}


def flow_batch(columns: Mapping[str, pa.Array], names: Iterable[str], rows: int) -> pa.RecordBatch:
    """A batch of the columns in `names`, null where `columns` lacks one."""

    def absent(name: str) -> pa.Array:
        if name in DICTIONARIES:
            return pa.DictionaryArray.from_arrays(pa.nulls(rows, pa.uint8()), DICTIONARIES[name])
        return pa.nulls(rows, FLOW_COLUMNS.get(name, pa.string()))

    return pa.RecordBatch.from_pydict(
        {name: columns[name] if name in columns else absent(name) for name in names}
    )
