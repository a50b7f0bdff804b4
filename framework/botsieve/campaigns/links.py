"""Works out the campaigns among some incidents, whatever their order."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from botsieve.campaigns.hosts import hosts_among, joined
from botsieve.campaigns.rules import Linking
from botsieve.campaigns.sighting import PEER, Key, Sighting, Strength

WEAK_PER_CONFIRMING = 10
"""A peer that more sensors than this see weakly, for each that confirms it, is a common one."""
_AGE = attrgetter("opened", "id")


class Link(NamedTuple):
    key: Key
    confirming: list[Sighting]
    """Oldest first."""
    weak: dict[Sighting, Sighting]
    """Each with the oldest incident that confirms the peer at another site."""

    @property
    def members(self) -> list[Sighting]:
        return [*self.confirming, *self.weak]


class Group(NamedTuple):
    members: list[Sighting]
    """Oldest first."""
    hosts: int
    links: list[Link]


def campaigns_among(sightings: Iterable[Sighting], rules: Linking) -> Iterator[Group]:
    ordered = sorted(sightings, key=_AGE)
    if len({one.sensor for one in ordered}) < 2:
        return
    host_of: dict[Sighting, int] = {}
    sensors_of: dict[Sighting, frozenset[str]] = {}
    for number, same in enumerate(hosts_among(ordered)):
        host_of |= dict.fromkeys(same, number)
        sensors_of |= dict.fromkeys(same, frozenset(one.sensor for one in same))
    by_key = defaultdict(list)
    for one in ordered:
        for key in one.clues:
            by_key[key].append(one)
    links = [
        link
        for key, sharing in by_key.items()
        if len(sharing) > 1
        for run in _runs(sharing, rules.peer_days * 24 if key[0] == PEER else rules.behaviour_hours)
        if (link := _link(key, run, sensors_of))
    ]
    by_first = defaultdict(list)
    for link in links:
        by_first[link.confirming[0]].append(link)
    for members in joined(link.members for link in links):
        # What one sensor sees all of is that sensor's matter, whoever else sees it too.
        if not frozenset.intersection(*(sensors_of[one] for one in members)):
            members.sort(key=_AGE)
            own = [link for one in members for link in by_first.get(one, ())]
            yield Group(members, len({host_of[one] for one in members}), own)


def _runs(sightings: Sequence[Sighting], gap_hours: float) -> Iterator[Sequence[Sighting]]:
    sightings = sorted(sightings, key=attrgetter("first"))
    start, end = 0, sightings[0].last
    for at, one in enumerate(sightings):
        if one.first - end > gap_hours * 3600:
            yield sightings[start:at]
            start = at
        end = max(end, one.last)
    yield sightings[start:]


def _link(
    key: Key, run: Sequence[Sighting], sensors_of: Mapping[Sighting, frozenset[str]]
) -> Link | None:
    by_strength: tuple[list[Sighting], ...] = [], [], []
    for one in run:
        by_strength[one.clues[key].strength].append(one)
    weak, confirmed, ordinary = (len({one.sensor for one in some}) for some in by_strength)
    if ordinary >= confirmed or weak > WEAK_PER_CONFIRMING * confirmed:
        return None
    confirming = sorted(by_strength[Strength.CONFIRMED], key=_AGE)
    sites: dict[frozenset[str], Sighting] = {}
    for one in confirming:
        sites.setdefault(sensors_of[one], one)
    backed = {}
    for one in by_strength[Strength.WEAK]:
        elsewhere = (first for site, first in sites.items() if site.isdisjoint(sensors_of[one]))
        if witness := next(elsewhere, None):
            backed[one] = witness
    return Link(key, confirming, backed) if len(confirming) + len(backed) > 1 else None
