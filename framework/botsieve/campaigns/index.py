"""Keeps the incidents by their clues, so that a revision is compared only with its neighbours."""

from collections import Counter
from collections.abc import Iterator

from botsieve.campaigns.sighting import Key, Sighting, Strength


class Index:
    def __init__(self) -> None:
        self.sightings: dict[str, Sighting] = {}
        self._sharing: dict[Key, set[str]] = {}
        self._confirmed: Counter[Key] = Counter()
        """A clue that nobody confirms leads nowhere, however many have it."""
        self._touched: set[str] = set()
        self._left: set[Key] = set()

    def put(self, sighting: Sighting) -> None:
        self.remove(sighting.id)
        self.sightings[sighting.id] = sighting
        for key, clue in sighting.clues.items():
            self._sharing.setdefault(key, set()).add(sighting.id)
            if clue.strength == Strength.CONFIRMED:
                self._confirmed[key] += 1

    def remove(self, incident: str) -> None:
        self._touched.add(incident)
        old = self.sightings.pop(incident, None)
        for key, clue in old.clues.items() if old else ():
            if key in self._confirmed:
                self._left.add(key)
            self._sharing[key].remove(incident)
            if not self._sharing[key]:
                del self._sharing[key]
            if clue.strength == Strength.CONFIRMED:
                self._confirmed[key] -= 1
                if not self._confirmed[key]:
                    del self._confirmed[key]

    def take_touched(self) -> tuple[set[str], list[list[Sighting]]]:
        """Every incident that the changes may affect, and those that remain by neighbourhood."""
        touched = self._touched.union(*(self._sharing.get(key, ()) for key in self._left))
        self._touched, self._left = set(), set()
        reached: set[str] = set()
        neighbourhoods = [
            list(self._around(incident, reached))
            for incident in sorted(touched)
            if incident in self.sightings and incident not in reached
        ]
        return touched | reached, neighbourhoods

    def _around(self, incident: str, reached: set[str]) -> Iterator[Sighting]:
        waiting, followed = [incident], set()
        reached.add(incident)
        while waiting:
            yield (sighting := self.sightings[waiting.pop()])
            for key in sighting.clues:
                if key in self._confirmed and key not in followed:
                    followed.add(key)
                    waiting += (new := self._sharing[key] - reached)
                    reached |= new
