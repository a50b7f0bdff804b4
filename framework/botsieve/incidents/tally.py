"""The per-flow loop that weighs each host's channels and decides when to revise its incident."""

import math
from typing import Any

import numpy as np

from botsieve.arrays import Array
from botsieve.contracts import MAX_MEASUREMENTS
from botsieve.incidents.records import ID_BYTES, SAMPLE_IDS, SEEN_ONCE, SUSPECTS
from botsieve.incidents.rules import HIGH, LOW, MEDIUM, NONE
from botsieve.jit import helper, kernel, mix
from botsieve.schema import Direction
from botsieve.tables import Handle, evict, find, insert, is_full, next_candidate

_HOUR = 3_600_000
_DAY = 24 * _HOUR
_OCCASION = 10_000
"""Flows this close together are one occasion, so that one burst cannot raise an alert."""
_UNFLAGGED_COST = 0.5
_FADE_STEP = 60_000
_FORGET = 30 * _DAY
_CANDIDATES = 16
_SUSTAINED_FOR_HIGH = 3

KIND = np.dtype([("lane", "i8"), ("id", "i8"), ("first", "i8"), ("count", "i8")])
"""One kind of evidence in a batch: its detector, and its rows of the measurements."""


@helper
def _admit(hosts: Handle, address: Array) -> int:
    """Add a host. A full table forgets the least severe, and then stalest, of a few."""
    if is_full(hosts):
        victim = next_candidate(hosts)
        for _ in range(_CANDIDATES - 1):
            slot = next_candidate(hosts)
            one, other = hosts[0][victim], hosts[0][slot]
            if (other["severity"], other["last"]) < (one["severity"], one["last"]):
                victim = slot
        evict(hosts, victim)
    return insert(hosts, address[0], address[1], 0)


@helper
def _fade(host: Any, now: int) -> None:
    """Weights halve in a day, and breadth covers about an hour. Severity never fades."""
    passed = abs(now - host["faded"])
    if passed < _FADE_STEP:
        return
    host["faded"] = now
    host["breadth"] *= math.exp(np.float32(passed * (-1 / _HOUR)))
    factor = math.exp(np.float32(passed * (-math.log(2) / _DAY)))
    for place in range(SUSPECTS):
        host["weights"][place] *= factor
        host["standings"][place] *= factor
    if passed > _FORGET and host["severity"] == NONE:
        host["flagged"] = host["strength"] = 0
        for place in range(SUSPECTS):
            host["keys"][place] = 0


@helper
def _make_room(host: Any, key: int) -> int:
    """A place for a newly flagged channel, or -1.

    A channel's first flow displaces only another that was seen once, so a scan or a busy
    peer-to-peer client cannot keep out a channel that comes back.
    """
    cell, mark = (key >> 8) & (SEEN_ONCE - 1), (key >> 32) & 0xFFFF | 1
    returning = host["seen_once"][cell] == mark
    host["seen_once"][cell] = mark
    host["breadth"] += not returning
    weakest, least = 0, np.inf
    for place in range(SUSPECTS):
        rank = host["weights"][place] + host["standings"][place] if host["keys"][place] else -1.0
        if rank < least:
            weakest, least = place, rank
    if least > 1 and not returning:
        return -1
    host["keys"][weakest] = key
    suspect = host["suspects"][weakest]
    suspect["flows"] = suspect["flagged"] = 0
    suspect["strength"] = suspect["peak"] = 0
    host["weights"][weakest], host["standings"][weakest] = 0, returning
    for at in range(SAMPLE_IDS * ID_BYTES):
        suspect["ids"][at] = 0
    return weakest


@helper
def _note_evidence(suspect: Any, lane: int, row: int, evidence: Any) -> None:
    kinds, strengths, measurements = evidence
    best, strongest = 0, -1.0
    for index in range(len(kinds)):
        if kinds[index]["lane"] == lane and strengths[index, row] > strongest:
            best, strongest = index, strengths[index, row]
    kind = kinds[best]
    suspect["kind"] = kind["id"]
    for at in range(MAX_MEASUREMENTS):
        known = at < kind["count"]
        suspect["measurements"][at] = measurements[kind["first"] + at, row] if known else 0


@helper
def _note_id(suspect: Any, text: Array, at: int, end: int) -> None:
    if suspect["flagged"] < SAMPLE_IDS and end - at <= ID_BYTES:
        for offset in range(end - at):
            suspect["ids"][suspect["flagged"] * ID_BYTES + offset] = text[at + offset]


@helper
def _weigh(host: Any, place: int, start: int, strength: float) -> None:
    suspect, weights = host["suspects"][place], host["weights"]
    if not suspect["flows"]:
        suspect["first"] = suspect["last"] = start
        suspect["raised"] = suspect["lowered"] = start - _OCCASION
    suspect["flows"] += 1
    suspect["first"], suspect["last"] = min(suspect["first"], start), max(suspect["last"], start)
    if strength > 0:
        suspect["flagged"] += 1
        suspect["strength"] += strength
        if abs(start - suspect["raised"]) >= _OCCASION:
            suspect["raised"] = start
            weights[place] += strength
            suspect["peak"] = max(suspect["peak"], weights[place])
    elif abs(start - suspect["lowered"]) >= _OCCASION:
        suspect["lowered"] = start
        weights[place] = max(weights[place] - _UNFLAGGED_COST, 0)


@helper
def _matters(host: Any, before: float, peak: float, now: int, thresholds: Any) -> bool:
    """Set the severity after a channel's peak went from `before`. Say whether to revise."""
    low, medium, high, low_breadth, medium_breadth = thresholds
    newly_sustained = before < medium <= peak
    host["sustained"] += newly_sustained
    host["peak_breadth"] = max(host["peak_breadth"], host["breadth"])
    severity = LOW if peak >= low or host["breadth"] >= low_breadth else NONE
    if peak >= medium or host["breadth"] >= medium_breadth:
        severity = MEDIUM
    if peak >= high or host["sustained"] >= _SUSTAINED_FOR_HIGH:
        severity = HIGH
    if severity > host["severity"]:
        host["severity"] = severity
        return True
    if host["severity"] < MEDIUM:
        return host["severity"] == LOW and before < low <= peak and now - host["revised"] >= _HOUR  # type: ignore[no-any-return]
    if newly_sustained and (host["sustained"] <= SUSPECTS or now - host["revised"] >= _HOUR):
        return True
    grown = host["flagged"] >= 2 * host["revised_flagged"]
    return grown or (severity >= MEDIUM and now - host["revised"] >= _DAY)


@kernel
def tally(
    hosts: Handle,
    thresholds: Any,
    columns: Any,
    lanes: Array,
    evidence: Any,
    first: int,
    revisions: Array,
    revision_rows: Array,
) -> tuple[int, int]:
    """Take the rows from `first`, until the end or until `revisions` is full.

    Give the next row and the number of revisions.
    """
    src, dst, port, proto, direction, starts, clock, stray, id_text, id_offsets = columns
    count = 0
    for row in range(np.uint64(first), np.uint64(len(port))):
        if direction[row] > Direction.INTERNAL.value or stray[row]:
            continue
        slot = find(hosts, src[row, 0], src[row, 1], 0)
        now, start = clock[row] // 1000, starts[row] // 1000
        revise = False
        for lane in range(len(lanes)):
            strength = lanes[lane, row]
            if not slot:
                if not strength > 0:
                    continue
                slot = _admit(hosts, src[row])
            host = hosts[0][slot]
            if strength > 0:
                _fade(host, max(now, start))  # The clock lags where flows are hours apart.
            service = lane << 32 | (port[row] & 0xFFFF) << 8 | proto[row]
            key = mix(mix(dst[row, 0], dst[row, 1]), service) | 1
            place = -1
            for other in range(SUSPECTS):
                place = other if host["keys"][other] == key else place
            if place < 0 and strength > 0:
                place = _make_room(host, key)
            before = peak = 0.0
            if place >= 0:
                suspect = host["suspects"][place]
                if not suspect["flows"]:
                    suspect["peer"][0], suspect["peer"][1] = dst[row, 0], dst[row, 1]
                    suspect["port"], suspect["proto"] = port[row], proto[row]
                if strength > 0:
                    _note_evidence(suspect, lane, row, evidence)
                    _note_id(suspect, id_text, id_offsets[row], id_offsets[row + np.uint64(1)])
                before = suspect["peak"]
                _weigh(host, place, start, strength)
                peak = suspect["peak"]
            if strength > 0:
                host["first"] = min(host["first"], start) if host["flagged"] else start
                host["last"] = max(host["last"], start) if host["flagged"] else start
                host["flagged"] += 1
                host["strength"] += strength
                revise |= _matters(host, before, peak, now, thresholds)
        if revise:
            host = hosts[0][slot]
            host["opened"] = host["opened"] if host["revision"] else host["first"]
            host["revision"] += 1
            host["revised"], host["revised_flagged"] = now, host["flagged"]
            revisions[count], revision_rows[count] = host, row
            count += 1
            if count == len(revisions):
                return np.int64(row) + 1, count  # type: ignore[return-value]
    return len(port), count
