"""Finds the incidents that are one host, seen by two sensors."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

from botsieve.campaigns.sighting import Sighting, seconds

SAME_MOMENT_SECONDS = 2
MAX_SKEW_SECONDS = 300


def joined(groups: Iterable[Iterable[Sighting]]) -> list[list[Sighting]]:
    """The groups, with those that overlap made one."""
    parents: dict[Sighting, Sighting] = {}

    def root(one: Sighting) -> Sighting:
        while (parent := parents.setdefault(one, one)) is not one:
            parents[one] = one = parents[parent]
        return one

    for group in groups:
        first = None
        for one in group:
            first = first or root(one)
            parents[root(one)] = first
    found = defaultdict(list)
    for one in list(parents):
        found[root(one)].append(one)
    return list(found.values())


def hosts_among(sightings: Sequence[Sighting]) -> list[list[Sighting]]:
    """A public address is one host wherever it is seen. A private one takes a shared flow."""
    by_address = defaultdict(list)
    for one in sightings:
        by_address[one.host, one.sensor if one.is_private else None].append(one)
    return joined([*by_address.values(), *_sharing_flows(sightings)])


def _by_time(flows: Iterable[tuple[object, Sighting]]) -> list[tuple[float, Sighting]]:
    timed = []
    for start, one in flows:
        with suppress(ValueError):
            timed.append((seconds(start), one))
    return sorted(timed, key=lambda flow: (flow[0], flow[1].id))


def _sharing_flows(sightings: Sequence[Sighting]) -> Iterator[tuple[Sighting, Sighting]]:
    """One flow at one moment, or two that show the same skew between the sensors' clocks."""
    seen: dict[Hashable, list[tuple[object, Sighting]]] = defaultdict(list)
    translated = not all(one.is_private for one in sightings)
    for one in sightings:
        for ends, start in one.samples:
            seen[ends, one.host].append((start, one))
            if translated:
                seen[ends, None].append((start, one))
    skews: dict[tuple[Sighting, Sighting], dict[Hashable, float]] = defaultdict(dict)
    for key, flows in seen.items():
        for (began, one), (later, other) in pairwise(_by_time(flows)) if len(flows) > 1 else ():
            # Across NAT, a private address becomes a public one, and mostly keeps its port.
            alike = one.host == other.host or one.is_private != other.is_private
            if alike and one.sensor != other.sensor and later - began <= MAX_SKEW_SECONDS:
                skews[one, other][key[0]] = later - began  # type: ignore[index]
    for pair, found in skews.items():
        if any(b - a <= SAME_MOMENT_SECONDS for a, b in pairwise([0, *sorted(found.values())])):
            yield pair
