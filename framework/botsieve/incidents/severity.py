"""Combines a host's suspects into one weight, and that into a severity."""

from typing import Any

from botsieve.arrays import Array
from botsieve.incidents.records import SUPPORTING, SUSPECTS
from botsieve.incidents.rules import HIGH, LOW, MEDIUM, NONE, Bounds
from botsieve.jit import helper, kernel

MIN_OCCASIONS = 3
"""Whatever the detectors say, fewer are no alert."""


@helper
def _bearing(host: Any, weights: Array, place: int, lead: int, low: float) -> float:
    """A suspect counts in full on the leading channel, and elsewhere half, if it stands alone."""
    channel = host["channels"][place]
    if not host["keys"][place]:
        return 0.0
    if place == lead or (channel and channel == host["channels"][lead]):
        return weights[place]  # type: ignore[no-any-return]
    alone = weights[place] >= low and not host["suspects"][place]["traits"] & SUPPORTING
    return 0.5 * weights[place] if alone else 0.0


@helper
def breadth_weight(breadth: float, bounds: Bounds) -> float:
    return bounds.medium * min(breadth / bounds.breadth, 1.0) ** 0.25 if breadth > 20 else 0.0


@helper
def total_weight(host: Any, weights: Array, breadth: float, bounds: Bounds) -> float:
    """Detectors are taken as independent witnesses, each with its strongest suspect."""
    best = breadth_weight(breadth, bounds)
    for lead in range(SUSPECTS):
        if not host["keys"][lead] or host["suspects"][lead]["traits"] & SUPPORTING:
            continue
        if weights[lead] < 0.4 * best:  # Too weak to lead, even with all the help it could get.
            continue
        doubt = 1.0
        for place in range(SUSPECTS):
            own = _bearing(host, weights, place, lead, bounds.low)
            for other in range(SUSPECTS if own else 0):
                if host["suspects"][other]["detector"] == host["suspects"][place]["detector"]:
                    rival = _bearing(host, weights, other, lead, bounds.low)
                    own = 0.0 if (rival, other) > (own, place) else own
            doubt *= 1 - own
        best = max(best, 1 - doubt)
    return best


@helper
def severity_of(host: Any, weight: float, bounds: Bounds) -> int:
    weight += 1e-4  # Steps that add up to a bound exactly may fall short by rounding and fading.
    level = HIGH if weight >= bounds.high else MEDIUM if weight >= bounds.medium else LOW
    if weight < bounds.low:
        return NONE
    return level if host["occasions"] >= MIN_OCCASIONS else LOW


@kernel
def reassess(hosts: Array, slot: int, peaks: Array, bounds: Bounds) -> tuple[float, int]:
    """The score and severity that a host's remaining suspects bear out, each at its peak."""
    host = hosts[slot]
    weight = total_weight(host, peaks, host["peak_breadth"], bounds)
    return weight, severity_of(host, weight, bounds)
