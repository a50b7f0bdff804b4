"""Takes incident events in any order, and revises the campaigns and raised sightings."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from pydantic_core import from_json

from botsieve.campaigns.events import campaign_event, derived_id, raised_by, raised_event
from botsieve.campaigns.index import Index
from botsieve.campaigns.links import campaigns_among
from botsieve.campaigns.rules import Linking
from botsieve.campaigns.sighting import Clues, Sighting
from botsieve.campaigns.watchers import Watchers
from botsieve.contracts import Event, Stateful
from botsieve.health import health_event
from botsieve.incidents.rules import MEDIUM
from botsieve.jsonl import json_text
from botsieve.summary import counted
from botsieve.triage.events import worst_first

MAX_ABSORBED = 100
Record = tuple[str, str]
"""A piece of the state: its kind, and its id."""
_INCIDENT, _STANDING, _ENDED, _OWN = "incident", "standing", "ended", "own"


class _Standing(NamedTuple):
    event: Event
    members: list[str]


class Correlator(Stateful):
    """What stands is a function of each incident's latest revision.

    Only `revision` and `absorbed` tell of the order in which those came.
    """

    def __init__(self, rules: Linking) -> None:
        self._rules, self._clues, self._index = rules, Clues(rules), Index()
        self._watchers = Watchers()
        self._incidents: dict[str, bytes] = {}
        """As JSON, those that were revised longest ago first."""
        self._standing: dict[str, _Standing] = {}
        self._campaign_of: dict[str, str] = {}
        self._ended: dict[str, int] = {}
        """Their last revisions, from which they go on if they come back."""
        self.shed = 0
        self.changed: dict[Record, None] = {}
        """What `record` would now give differently. For the caller to empty."""

    def __len__(self) -> int:
        return len(self._incidents)

    def standing(self, kind: str) -> list[Event]:
        """The campaigns, or the raised incidents. Worst first."""
        return worst_first(
            one.event for one in self._standing.values() if one.event["type"] == kind
        )

    def add(self, events: Iterable[Event]) -> list[Event]:
        """Give the new revisions and health events. One large call is faster than many small."""
        health = self.take(events)
        return self._revise() + health

    def take(self, events: Iterable[Event]) -> list[Event]:
        """As `add`, but leave the revising to the next `add`. Give the health events."""
        health: list[Event] = []
        revised: dict[str, Event] = {}
        for event in events:
            if event["type"] == "health":
                health += self._watchers.hear(event)
            elif event["type"] == "incident" and "raises" not in event:
                health += self._keep(event, revised)
        for incident, event in revised.items():
            self._index.put(self._clues.sighting(event))
            self._note(_INCIDENT, incident)
        health += self._make_room()
        if self._watchers.changed:
            self._watchers.changed = False
            self._note(_OWN, "")
        return health

    def _keep(self, event: Event, revised: dict[str, Event]) -> Iterator[Event]:
        incident = event["id"]
        if incident in revised:
            known = revised[incident]["revision"]
        else:
            known = (one := self._index.sightings.get(incident)) and one.revision
        if known is not None and event["revision"] < known:
            return
        text = json_text(event)
        if event["revision"] == known:
            if text == (old := self._incidents[incident]) or from_json(text) == from_json(old):
                return
            sign = f"revision {known} of incident {incident} came in two versions"
            yield from self._watchers.conflict(event["sensor"], sign)
            if text < old:  # Either will do, so long as their order does not choose.
                return
        self._incidents.pop(incident, None)
        revised.pop(incident, None)
        self._incidents[incident], revised[incident] = text, event

    def _note(self, kind: str, name: str) -> None:
        self.changed.pop((kind, name), None)
        self.changed[kind, name] = None

    def _make_room(self) -> Iterator[Event]:
        """A tenth at a time. Weak sightings go before alerts, and members of campaigns last."""
        limit, sightings = self._rules.max_incidents, self._index.sightings
        if len(self) <= limit:
            return
        count = len(self) - limit + limit // 10

        def worth(incident: str) -> tuple[bool, bool, bool]:
            one = sightings[incident]
            return one.is_open, incident in self._campaign_of, one.level >= MEDIUM

        for incident in sorted(self._incidents, key=worth)[:count]:
            del self._incidents[incident]
            self._index.remove(incident)
            self._note(_INCIDENT, incident)
        self.shed += count
        self._note(_OWN, "")
        text = f"the correlator was full, and forgot {counted(count, 'incident')} (max_incidents)"
        yield health_event("correlator_full", text, forgotten=self.shed)

    def _revise(self) -> list[Event]:
        touched, neighbourhoods = self._index.take_touched()
        found: dict[str, _Standing] = {}
        for sightings in neighbourhoods:
            found |= {one.event["id"]: one for one in self._judge(sightings)}
        before = {self._campaign_of.pop(one) for one in touched if one in self._campaign_of}
        for name, one in found.items():
            self._campaign_of |= dict.fromkeys(one.members, name)
            one.event.update(self._carried_over(name, found))
        before |= {derived_id("raised", one) for one in touched} & self._standing.keys()
        endings = [self._end(name, found) for name in sorted(before - found.keys())]
        revisions = [self._publish(one) for one in found.values()]
        return [event for event in revisions if event] + endings

    def _judge(self, sightings: list[Sighting]) -> Iterator[_Standing]:
        for group in campaigns_among(sightings, self._rules):
            raised = raised_by(group)
            for one, link in raised.items():
                yield _Standing(raised_event(from_json(self._incidents[one.id]), one, link), [])
            yield _Standing(campaign_event(group, raised), [one.id for one in group.members])

    def _carried_over(self, name: str, found: Mapping[str, _Standing]) -> dict[str, Any]:
        if not (old := self._standing.get(name)):
            return {"revision": self._ended.get(name, 0)}
        carried = {"revision": old.event["revision"]}
        if old.members:
            carried["absorbed"] = [one for one in old.event["absorbed"] if one not in found]
        return carried

    def _publish(self, new: _Standing) -> Event | None:
        name = new.event["id"]
        if self._standing.get(name) == new:
            return None
        new.event["revision"] += 1
        self._standing[name] = new
        self._note(_STANDING, name)
        if self._ended.pop(name, None):
            self._note(_ENDED, name)
        return dict(new.event)

    def _end(self, name: str, found: Mapping[str, _Standing]) -> Event:
        old = self._standing.pop(name)
        heirs = (self._campaign_of[one] for one in old.members if one in self._campaign_of)
        ending: dict[str, Any]
        if heir := next(heirs, None):
            absorbed = found[heir].event["absorbed"]
            inherited = [one for one in (*old.event["absorbed"], name) if one not in found]
            absorbed[:] = list(dict.fromkeys(absorbed + inherited))[-MAX_ABSORBED:]
            ending = {"status": "absorbed", "absorbed_by": heir}
            why = f"it is now part of campaign {heir}"
        elif old.members:
            ending, why = {"status": "withdrawn"}, "its incidents are no longer linked"
        else:
            own = self._index.sightings.get(old.event["raises"])
            ending, why = {"status": "closed"}, "the shared evidence no longer holds"
            if own and own.level >= MEDIUM:
                why = f"its sensor has raised the alert itself, as incident {own.id}"
        self._ended[name] = revision = old.event["revision"] + 1
        self._note(_STANDING, name)
        self._note(_ENDED, name)
        if len(self._ended) > self._rules.max_incidents:
            del self._ended[oldest := next(iter(self._ended))]
            self._note(_ENDED, oldest)
        return old.event | ending | {"revision": revision, "reasons": [why]}

    def record(self, kind: str, name: str) -> bytes | None:
        """A piece of the state as JSON, or None if it is gone."""
        if kind == _INCIDENT:
            return self._incidents.get(name)
        if kind == _OWN:
            return json_text({"shed": self.shed, "watchers": self._watchers.get_state()})
        value = self._ended.get(name) if kind == _ENDED else self._standing.get(name)
        return None if value is None else json_text(value)

    def restore(self, records: Iterable[tuple[str, str, bytes]]) -> None:
        """Start from saved records. The next `add` revises what the rules now judge otherwise."""
        for kind, name, text in records:
            value = from_json(text)
            if kind == _INCIDENT:
                self._incidents[name] = text
                self._index.put(self._clues.sighting(value))
            elif kind == _STANDING:
                self._standing[name] = one = _Standing(*value)
                self._campaign_of |= dict.fromkeys(one.members, name)
            elif kind == _ENDED:
                self._ended[name] = int(value)
            else:
                self.shed = value["shed"]
                self._watchers.set_state(value["watchers"])

    def get_state(self) -> Any:
        parts = {_INCIDENT: self._incidents, _STANDING: self._standing, _ENDED: self._ended}
        records = [(kind, name) for kind, part in parts.items() for name in part]  # type: ignore[attr-defined]
        return [[*one, (self.record(*one) or b"").decode()] for one in (*records, (_OWN, ""))]

    def set_state(self, state: Any) -> None:
        self.restore((kind, name, text.encode()) for kind, name, text in state)
