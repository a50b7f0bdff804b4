"""Counts a fragmented datagram as one packet of its whole length, without keeping its bytes."""

from typing import Any

from botsieve.arrays import Array
from botsieve.jit import helper
from botsieve.tables import Handle, evict, find, insert, is_full, next_candidate
from botsieve_plugins.sources.pcap.connection import Record
from botsieve_plugins.sources.pcap.packet import MICRO

MAX_DATAGRAMS = 1 << 16
_PATIENCE = 60 * MICRO
FIELDS: list[tuple[Any, ...]] = [
    ("time", "i8"),
    ("flow_start", "i8"),  # With `slot`, the flow that the first fragment went to.
    ("slot", "i4"),
    ("side", "i4"),
    ("seen", "i8"),  # Payload bytes, and how many there are in all.
    ("total", "i8"),
    ("waiting", "i8"),  # Later fragments that came before the first, and their bytes.
    ("waiting_bytes", "i8"),
    ("adds", "?"),  # Otherwise it is a tunnel's, and the packet inside gave its own length.
]


@helper
def add_fragment(table: Handle, flows: Array, packet: Record, slot: int, side: int) -> int:
    """`slot` is a first fragment's flow, or 0. Give how many later fragments found theirs."""
    place = find(table, packet["datagram"], 0, 0)
    known = table[0][place]
    stale = place and (abs(packet["time"] - known["time"]) > _PATIENCE or (slot and known["slot"]))
    if stale or not place:
        if stale or is_full(table):
            evict(table, place if stale else next_candidate(table))
        place = insert(table, packet["datagram"], 0, 0)
    datagram, joined = table[0][place], 0
    datagram["time"] = packet["time"]
    datagram["seen"] += packet["piece"]
    if not packet["more"]:
        datagram["total"] = packet["offset"] + packet["piece"]
    if slot:
        datagram["slot"], datagram["side"] = slot, side
        datagram["flow_start"], datagram["adds"] = flows[slot]["start"], packet["inner_fragment"]
    else:
        datagram["waiting"] += 1
        datagram["waiting_bytes"] += packet["piece"]
    flow = flows[datagram["slot"]]
    if datagram["slot"] and flow["start"] == datagram["flow_start"] and flow["queue"] >= 0:
        flow["bytes"][datagram["side"]] += datagram["waiting_bytes"] * datagram["adds"]
        joined, datagram["waiting"], datagram["waiting_bytes"] = datagram["waiting"], 0, 0
        if 0 < datagram["total"] <= datagram["seen"]:
            evict(table, place)
    return joined
