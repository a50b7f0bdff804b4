"""One input's share of a scoring job. It can run on any thread, or on another machine."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from botsieve.arrays import Array
from botsieve.contracts import Event
from botsieve.errors import PluginError, SourceError
from botsieve.export import csv_lines
from botsieve.foreign import ForeignFlows
from botsieve.incidents.evidence import Packed
from botsieve.incidents.revision import Revision
from botsieve.inputs import Inputs, is_table
from botsieve.model import Model
from botsieve.modelfile import load_model
from botsieve.pipeline import Pipeline, Scored
from botsieve.reading.sensors import Naming
from botsieve.settings import Settings
from botsieve.summary import Summary
from botsieve.verdicts import Verdicts

if TYPE_CHECKING:
    from botsieve.triage.allow import Allowlist
    from botsieve.triage.rules import Rule

PROXIED = "{n} flow{s} (SHARE) went to a proxy, which hides the real peer"


@dataclass(frozen=True)
class Wants:
    """What the job's outputs need, besides the revisions."""

    events: bool = False
    verdicts: bool = False
    csv: bool = False
    calls: bool = False


@dataclass
class Piece:
    """What one batch led to. A task's last piece has its account instead."""

    given: str
    """The name of the task."""
    sensor: str = ""
    revisions: list[Revision] = field(default_factory=list)
    events: Sequence[Event] = ()
    verdicts: pa.RecordBatch | None = None
    csv: pa.Buffer | None = None
    calls: Array | None = None
    allowed: Allowlist | None = None
    """In a sensor's first piece, if there are allow rules."""
    summary: Summary | None = None
    hidden: Counter[Rule] = field(default_factory=Counter)


def load_models(inputs: Inputs) -> list[Model]:
    return [load_model(choice, inputs.registry) for choice in dict.fromkeys(inputs.settings.models)]


@dataclass(frozen=True)
class Task:
    """All the sensors in one named input. A task and its pieces can be pickled."""

    name: str
    data: Any
    """Paths as they were typed, or a table."""
    settings: Settings
    wants: Wants
    others: Collection[str] = ()
    """The names of the job's other tasks. If there are any, a failure here does not stop them."""

    def run_with(self, inputs: Inputs, models: Sequence[Model], data: Any) -> Iterator[Piece]:
        """`data` is the task's own, or the files that it stands for."""
        run = _Run(self, inputs, models)
        try:
            yield from run.pieces(data)
        except (SourceError, PluginError) as error:
            if not self.others:
                raise
            inputs.summary.failures.append(failure(self.name, error))
        run.settle()
        yield Piece(self.name, summary=inputs.summary, hidden=run.hidden)


def failure(sensor: str, error: Exception) -> str:
    return f"sensor {sensor!r}: {error}"


@dataclass
class _Sensor:
    pipeline: Pipeline
    allowed: Allowlist | None
    foreign: ForeignFlows = field(default_factory=ForeignFlows)
    flows: int = 0


class _Run:
    def __init__(self, task: Task, inputs: Inputs, models: Sequence[Model]) -> None:
        self._task, self._inputs, self._models = task, inputs, models
        self._sensors: dict[str, _Sensor] = {}
        self._spare: Pipeline | None = None
        self.hidden: Counter[Rule] = Counter()

    def pieces(self, data: Any) -> Iterator[Piece]:
        task, inputs = self._task, self._inputs
        shares = inputs.split_sensors({task.name: data})
        self._spare = self._pipeline(task.name)
        wanted = self._spare.wanted
        # Everything that can be refused is opened before any flow is scored.
        naming = Naming(task.name, task.others, shares)
        opened = [inputs.open_named(name, share, wanted, naming) for name, share in shares.items()]
        for batches, _ in opened:
            work = (self._start(name, batch) for name, batch in batches)
            for scored, packed in inputs.workers.run(work):
                yield self._finish(scored, packed)
            self.settle()

    def _pipeline(self, sensor: str) -> Pipeline:
        return Pipeline(sensor, self._models, self._task.settings, self._inputs.registry)

    def _open(self, name: str) -> _Sensor:
        task, allowed, spare, self._spare = self._task, None, self._spare, None
        pipeline = spare if spare and spare.sensor == name else self._pipeline(name)
        if task.settings.allow:
            from botsieve.triage.live import LiveAllow

            paths = [] if is_table(task.data) else task.data
            pipeline.allow(allowed := LiveAllow(task.settings, None, {name: paths}).lists[name])
        return _Sensor(pipeline, allowed)

    def _start(self, name: str, flows: pa.RecordBatch) -> Callable[[], tuple[Scored, Packed]]:
        if name not in self._sensors:
            self._sensors[name] = self._open(name)
        wants = self._task.wants
        prepare = partial(_prepare, wants) if wants.verdicts or wants.csv else None
        return self._sensors[name].pipeline.start(flows, prepare)

    def _finish(self, scored: Scored, packed: Packed) -> Piece:
        task, sensor = self._task, self._sensors[scored.sensor]
        sensor.pipeline.finish(scored, packed)
        piece = Piece(task.name, scored.sensor, [revision for _, revision in scored.revisions])
        piece.allowed = None if sensor.flows else sensor.allowed
        piece.verdicts, piece.csv = scored.prepared or (None, None)
        if task.wants.events:
            piece.events = scored.events(task.settings.emit)
        if task.wants.calls:
            from botsieve.report.trace import calls_of

            piece.calls = calls_of(scored.sensor, scored.flows)
        sensor.foreign.add(scored.flows)
        sensor.flows += scored.flows.num_rows
        return piece

    def settle(self) -> None:
        """Account for what the sensors could not judge or remember, and free their history."""
        summary = self._inputs.summary
        for name, sensor in self._sensors.items():
            pipeline, foreign = sensor.pipeline, sensor.foreign
            suggested, notes = foreign.suggest(), Counter({PROXIED: pipeline.proxied})
            summary.add(
                Summary(
                    not_judged=foreign.count,
                    shed=pipeline.shed(),
                    notes=notes,
                    suggested_nets=suggested,
                )
            )
            if sensor.allowed is not None:
                self.hidden += sensor.allowed.take_counts()
            if sensor.flows and foreign.count == sensor.flows:
                options = " ".join(f"--local-net {net}" for net in suggested or ["CIDR"])
                summary.failures.append(
                    f"sensor {name!r}: nothing was judged, because no flow has a local end "
                    f"(100% of {sensor.flows:,}); name your networks, probably with {options}"
                )
        self._sensors = {}


def _prepare(wants: Wants, judged: Verdicts) -> tuple[pa.RecordBatch | None, pa.Buffer | None]:
    batch = judged.batch()
    return batch if wants.verdicts else None, csv_lines(batch) if wants.csv else None
