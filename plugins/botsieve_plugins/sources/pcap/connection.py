"""Zeek's rules for a connection: who called, how it went, and how long to wait for more.

A flow's two ends are its sides, 0 and 1, in the order of its key; `origin` is the caller's side.
"""

from typing import Any

import numpy as np

from botsieve.jit import helper
from botsieve.schema import TCP, UDP, State
from botsieve_plugins.sources.pcap.packet import MICRO
from botsieve_plugins.sources.states import (
    ACK,
    BROADCAST,
    FIN,
    RST,
    SERVER_PORTS,
    SYN,
    connection_state,
)

Record = Any
FLOW_FIELDS: list[tuple[Any, ...]] = [
    ("addresses", "i8", 4),
    ("packets", "i8", 2),
    ("bytes", "i8", 2),
    ("start", "i8"),
    ("last", "i8"),
    ("timer", "i8"),  # When its time-out began to run.
    ("since_last", "i8"),  # From the start of the two hosts' previous flow, or -1.
    ("ports", "i4", 2),
    ("first_seq", "i4", 2),
    ("before", "i4"),  # Its neighbours in its queue.
    ("after", "i4"),
    ("log_first", "i4"),
    ("log_last", "i4"),
    ("logged", "i4"),
    ("proto", "i2"),
    ("phase", "i1", 2),
    ("closed", "i1", 2),  # The side sent a FIN or RST.
    ("sent_fin", "i1", 2),
    ("origin", "i1"),
    ("queue", "i1"),
    ("state", "i1"),
    ("ending", "?"),  # It has closed, and only waits for stragglers.
    ("only_syn", "?"),  # The caller began with a SYN, and sent no ACK or FIN before any RST.
    ("has_payload", "?"),
    ("interactive", "?"),
    ("log_cut", "?"),
]

BRIEF, _LOOKUP, _DATAGRAM, _STREAM, _INTERACTIVE = range(5)
TIMEOUTS = np.array([5, 10, 60, 300, 3600]) * MICRO
"""Of each queue of flows."""
_SILENT, _SYN_SENT, _SYN_ACK_SENT, _PARTIAL, _OPEN, _CLOSED, _RESET = range(7)


@helper
def is_reply(packet: Record, flags: int) -> bool:
    """Whether a flow's first packet seems to come from its server."""
    is_tcp, source, target = packet["proto"] == TCP, packet["ports"][0], packet["ports"][1]
    if not (is_tcp or packet["proto"] == UDP) or flags & (SYN | ACK) == SYN:
        return False
    if packet["answers"]:
        return True
    if not SERVER_PORTS[np.int64(is_tcp), source] or packet["addresses"][3] == BROADCAST:
        return False
    return not SERVER_PORTS[np.int64(is_tcp), target] or (
        is_tcp and not flags & SYN and source < target
    )


@helper
def _is_late_syn(flow: Record, header: Record) -> bool:
    """Whether this SYN is the one that the flow's first packet, a SYN-ACK, answered."""
    called = 1 - flow["origin"]
    waits = flow["phase"][1 - called] == _SYN_ACK_SENT and flow["phase"][called] == _SILENT
    return waits and not header["flags"] & ACK and header["seq"] == flow["first_seq"][called]


@helper
def is_reuse(flow: Record, header: Record) -> bool:
    """Whether a packet opens a new connection between an old one's ports."""
    side = np.int64(flow["origin"])
    if not header["flags"] & SYN or (header["flags"] & ACK and flow["phase"][side] != _SILENT):
        return False
    if flow["closed"][0] or flow["closed"][1]:
        return True
    side = 1 - side if header["flags"] & ACK else side
    return header["seq"] != flow["first_seq"][side] and not _is_late_syn(flow, header)


@helper
def _first_word(flow: Record, side: int, header: Record) -> None:
    """A side that was silent has sent a packet."""
    phase, peer, flags = flow["phase"], 1 - side, header["flags"]
    expected = header["seq"] == flow["first_seq"][side] + 1
    flow["first_seq"][side] = header["seq"] - (not flags & SYN)
    if phase[peer] == _SYN_ACK_SENT and flags & (SYN | ACK | RST) == ACK and expected:
        flow["origin"], phase[side], phase[peer] = side, _OPEN, _OPEN  # Only its SYN was missed.
    elif flags & SYN and side == flow["origin"]:
        phase[side] = _SYN_ACK_SENT if flags & ACK else _SYN_SENT
    elif flags & SYN:
        if phase[peer] == _SYN_ACK_SENT and not flags & ACK:
            flow["origin"], phase[peer] = side, _OPEN
        phase[side], phase[peer] = _OPEN, _OPEN if phase[peer] == _SYN_SENT else phase[peer]
        port = flow["ports"][1 - flow["origin"]]
        flow["interactive"] = phase[peer] != _PARTIAL and (21 <= port <= 23 or port == 513)
    elif side == flow["origin"] or header["payload"] or phase[peer] != _SYN_SENT:
        phase[side] = _OPEN if flags & ACK and phase[peer] == _OPEN else _PARTIAL


@helper
def _follow_tcp(flow: Record, side: int, header: Record) -> int:
    phase, closed, peer, flags = flow["phase"], flow["closed"], 1 - side, header["flags"]
    was, calls = phase[side], side == flow["origin"]
    if not (closed[0] and closed[1]):  # So the last ACK adds nothing to the duration.
        flow["last"] = max(flow["last"], header["time"])
    if flow["packets"][0] + flow["packets"][1] == 1:
        flow["only_syn"] = calls and flags & (SYN | ACK | FIN | RST) == SYN
    elif calls and was != _RESET and not flags & RST:
        flow["only_syn"] &= not (flags & FIN or (flags & ACK and not header["payload"]))
    flow["has_payload"] |= header["payload"] > 0 and not flags & RST
    if was == _SILENT:
        _first_word(flow, side, header)
    elif flags & SYN and was < _CLOSED:
        flow["first_seq"][side] = header["seq"]
        if was == _PARTIAL and phase[peer] == _SILENT and not flags & ACK:
            phase[side] = _SYN_SENT
    if flags & ACK and phase[peer] == _SILENT:
        flow["first_seq"][peer] = header["ack"] - 1
    if flags & RST and not (was == _CLOSED and phase[peer] == _CLOSED):
        phase[side] = _RESET
    elif flags & FIN and was < _CLOSED:
        phase[side], flow["sent_fin"][side] = _CLOSED, True
        if was >= _PARTIAL and flow["sent_fin"][peer]:  # Its FIN came before any RST of its own.
            phase[peer] = _CLOSED
    if phase[side] >= _CLOSED and not closed[side]:
        closed[side] = True
        if phase[side] == _RESET or closed[peer] or phase[peer] == _SILENT:
            flow["ending"] = True
            return BRIEF
    if flow["ending"]:
        return -1
    caller, called = phase[flow["origin"]], phase[1 - flow["origin"]]
    if _SYN_SENT <= caller <= _SYN_ACK_SENT and called == _SILENT:
        return -1 if flow["queue"] == BRIEF else BRIEF
    if caller == _RESET or called == _RESET:
        return BRIEF
    return _INTERACTIVE if flow["interactive"] else _STREAM


@helper
def follow(flow: Record, side: int, header: Record) -> tuple[int, int]:
    """Take in a packet. Give the queue to wait in afresh, or -1 to wait on, and from when."""
    flow["packets"][side] += 1
    flow["bytes"][side] += header["size"]
    if flow["proto"] == TCP:
        return _follow_tcp(flow, side, header), header["time"]
    flow["last"] = max(flow["last"], header["time"])
    port = flow["ports"][1 - flow["origin"]]
    if flow["proto"] != UDP or not (port == 53 or port == 137 or port == 5353 or port == 5355):
        return _DATAGRAM, header["time"]
    # A name look-up is checked every 10 s from its start, and ends if it was quiet for 9 of them.
    rounds = -((flow["start"] + MICRO - flow["last"]) // TIMEOUTS[_LOOKUP])
    return _LOOKUP, flow["start"] + rounds * TIMEOUTS[_LOOKUP]


@helper
def final_state(flow: Record) -> int:
    origin = flow["origin"]
    if flow["proto"] != TCP:
        sent = flow["packets"]
        return connection_state(flow["proto"], 0, 0, sent[origin] > 0, sent[1 - origin] > 0)
    caller, called = flow["phase"][origin], flow["phase"][1 - origin]
    no_caller = caller == _SILENT or caller == _PARTIAL
    no_called = called == _SILENT or called == _PARTIAL
    if called == _RESET:
        if _SYN_SENT <= caller <= _SYN_ACK_SENT or (caller == _RESET and not flow["has_payload"]):
            return State.REJ.value
        return State.RSTRH.value if no_caller else State.RSTR.value
    if caller == _RESET and no_called:
        return State.RSTOS0.value if flow["only_syn"] else State.OTH.value
    if caller == _RESET:
        return State.RSTO.value
    if caller == _CLOSED:
        half = State.SH.value if no_called else State.S2.value
        return State.SF.value if called == _CLOSED else half
    if called == _CLOSED:
        return State.SHR.value if no_caller else State.S3.value
    if caller == _SYN_SENT and called == _SILENT:
        return State.S0.value
    return State.S1.value if caller == _OPEN and called == _OPEN else State.OTH.value
