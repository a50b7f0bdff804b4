"""Open flows in the order that they will time out: one linked list for each time-out."""

import numpy as np

from botsieve.arrays import Array
from botsieve.jit import helper
from botsieve_plugins.sources.pcap.connection import BRIEF, TIMEOUTS, Record
from botsieve_plugins.sources.pcap.packet import MICRO

_FIRST, _LAST, _LENGTH = range(3)
_DISORDER = 60 * MICRO
"""How far packets may run backwards before they are taken for another stretch of time."""
NO_QUEUE = -1


def empty_queues() -> Array:
    return np.zeros((len(TIMEOUTS), 3), np.int64)


@helper
def leave(queues: Array, flows: Array, slot: int) -> None:
    flow = flows[slot]
    queue, before, after = queues[flow["queue"]], flow["before"], flow["after"]
    if before:
        flows[before]["after"] = after
    else:
        queue[_FIRST] = after
    if after:
        flows[after]["before"] = before
    else:
        queue[_LAST] = before
    queue[_LENGTH] -= 1


@helper
def wait(queues: Array, flows: Array, slot: int, number: int, now: int) -> None:
    """Start a flow's time-out afresh."""
    flow, queue = flows[slot], queues[number]
    flow["timer"] = now
    if queue[_LAST] == slot:
        return
    if flow["queue"] != NO_QUEUE:
        leave(queues, flows, slot)
    flow["queue"], flow["before"], flow["after"] = number, queue[_LAST], 0
    if queue[_LAST]:
        flows[queue[_LAST]]["after"] = slot
    else:
        queue[_FIRST] = slot
    queue[_LAST] = slot
    queue[_LENGTH] += 1


@helper
def has_expired(flow: Record, now: int) -> bool:
    timeout = TIMEOUTS[flow["queue"]]
    return not -timeout - _DISORDER < now - flow["timer"] < timeout


@helper
def next_due(queues: Array, flows: Array, now: int) -> int:
    """The slot of the flow that expired first, or 0."""
    due, earliest = 0, 1 << 62
    for number in range(len(queues)):
        slot = queues[number, _FIRST]
        deadline = flows[slot]["timer"] + TIMEOUTS[number]
        if slot and deadline < earliest and has_expired(flows[slot], now):
            due, earliest = slot, deadline
    return due


@helper
def to_shed(queues: Array, is_full: bool, max_brief: int) -> int:
    """The slot of a flow that has to make room for a new one, or 0. A flood sheds its own kind."""
    if queues[BRIEF, _LENGTH] >= max_brief:
        return queues[BRIEF, _FIRST]  # type: ignore[no-any-return]
    if not is_full:
        return 0
    longest = 0
    for number in range(1, len(queues)):
        if queues[number, _LENGTH] > queues[longest, _LENGTH]:
            longest = number
    return queues[longest, _FIRST]  # type: ignore[no-any-return]
