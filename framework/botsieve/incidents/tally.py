"""The per-flow loop that weighs each host's evidence and decides when to revise its incident."""

import math
from typing import Any

import numpy as np

from botsieve.arrays import Array
from botsieve.incidents.records import QUIET, SUPPORTING, SUSPECTS, WIDE
from botsieve.incidents.rules import HIGH, HOUR, LOW, MEDIUM, NONE, Bounds
from botsieve.incidents.severity import MIN_OCCASIONS, severity_of, total_weight
from botsieve.incidents.suspects import (
    OCCASION,
    fade,
    lower_weight,
    make_room,
    note_evidence,
    note_sample,
    places,
    raise_weight,
)
from botsieve.jit import drop_lowest_bit, helper, kernel, lowest_bit, mix
from botsieve.schema import Direction
from botsieve.tables import Handle, evict, find, insert, is_full, next_candidate, slots

NEVER = 1 << 62
_CANDIDATES = 16
_MATERIAL = 0.004
"""A smaller gain is not worth working out the host's total again."""


@helper
def _is_open(host: Any) -> bool:
    return host["severity"] != NONE and not host["closed"]


@helper
def _revise(host: Any, now: int, row: int, found: Any, count: int) -> int:
    revisions, rows = found
    host["revision"] += 1
    host["revised"], host["revised_flagged"] = now, host["flagged"]
    revisions[count], rows[count] = host, row
    return count + 1


@helper
def _least_missed(hosts: Handle) -> int:
    """The least severe, and then stalest, of a few hosts of a full table."""
    victim = next_candidate(hosts)
    for _ in range(_CANDIDATES - 1):
        slot = next_candidate(hosts)
        one, other = hosts[0][victim], hosts[0][slot]
        stakes = other["severity"] * _is_open(other), other["active"]
        if stakes < (one["severity"] * _is_open(one), one["active"]):
            victim = slot
    return victim


@helper
def _strongest_kind(lane: Any, kinds: Array, values: Array, row: int) -> Any:
    best = lane["first"]
    for index in range(lane["first"] + 1, lane["stop"]):
        if values[kinds[index]["strength"], row] > values[kinds[best]["strength"], row]:
            best = index
    return kinds[best]


@helper
def _begin(suspect: Any, lane: Any, kind: Any, values: Array, row: int, start: int) -> None:
    suspect["detector"], suspect["flows"] = lane["detector"], 1
    suspect["first"] = suspect["last"] = start
    suspect["raised"] = suspect["lowered"] = start - OCCASION
    if kind["flows"] >= 0 and values[kind["flows"], row] >= 1 and values[kind["age"], row] >= 0:
        suspect["flows"] = min(values[kind["flows"], row], 1e15)
        suspect["first"] = start - int(min(values[kind["age"], row], 1e9) * 1000.0 + 0.5)


@helper
def _assess(host: Any, newly_sustained: int, now: int, bounds: Bounds) -> bool:
    """Work out the severity after a weight has risen. Say whether to revise."""
    weight = total_weight(host, host["weights"], host["breadth"], bounds)
    severity = severity_of(host, weight, bounds)
    if host["closed"] and severity < max(min(host["severity"], MEDIUM), LOW):
        return False
    host["score"] = max(host["score"], weight)
    host["peak_breadth"] = max(host["peak_breadth"], host["breadth"])
    if severity > host["severity"] or host["closed"]:
        host["severity"], host["closed"] = max(severity, host["severity"]), 0
        return True
    due = host["sustained"] <= SUSPECTS or now - host["revised"] >= HOUR
    return newly_sustained > 0 and due and host["severity"] != NONE


@kernel
def tally(
    hosts: Handle, due: Array, bounds: Bounds, columns: Any, evidence: Any, first: int, found: Any
) -> tuple[int, int]:
    """Take the rows from `first`, until the end or until `found` is full.

    `due[0]` is the earliest time at which an incident may have gone quiet. Give the next row and
    the number of revisions.
    """
    src, dst, src_port, port, proto, direction, starts, clock, stray, id_text, id_offsets = columns
    lanes, strengths, kinds, values = evidence
    count, room = 0, len(found[1]) - 2
    for row in range(np.uint64(first), np.uint64(len(port))):
        if count > room:
            return np.int64(row), count  # type: ignore[return-value]
        now = clock[row] // 1000
        if now >= due[0]:
            earliest = NEVER
            for slot in range(1, slots(hosts) + 1):
                host = hosts[0][slot]
                if _is_open(host) and now - host["active"] >= bounds.quiet:
                    host["closed"] = QUIET
                    count = _revise(host, now, row, found, count)
                    if count > room:
                        return np.int64(row), count  # type: ignore[return-value]
                elif _is_open(host):
                    earliest = min(earliest, host["active"] + bounds.quiet)
            due[0] = max(earliest, now + HOUR // 6)
        if direction[row] > Direction.INTERNAL.value or stray[row]:
            continue
        flagging = 0
        for index in range(len(lanes)):
            flagging |= (strengths[index, row] > 0) << index
        slot = find(hosts, src[row, 0], src[row, 1], 0)
        if not slot:
            if not flagging:
                continue
            if is_full(hosts):
                slot = _least_missed(hosts)
                if _is_open(hosts[0][slot]):
                    hosts[0][slot]["closed"] = QUIET
                    count = _revise(hosts[0][slot], now, row, found, count)
                evict(hosts, slot)
            slot = insert(hosts, src[row, 0], src[row, 1], 0)
        host, start = hosts[0][slot], starts[row] // 1000
        channel = mix(mix(dst[row, 0], dst[row, 1]), (port[row] & 0xFFFF) << 8 | proto[row]) | 1
        unflagged = others = places(host["channels"], channel)
        while others:
            suspect, others = host["suspects"][lowest_bit(others)], drop_lowest_bit(others)
            suspect["flows"] += 1
            suspect["last"] = max(suspect["last"], start)
        if flagging:
            fade(host, max(now, start))  # The clock lags where flows are hours apart.
        leads, risen, newly_sustained, breadth = False, False, 0, host["breadth"]
        while flagging:
            index, flagging = lowest_bit(flagging), drop_lowest_bit(flagging)
            lane, strength = lanes[index], strengths[index, row]
            kind = _strongest_kind(lane, kinds, values, row)
            wide, supporting = kind["traits"] & WIDE != 0, kind["traits"] & SUPPORTING != 0
            if supporting and not places(host["channels"], channel):
                continue
            leads |= not supporting
            key = mix(lane["id"], kind["id"] if wide else channel) | 1
            place = lowest_bit(places(host["keys"], key))
            is_new = place >= SUSPECTS
            if is_new:
                place = make_room(host, key, not (wide or supporting), strength * lane["step"])
                if place < 0:
                    continue
                host["channels"][place] = 0 if wide else channel
                _begin(host["suspects"][place], lane, kind, values, row, start)
            suspect = host["suspects"][place]
            unflagged &= ~(1 << place)
            suspect["flagged"] += 1
            suspect["step"], suspect["refuted"] = lane["step"], 0
            suspect["first"] = min(suspect["first"], start)
            suspect["last"] = max(suspect["last"], start)
            # The reason is the latest flow's, unless that is far from the case at its strongest.
            if strength >= 0.9 * suspect["peak"]:
                suspect["strength"] = strength
                note_evidence(suspect, kind, values, row)
                if is_new or wide:
                    suspect["peer"][0], suspect["peer"][1] = dst[row, 0], dst[row, 1]
                    suspect["port"], suspect["proto"] = port[row], proto[row]
                    suspect["outside"] = direction[row] == Direction.OUTBOUND.value
                    suspect["sampled"] = 0
                at, end = id_offsets[row], id_offsets[row + np.uint64(1)]
                note_sample(suspect, start, src_port[row], id_text, at, end)
            before = suspect["peak"]
            raise_weight(host, place, start, strength)
            newly_sustained += before < bounds.medium <= suspect["peak"]
            if host["weights"][place] > suspect["assessed"] + _MATERIAL:
                suspect["assessed"], risen = host["weights"][place], True
            suspect["assessed"] = min(suspect["assessed"], host["weights"][place])
        retracts = False
        while unflagged:
            place, unflagged = lowest_bit(unflagged), drop_lowest_bit(unflagged)
            if host["channels"][place] == channel and lower_weight(host, place, start):
                retracts |= host["suspects"][place]["peak"] >= bounds.medium
        if retracts and not leads and host["severity"] == HIGH:
            count = _revise(host, now, row, found, count)
        if not leads:
            continue
        host["flagged"] += 1
        host["active"] = max(now, start)
        host["sustained"] += newly_sustained
        if not host["occasions"] or abs(start - host["occasion"]) >= OCCASION:
            host["occasion"] = start
            host["occasions"] += 1
            risen |= host["occasions"] == MIN_OCCASIONS
        risen |= math.floor(host["breadth"] / 25) > math.floor(breadth / 25)
        revise = (risen or newly_sustained > 0) and _assess(host, newly_sustained, now, bounds)
        if not revise and host["severity"] >= MEDIUM and not host["closed"]:
            grown = host["flagged"] >= 2 * host["revised_flagged"]
            revise = grown or now - host["revised"] >= 24 * HOUR
        if revise:
            host["opened"] = host["opened"] if host["revision"] else start
            due[0] = min(due[0], host["active"] + bounds.quiet)
            count = _revise(host, now, row, found, count)
    return len(port), count
