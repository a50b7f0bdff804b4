"""Follows a channel's beat, and the same beat from one peer to another.

A beat is tracked on two scales: between bursts, and between runs of bursts that a pause sets
apart, since a bot may make several calls each time that it wakes.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from botsieve.jit import count_bits, helper, stir
from botsieve_plugins.features.behaviour.gaps import BURST_MS
from botsieve_plugins.features.behaviour.history import GAPS, RHYTHMS

PAUSE_MS = 20_000
_F: Callable[[float], float] = np.float32  # type: ignore[assignment]
_TOLERANCE = _F(0.45)
"""Wide enough for a jitter of 30%. A third of the gaps between random arrivals fit too."""
_EXACT = _F(0.05)
_MAX_SIZE_STEP = _F(0.25)
"""An order or a download now and then does not make the other calls less alike."""
_MAX_CREDIT = _F(100)
_RHYTHM_LIFE_MINUTES = 1440


@helper
def change(one: float, other: float) -> float:
    return abs(one - other) / max(one, other, _F(1))


@helper
def _note_size(beat: Any, size: float, pull: float) -> None:
    step = min(change(size, beat["size"]), _MAX_SIZE_STEP)
    beat["size_change"] += (step - beat["size_change"]) * pull


@helper
def _follow(beat: Any, gap: float, size: float) -> bool:
    """Take the next gap, in ms. Say whether it fits."""
    period, steady = beat["period"], beat["steady"]
    fits: bool = abs(gap - period) <= _TOLERANCE * period
    if fits:
        pull = max(_F(1) / (steady + _F(1)), _F(0.125))
        beat["drift"] += (abs(gap - period) / period - beat["drift"]) * pull
        _note_size(beat, size, pull)
        beat["period"] += (gap - period) * max(_F(1) / (steady + _F(2)), _F(0.125))
        beat["steady"] = steady + _F(1)
    else:
        # A long silence is a night or an outage, and says little against the beat.
        kept = _F(0.9) if gap > _F(4) * period else _F(0.7)
        beat["steady"] = steady = min(steady, _MAX_CREDIT) * kept - _F(0.5)
        if steady < 1:
            beat["period"], beat["steady"] = gap, 0
    beat["size"] = size
    return fits


@helper
def add_beat(channel: Any, start: int, size: float) -> bool:
    """Take a flow before its start is among the gaps. Say whether it came on a beat."""
    gap, fits = start - channel["last"], False
    if gap >= BURST_MS:
        fits = _follow(channel["beats"][0], _F(gap), size)
        channel["run"] += _F(gap)
        if gap >= PAUSE_MS:
            fits |= _follow(channel["beats"][1], channel["run"], size)
            channel["run"] = 0
    return fits


@helper
def _median_gap(gaps: Any, count: Any) -> float:
    """The lower middle one."""
    median = _F(np.inf)
    for one in range(count):
        rank = 0
        for other in range(count):
            rank += gaps[other] <= gaps[one]
        median = min(median, gaps[one]) if 2 * rank >= count else median
    return median


@helper
def add_late_beat(channel: Any, size: float) -> bool:
    """Take a late burst once it is among the gaps. Say whether it strengthens the beat.

    Suricata writes the flows that it holds at shutdown, and so most of a short capture's, in no
    order. The latest gaps are kept sorted, so a beat is read off them. The late bursts before those
    are taken to have kept it too, as far as chance cannot explain it.
    """
    channel["late"] = min(channel["late"] + 1, 255)
    if 2 * channel["late"] < min(channel["flows"] - 1, 255):  # Most came in order, and count.
        return False
    beat = channel["beats"][0]
    _note_size(beat, size, max(_F(1) / _F(channel["late"]), _F(0.125)))
    beat["size"] = size
    gaps, count = channel["gaps"], np.int64(channel["gap_count"])
    period = _median_gap(gaps, count)
    fits, drift = _F(0), _F(0)
    for at in range(count):
        off = abs(gaps[at] - period) / period
        fits += _F(off <= _TOLERANCE)
        drift += off if off <= _TOLERANCE else _F(0)
    drift /= max(fits - _F(1), _F(1))
    steady = fits - _F(2) * (count - fits)
    if count == GAPS and steady > 0:
        earlier = min(_F(channel["late"]), (channel["last"] - channel["first"]) / period) - GAPS
        trust = fits / GAPS if drift < _EXACT else _F(0.25) * (fits == GAPS)
        steady += max(earlier, 0) * trust
    if steady < 2 or steady <= beat["steady"]:
        return False
    beat["period"], beat["steady"], beat["drift"] = period, steady, drift
    return True


@helper
def best_beat(channel: Any) -> Any:
    """The scale whose beat has held for longer."""
    bursts, runs = channel["beats"][0], channel["beats"][1]
    longer = runs["steady"] * runs["period"] > bursts["steady"] * bursts["period"]
    return channel["beats"][np.uint64(longer & (runs["steady"] >= 2))]


@helper
def share_beat(host: Any, beat: Any, region: int, now: int) -> int:
    """Count the regions that the host calls with this period and size, this one included."""
    minute, rhythms = np.int32(now // 60_000), host["rhythms"]
    weakest, least = 0, np.inf
    for place in range(RHYTHMS):
        rhythm = rhythms[place]
        idle = abs(minute - rhythm["minute"])
        alike = (change(rhythm["period"], beat["period"]) < 0.1) & (idle < _RHYTHM_LIFE_MINUTES)
        if alike and change(rhythm["size"], beat["size"]) < 0.1:
            weakest, least = place, -np.inf
            break
        worth = count_bits(rhythm["regions"]) * 60.0 - idle
        if worth < least:
            weakest, least = place, worth
    rhythm = rhythms[weakest]
    if least > -np.inf:
        rhythm["regions"], rhythm["period"], rhythm["size"] = 0, beat["period"], beat["size"]
    rhythm["regions"] |= 1 << (stir(region) & 31)
    rhythm["minute"] = minute
    return count_bits(rhythm["regions"])
