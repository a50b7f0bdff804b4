"""One sensor's path from flows to verdicts and incidents."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from botsieve.addresses import parse_network
from botsieve.arrays import Array
from botsieve.contracts import Event, Stateful, Wanted
from botsieve.errors import SettingsError
from botsieve.featurizer import Featured, Featurizer
from botsieve.incidents.evidence import Packed, pack
from botsieve.incidents.ledger import Ledger
from botsieve.incidents.revision import Revision
from botsieve.model import Judgement, Model
from botsieve.placement import is_vague
from botsieve.recipe import MAX_DETECTORS
from botsieve.registry import Registry
from botsieve.roles import RoleMarker
from botsieve.settings import Emit, Settings
from botsieve.verdicts import Verdicts
from botsieve.workers import Workers

if TYPE_CHECKING:
    from botsieve.triage.allow import Allowlist

_VIA_PROXY = "via_proxy"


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

    def events(self, emit: Emit) -> Sequence[Event]:
        """In log order, with each revision after the verdict of the flow that caused it."""
        if emit == "incidents":
            return [revision.event() for _, revision in self.revisions]
        flagged = self.verdicts.flagged
        rows = np.arange(len(flagged)) if emit == "all" else np.flatnonzero(flagged)
        added = [(int(rows.searchsorted(row, "right")), one.event()) for row, one in self.revisions]
        return self.verdicts.lines(rows).with_events(added)


class Pipeline(Stateful):
    """Features and incidents run in log order on the caller's thread; detectors run on any."""

    def __init__(
        self, sensor: str, models: Sequence[Model], settings: Settings, registry: Registry
    ) -> None:
        self.sensor, self._models = sensor, models
        choices = [choice for model in models for choice in model.recipe.features]
        self._featurizer = Featurizer(choices, settings.networks(sensor), registry)
        vague = any(is_vague(parse_network(net)) for net in settings.networks(sensor))
        self._ledger = Ledger(sensor, settings.incidents, knows_outside=not vague)
        self._roles = RoleMarker(settings.roles)
        self._allowlist: Allowlist | None = None
        self.hidden = 0
        """Flows that allow rules have matched."""
        self.proxied = 0
        """Calls to a local proxy, whose real peers the sensor cannot tell apart."""
        if sum(len(model.detectors) for model in models) > MAX_DETECTORS:
            raise SettingsError(f"the models have more than {MAX_DETECTORS} detectors together")
        self._proxy_column = next(
            (
                ([choice], self._featurizer.names([choice]).index(_VIA_PROXY))
                for choice in choices
                if _VIA_PROXY in self._featurizer.names([choice])
            ),
            None,
        )

    @property
    def wanted(self) -> Wanted:
        return self._featurizer.wanted()

    def allow(self, allowlist: Allowlist) -> list[Revision]:
        """Flag no flow that it matches from now on, and revise the incidents that it touches."""
        self._allowlist = allowlist
        return self._ledger.withdraw(allowlist.matches) if allowlist else []

    def run(
        self,
        batches: Iterable[pa.RecordBatch],
        workers: Workers,
        prepare: Callable[[Verdicts], Any] | None = None,
    ) -> Iterator[Scored]:
        """The state is whole, and can be saved, once the result has been read to its end."""
        for scored, packed in workers.run(self.start(batch, prepare) for batch in batches):
            yield self.finish(scored, packed)

    def start(
        self, flows: pa.RecordBatch, prepare: Callable[[Verdicts], Any] | None = None
    ) -> Callable[[], tuple[Scored, Packed]]:
        """Take the next batch, and give the work on it that may run on any thread."""
        return partial(self._judge, *self._featurize(flows), prepare)

    def finish(self, scored: Scored, packed: Packed) -> Scored:
        """Take what that work gave, in the order of `start`."""
        scored.revisions = self._ledger.add(scored.flows, packed)
        return scored

    def _featurize(self, flows: pa.RecordBatch) -> tuple[Featured, Array | None]:
        """The features, and which flows are allowed. Those still count towards the history."""
        featured = self._featurizer.transform(self._roles.mark(flows))
        if self._proxy_column:
            choices, column = self._proxy_column
            self.proxied += int(np.count_nonzero(featured.matrix(choices)[:, column] > 0))
        if not self._allowlist:
            return featured, None
        hidden = self._allowlist.hides(flows)
        self.hidden += int(np.count_nonzero(hidden))
        return featured, hidden

    def _judge(
        self, featured: Featured, hidden: Array | None, prepare: Callable[[Verdicts], Any] | None
    ) -> tuple[Scored, Packed]:
        scored = Scored(self.sensor, featured.flows, [])
        for model in self._models:
            choices = model.recipe.features
            describe = partial(self._featurizer.describe, featured, choices)
            scored.judgements += model.judge(featured.matrix(choices), featured.flows, describe)
        for judgement in scored.judgements if hidden is not None else ():
            judgement.strengths[hidden] = 0
        if prepare:
            scored.prepared = prepare(scored.verdicts)
        return scored, pack(scored.judgements)

    def shed(self) -> dict[str, int]:
        return self._featurizer.shed() | {"incident hosts": self._ledger.shed}

    def get_state(self) -> Any:
        return {
            "features": self._featurizer.get_state(),
            "incidents": self._ledger.get_state(),
            "hidden": self.hidden,
            "proxied": self.proxied,
        }

    def set_state(self, state: Any) -> None:
        self._featurizer.set_state(state["features"])
        self._ledger.set_state(state["incidents"])
        self.hidden, self.proxied = state["hidden"], state["proxied"]
