"""Puts joined parts in Zeek's terms: the originator first, and a connection state."""

from typing import Any

import numpy as np
import pyarrow as pa

from botsieve.arrays import Array, coded_array, to_arrow
from botsieve.jit import helper, kernel
from botsieve.schema import ADDRESS, DICTIONARIES, ICMP, TCP, TIME, UDP
from botsieve_plugins.sources.records.part import (
    DIRECTED,
    NO_DURATION,
    NO_FLAGS,
    ONE_WAY,
    end_of,
    start_of,
)
from botsieve_plugins.sources.records.rules import SECOND, UNSURE, state_by_size
from botsieve_plugins.sources.states import (
    ACK,
    BROADCAST,
    ICMP_REQUESTS,
    SERVER_PORTS,
    SYN,
    connection_state,
)

_TIMING_ERROR = 2000
"""Exporters count in milliseconds, and may meter the two directions on different cards."""
_FIRST_EPHEMERAL_PORT = 32768
_FTP_DATA = 20
"""The one low port that a server calls from."""
_COUNTS = "src_port dst_port src_packets dst_packets src_bytes dst_bytes".split()
_START, _DURATION = len(_COUNTS), len(_COUNTS) + 1


@helper
def _may_serve(flow: Any, side: int) -> Any:
    port = flow["port"][side]
    if flow["proto"] == TCP:
        return SERVER_PORTS[1, port & 0xFFFF] or (0 < port < 1024 and port != _FTP_DATA)
    is_broadcast = flow["low"][1 - side] == BROADCAST
    return flow["proto"] == UDP and SERVER_PORTS[0, port & 0xFFFF] and not is_broadcast


@helper
def _second_side_called(flow: Any) -> Any:
    """Where the sensor cannot say, the ports do, as in Zeek."""
    proto, ports, flags, sent = flow["proto"], flow["port"], flow["flags"], flow["sent"]
    caller = flow["caller"] == 1
    if proto != TCP and proto != UDP and sent[0] != sent[1]:
        return sent[1]
    if flow["marks"] & DIRECTED:
        return caller
    if proto == ICMP and ICMP_REQUESTS[ports[0] & 255] != ICMP_REQUESTS[ports[1] & 255]:
        return ICMP_REQUESTS[ports[1] & 255]
    if (flags[0] & (SYN | ACK) == SYN) != (flags[1] & (SYN | ACK) == SYN):
        return flags[1] & (SYN | ACK) == SYN
    if _may_serve(flow, 0) != _may_serve(flow, 1):  # Two exporters' clocks may differ.
        return _may_serve(flow, 0)
    lead = flow["first"][0] - flow["first"][1] if sent[0] and sent[1] else 0
    if abs(lead) >= _TIMING_ERROR:
        return lead > 0
    if not (sent[0] and sent[1] and flow["marks"] & ONE_WAY) or ports[0] == ports[1]:
        return caller
    # The halves seem to start together, as they do where times are whole seconds.
    if proto == TCP and min(ports[0], ports[1]) >= _FIRST_EPHEMERAL_PORT:
        longer = flow["last"][1] - flow["last"][0] + lead
        if abs(longer) >= _TIMING_ERROR:
            return longer > 0
        if flow["packets"][0] != flow["packets"][1]:  # The handshake gives the caller one more.
            return flow["packets"][1] > flow["packets"][0]
    return ports[1] > ports[0]


@helper
def originator(flow: Any) -> int:
    return 1 if _second_side_called(flow) else 0


@kernel
def _lay_out(flows: Array, addresses: Array, numbers: Array, codes: Array) -> None:
    for row in range(np.uint64(len(flows))):
        flow = flows[row]
        src = originator(flow)
        for end in range(2):
            side = np.uint64(src ^ end)
            addresses[end, row, 0], addresses[end, row, 1] = flow["high"][side], flow["low"][side]
            numbers[end, row] = flow["port"][side]
            numbers[2 + end, row] = flow["packets"][side]
            numbers[4 + end, row] = flow["bytes"][side]
        lasted = end_of(flow) - start_of(flow)
        numbers[_START, row] = start_of(flow)
        numbers[_DURATION, row] = -1 if flow["marks"] & NO_DURATION and not lasted else lasted
        flags, sent = flow["flags"], flow["sent"]
        state = connection_state(
            flow["proto"], flags[src], flags[1 - src], sent[src], sent[1 - src]
        )
        if flow["proto"] == TCP and flow["marks"] & NO_FLAGS:
            state = state_by_size(flow) if sent[src] else UNSURE
        codes[0, row], codes[1, row] = flow["proto"], state


def flow_columns(flows: Array) -> dict[str, pa.Array]:
    addresses = np.empty((2, len(flows), 2), np.int64)
    numbers = np.empty((_DURATION + 1, len(flows)), np.int64)
    codes = np.empty((2, len(flows)), np.int16)
    _lay_out(flows, addresses, numbers, codes)

    def known(values: Array) -> Array | None:
        return values >= 0 if len(values) and values.min() < 0 else None

    columns = {
        name: to_arrow(row, valid=known(row)) for name, row in zip(_COUNTS, numbers, strict=False)
    }
    return columns | {
        "start": to_arrow(numbers[_START], TIME),
        "duration": to_arrow(numbers[_DURATION] / SECOND, valid=known(numbers[_DURATION])),
        "src_ip": to_arrow(addresses[0], ADDRESS),
        "dst_ip": to_arrow(addresses[1], ADDRESS),
        "proto": coded_array(codes[0], DICTIONARIES["proto"]),
        "state": coded_array(np.maximum(codes[1], 0), DICTIONARIES["state"], known(codes[1])),
    }
