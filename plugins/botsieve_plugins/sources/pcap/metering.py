"""The loop that sorts packets into flows, and gives up each flow when its time has run out."""

from typing import Any, NamedTuple

from botsieve.arrays import Array
from botsieve.jit import helper, kernel, prefetch, stir
from botsieve.tables import (
    Handle,
    evict,
    find,
    insert,
    is_full,
    key_hash,
    next_candidate,
    warm_index,
)
from botsieve_plugins.sources.pcap import packetlog
from botsieve_plugins.sources.pcap.connection import (
    Record,
    final_state,
    follow,
    is_reply,
    is_reuse,
)
from botsieve_plugins.sources.pcap.fragments import add_fragment
from botsieve_plugins.sources.pcap.packet import BAD_TIME, GOOD, MICRO
from botsieve_plugins.sources.pcap.packetlog import append, is_crowded, is_kept, take, warm
from botsieve_plugins.sources.pcap.queues import (
    NO_QUEUE,
    has_expired,
    leave,
    next_due,
    to_shed,
    wait,
)

COUNTERS = "previous earlier shed unwrapped later joined cut done done_packets".split()
_PREVIOUS, _EARLIER, SHED, UNWRAPPED, LATER, JOINED, CUT, DONE, DONE_PACKETS = range(len(COUNTERS))
_TRUSTED_STEP = 3600 * MICRO
_END_OF_TIME = 1 << 61
_LOOKAHEAD = 8


class Tables(NamedTuple):
    flows: Handle
    datagrams: Handle
    pairs: Handle
    log: packetlog.Handle
    queues: Array
    max_brief: int
    """How many flows may be unanswered or closed, and waiting."""
    counters: Array
    done: Array
    """Finished flows, and their packets end to end."""
    done_packets: Array


@helper
def _now(counters: Array, time: int) -> int:
    """A long jump takes two packets, so that one wrong time does not end every flow."""
    previous, earlier = counters[_PREVIOUS], counters[_EARLIER]
    if abs(time - previous) <= _TRUSTED_STEP:
        return time
    return max(min(previous, earlier), min(max(previous, earlier), time))


@helper
def _key(packet: Record) -> tuple[int, int, int, int]:
    """The sender's side, and the flow's key."""
    words, ports = packet["addresses"], packet["ports"]
    source, target = stir(words[0]) ^ words[1], stir(words[2]) ^ words[3]
    if packet["one_way"] or source < target or (source == target and ports[0] <= ports[1]):
        return 0, source, target, (packet["proto"] << 16 | ports[0]) << 16 | ports[1]
    return 1, target, source, (packet["proto"] << 16 | ports[1]) << 16 | ports[0]


@helper
def _is_over(flow: Record, side: int, packet: Record, header: Record) -> bool:
    """Whether a packet with this flow's key belongs to a new one. IPv6 keys can collide."""
    same = flow["addresses"][2 * side] == packet["addresses"][0]
    same &= flow["addresses"][2 - 2 * side] == packet["addresses"][2]
    return not same or has_expired(flow, packet["time"]) or is_reuse(flow, header)


@helper
def _pair_key(k0: int, k1: int) -> tuple[int, int, int]:
    return min(k0, k1), max(k0, k1), 0


@helper
def _since_last(pairs: Handle, flow: Record) -> int:
    key = _pair_key(flow["k0"], flow["k1"])
    place, gap = find(pairs, *key), -1
    if place:
        gap = max(flow["start"] - pairs[0][place]["start"], -1)
    else:
        if is_full(pairs):
            evict(pairs, next_candidate(pairs))
        place = insert(pairs, *key)
    pairs[0][place]["start"] = flow["start"]
    return gap


@helper
def _open(flow: Record, side: int, packet: Record, header: Record) -> None:
    for end in range(2):
        flow["ports"][end ^ side] = packet["ports"][end]
        for word in range(2):
            flow["addresses"][2 * (end ^ side) + word] = packet["addresses"][2 * end + word]
    flow["start"] = flow["last"] = packet["time"]
    flow["proto"], flow["queue"] = packet["proto"], NO_QUEUE
    flow["origin"] = side ^ is_reply(packet, header["flags"])


@helper
def _has_room(tables: Tables) -> bool:
    counters = tables.counters
    spare = len(tables.done_packets) - counters[DONE_PACKETS]
    return counters[DONE] < len(tables.done) and (
        spare >= packetlog.MAX_FLOW_PACKETS or not is_kept(tables.log)
    )


@helper
def _finish(tables: Tables, slot: int) -> None:
    flows, counters = tables.flows[0], tables.counters
    flow = flows[slot]
    heir = flows[flow["after"]]  # It is likely to finish next.
    warm(tables.log, heir)
    warm_index(tables.flows, key_hash(tables.flows, heir["k0"], heir["k1"], heir["k2"]))
    for line in range(0, flows.itemsize, 64):
        prefetch(flows, heir["after"] * flows.itemsize + line)
    flow["state"] = final_state(flow)
    tables.done[counters[DONE]] = flow
    counters[DONE] += 1
    counters[CUT] += flow["log_cut"]
    first = counters[DONE_PACKETS]
    counters[DONE_PACKETS] += flow["logged"]
    take(tables.log, flow, tables.done_packets[first:])
    leave(tables.queues, flows, slot)
    flow["queue"] = NO_QUEUE
    evict(tables.flows, slot)


@kernel
def meter(parts: Any, packets: Array, headers: Array, at_end: bool) -> int:
    """Give how many packets were taken: fewer than all if `done` or the packet log is full.

    `parts` are `Tables` as a plain tuple, which numba takes in a hundred times faster.
    With `at_end`, the one packet given stands for the end of time.
    """
    tables = Tables(*parts)
    flows, counters, row = tables.flows[0], tables.counters, 0
    while row < len(packets) and _has_room(tables) and not is_crowded(tables.log):
        packet, header = packets[row], headers[row]
        if packet["outcome"] >= BAD_TIME:
            row += 1
            continue
        _, k0, k1, k2 = _key(packets[min(row + _LOOKAHEAD, len(packets) - 1)])
        warm_index(tables.flows, key_hash(tables.flows, k0, k1, k2))
        warm_index(tables.pairs, key_hash(tables.pairs, *_pair_key(k0, k1)))
        time, slot = packet["time"], 0
        whole = packet["outcome"] == GOOD and not packet["later"]
        side, k0, k1, k2 = _key(packet)
        ending = next_due(tables.queues, flows, _END_OF_TIME if at_end else _now(counters, time))
        if whole and not ending:
            slot = find(tables.flows, k0, k1, k2)
            if slot and _is_over(flows[slot], side, packet, header):
                ending = slot
            elif not slot:
                ending = to_shed(tables.queues, is_full(tables.flows), tables.max_brief)
                counters[SHED] += ending > 0
        if ending:
            _finish(tables, ending)
            continue
        if whole:
            if not slot:
                slot = insert(tables.flows, k0, k1, k2)
                _open(flows[slot], side, packet, header)
                if is_kept(tables.log):
                    flows[slot]["since_last"] = _since_last(tables.pairs, flows[slot])
            queue, since = follow(flows[slot], side, header)
            if queue >= 0:
                wait(tables.queues, flows, slot, queue, since)
            if is_kept(tables.log):
                header["side"] = side
                append(tables.log, flows[slot], header)
        if packet["outcome"] == GOOD:
            counters[UNWRAPPED] += packet["wrapped"]
            counters[LATER] += packet["later"]
            if packet["datagram"]:
                counters[JOINED] += add_fragment(tables.datagrams, flows, packet, slot, side)
        counters[_EARLIER], counters[_PREVIOUS] = counters[_PREVIOUS], time
        row += 1
    return row
