"""The correlator's part in a `score` run."""

import logging
from collections.abc import Iterable

from botsieve.campaigns.correlator import Correlator
from botsieve.campaigns.rules import Linking
from botsieve.contracts import Event
from botsieve.incidents.revision import MAX_REASONS, Revision
from botsieve.incidents.rules import SEVERITIES

log = logging.getLogger(__name__)


class Raised:
    """A raised sighting, as the table and the report read a `Revision`."""

    def __init__(self, event: Event, weak: Revision) -> None:
        self._event, self.key, self.sensor, self.host = event, weak.key, weak.sensor, weak.host
        self.level, self.score = SEVERITIES.index(event["severity"]), event["score"]

    def reasons(self) -> list[str]:
        return list(self._event["reasons"][:MAX_REASONS])

    def event(self) -> Event:
        return self._event


class Correlation:
    def __init__(self, rules: Linking) -> None:
        self._correlator = Correlator(rules)
        self._latest: dict[str, Revision] = {}
        self._health: list[Event] = []

    def take(self, revisions: Iterable[Revision]) -> None:
        def as_event(revision: Revision) -> Event:
            self._latest[(event := revision.event())["id"]] = revision
            return event

        for event in self._correlator.take(map(as_event, revisions)):
            log.warning("%s", event["message"])
            self._health.append(event)

    def revise(self) -> list[Event]:
        health, self._health = self._health, []
        return self._correlator.add(()) + health

    def campaigns(self) -> list[Event]:
        return self._correlator.standing("campaign")

    def raised(self) -> list[Raised]:
        standing = self._correlator.standing("incident")
        return [Raised(event, self._latest[event["raises"]]) for event in standing]
