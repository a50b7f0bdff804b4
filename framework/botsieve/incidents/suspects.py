"""Keeps a host's suspects: who gets a place, what is noted, and how the weights move."""

import math
from typing import Any

import numpy as np

from botsieve.arrays import Array
from botsieve.contracts import MAX_MEASUREMENTS
from botsieve.incidents.records import CONTROL, ID_BYTES, REFUTED, SAMPLES, SEEN_ONCE, SUSPECTS
from botsieve.incidents.rules import HOUR
from botsieve.jit import helper

OCCASION = 10_000
"""Flows this close together are one occasion, so that one burst cannot raise an alert."""
_F = np.float32
_FADE_STEP = 60_000
_HALF_LIFE = 24 * HOUR
_SEEN_AGAIN = 0.05
"""The standing of a channel that came back: as much as one flow adds by default."""


@helper
def places(hashes: Array, wanted: int) -> int:
    """A bit for each place that holds `wanted`."""
    found = 0
    for place in range(SUSPECTS):
        found |= (hashes[place] == wanted) << place
    return found


@helper
def fade(host: Any, now: int) -> None:
    """Weights halve in a day, and breadth covers about an hour. Severity never fades."""
    passed = abs(now - host["faded"])
    if passed < _FADE_STEP:
        return
    host["faded"] = now
    if host["breadth"] > 0.01:
        host["breadth"] *= math.exp(_F(passed * (-1 / HOUR)))
    factor = _F(math.exp(_F(max(passed * (-math.log(2) / _HALF_LIFE), -20.0))))
    for place in range(SUSPECTS):
        host["weights"][place] = max(host["weights"][place] * factor, _F(1e-9))
        host["standings"][place] = max(host["standings"][place] * factor, _F(1e-9))


@helper
def make_room(host: Any, key: int, broadens: bool, gain: float) -> int:
    """A place for a new suspect, or -1.

    A channel's first flow displaces only a suspect that is no heavier than it will be, so a scan
    or a busy peer-to-peer client cannot keep out a channel that comes back.
    """
    cell, mark = (key >> 8) & (SEEN_ONCE - 1), (key >> 32) & 0xFFFF | 1
    returning = host["seen_once"][cell] == mark
    host["seen_once"][cell] = mark
    host["breadth"] += broadens & (not returning)
    weakest, least = 0, np.inf
    for place in range(SUSPECTS):
        rank = host["weights"][place] + host["standings"][place] if host["keys"][place] else -1.0
        if rank < least:
            weakest, least = place, rank
    if least > gain * 1.001 and not returning:
        return -1
    host["keys"][weakest], host["weights"][weakest] = key, 0
    host["standings"][weakest] = _SEEN_AGAIN * returning
    suspect = host["suspects"][weakest]
    suspect["flagged"] = suspect["sampled"] = 0
    suspect["assessed"] = suspect["peak"] = suspect["strength"] = 0
    return weakest


@helper
def note_evidence(suspect: Any, kind: Any, values: Array, row: int) -> None:
    suspect["kind"], suspect["traits"] = kind["id"], kind["traits"]
    for at in range(MAX_MEASUREMENTS):
        suspect["measurements"][at] = values[kind["measurements"][at], row]


@helper
def note_sample(suspect: Any, start: int, src_port: int, text: Array, at: int, end: int) -> None:
    if suspect["sampled"] < SAMPLES:
        sample = suspect["samples"][suspect["sampled"]]
        suspect["sampled"] += 1
        sample["start"], sample["src_port"] = start, src_port
        sample["length"] = end - at if end - at <= ID_BYTES else 0
        for offset in range(sample["length"]):
            sample["id"][offset] = text[at + offset]


@helper
def raise_weight(host: Any, place: int, start: int, strength: float) -> None:
    """Each occasion moves the weight a step toward the flow's strength."""
    suspect, weight = host["suspects"][place], host["weights"][place]
    if abs(start - suspect["raised"]) < OCCASION:
        return
    suspect["raised"], step = start, suspect["step"]
    if weight < strength:
        weight = min(weight + strength * step, strength)
    else:
        weight -= (weight - strength) * min(step, _F(0.1))
    host["weights"][place], suspect["peak"] = weight, max(suspect["peak"], weight)


@helper
def lower_weight(host: Any, place: int, start: int) -> bool:
    """Take a flow on the suspect's channel that its detector did not flag.

    Say whether its peer has just stopped counting as a controller, as one does that the other
    hosts turn out to use.
    """
    suspect = host["suspects"][place]
    if abs(start - suspect["lowered"]) < OCCASION:
        return False
    suspect["lowered"] = start
    cost = min(suspect["step"], _F(0.1)) * _F(0.5)
    host["weights"][place] = max(host["weights"][place] - cost, _F(0))
    suspect["refuted"] = min(suspect["refuted"] + 1, REFUTED + 1)
    return suspect["refuted"] == REFUTED and suspect["traits"] & CONTROL != 0  # type: ignore[no-any-return]
