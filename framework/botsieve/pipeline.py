"""One sensor's path from flows to verdicts and incidents."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from botsieve.contracts import Event, Stateful, Wanted
from botsieve.featurizer import Featured, Featurizer
from botsieve.incidents.evidence import Packed, pack
from botsieve.incidents.ledger import Ledger
from botsieve.incidents.revision import Revision
from botsieve.model import Judgement, Model
from botsieve.registry import Registry
from botsieve.settings import Emit, Settings
from botsieve.verdicts import Verdicts
from botsieve.workers import Workers


@dataclass
class Scored:
    """All that one batch led to."""

    sensor: str
    flows: pa.RecordBatch
    judgements: list[Judgement]
    revisions: list[tuple[int, Revision]] = field(default_factory=list)
    prepared: Any = None
    """What the caller's `prepare` made of the verdicts."""

    @cached_property
    def verdicts(self) -> Verdicts:
        return Verdicts(self.sensor, self.flows, self.judgements)

    def events(self, emit: Emit) -> list[Event]:
        """In log order, with each revision after the verdict of the flow that caused it."""
        if emit == "incidents":
            return [revision.event() for _, revision in self.revisions]
        flagged = self.verdicts.flagged
        rows = np.arange(len(flagged)) if emit == "all" else np.flatnonzero(flagged)
        events = self.verdicts.events(rows)
        for row, revision in reversed(self.revisions):
            events.insert(np.searchsorted(rows, row, side="right"), revision.event())
        return events


class Pipeline(Stateful):
    """Features and incidents run in log order on the caller's thread; detectors run on any."""

    def __init__(
        self, sensor: str, models: Sequence[Model], settings: Settings, registry: Registry
    ) -> None:
        self.sensor, self._models = sensor, models
        choices = [choice for model in models for choice in model.recipe.features]
        self._featurizer = Featurizer(choices, settings.networks(sensor), registry)
        self._ledger = Ledger(sensor, settings.incidents)

    @property
    def wanted(self) -> Wanted:
        return self._featurizer.wanted()

    def run(
        self,
        batches: Iterable[pa.RecordBatch],
        workers: Workers,
        prepare: Callable[[Verdicts], Any] | None = None,
    ) -> Iterator[Scored]:
        """The state is whole, and can be saved, once the result has been read to its end."""
        tasks = (partial(self._judge, self._featurizer.transform(b), prepare) for b in batches)
        for scored, packed in workers.run(tasks):
            scored.revisions = self._ledger.add(scored.flows, packed)
            yield scored

    def _judge(
        self, featured: Featured, prepare: Callable[[Verdicts], Any] | None
    ) -> tuple[Scored, Packed]:
        scored = Scored(self.sensor, featured.flows, [])
        for model in self._models:
            choices = model.recipe.features
            describe = partial(self._featurizer.describe, featured, choices)
            scored.judgements += model.judge(featured.matrix(choices), featured.flows, describe)
        if prepare:
            scored.prepared = prepare(scored.verdicts)
        return scored, pack(scored.judgements)

    def shed(self) -> dict[str, int]:
        return self._featurizer.shed() | {"incident hosts": self._ledger.shed}

    def get_state(self) -> Any:
        return {"features": self._featurizer.get_state(), "incidents": self._ledger.get_state()}

    def set_state(self, state: Any) -> None:
        self._featurizer.set_state(state["features"])
        self._ledger.set_state(state["incidents"])
