"""The job behind `score`: every sensor's flows through its pipeline, to the outputs."""

import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from botsieve import verdicts
from botsieve.cluster.scoring import run_on_cluster
from botsieve.contracts import Event
from botsieve.errors import OutputError, SourceError
from botsieve.export import table_file
from botsieve.files import is_regular, replacing
from botsieve.incidents.revision import Revision
from botsieve.incidents.rules import MEDIUM
from botsieve.inputs import Inputs, is_table
from botsieve.jsonl import EventLines
from botsieve.reading.spill import Spill
from botsieve.settings import Settings
from botsieve.sinks import Sinks
from botsieve.summary import Summary
from botsieve.tasks import PROXIED, Piece, Task, Wants, failure, load_models

if TYPE_CHECKING:
    from botsieve.campaigns.results import Correlation, Raised
    from botsieve.triage.rules import Rule


def _rank(one: Revision | Raised) -> tuple[Any, ...]:
    return -one.level, -one.score, one.key


@dataclass
class Result:
    summary: Summary
    revisions: list[Revision | Raised] = field(repr=False)
    """Each host's last revision, worst first. A raised sighting stands in for its sensor's."""
    verdicts: pa.Table | None = field(default=None, repr=False)
    """A row for each flow, in log order, if they were asked for."""
    hidden: Counter[Rule] = field(default_factory=Counter)
    """How many flows each allow rule hid."""
    campaigns: list[Event] = field(default_factory=list)
    """Each one's last revision, worst first."""
    replaced: list[Revision] = field(default_factory=list, repr=False)
    """The raised sightings as their sensors have them."""

    @cached_property
    def incidents(self) -> list[Event]:
        """Each incident's last revision as an event, worst first."""
        return [
            revision.event() for revision in sorted([*self.revisions, *self.replaced], key=_rank)
        ]

    @property
    def alerts(self) -> list[Event]:
        """The incidents of medium or high severity."""
        return self.incidents[: sum(revision.level >= MEDIUM for revision in self.revisions)]


class _Findings:
    """The latest revisions. The correlator is loaded once two sensors have some."""

    def __init__(self, settings: Settings) -> None:
        self._rules = settings.campaigns
        self._latest: dict[object, Revision] = {}
        self._new: dict[str, dict[object, Revision]] = {}
        self._sensors: set[str] = set()
        self._correlation: Correlation | None = None

    def add(self, revisions: Sequence[Revision]) -> None:
        for revision in revisions:
            self._latest[revision.key] = revision
            self._new.setdefault(revision.sensor, {})[revision.key] = revision
            self._sensors.add(revision.sensor)

    def hand_over(self, sensors: Collection[str]) -> None:
        """Give the correlator these sensors' new revisions."""
        if len(self._sensors) > 1:
            from botsieve.campaigns.results import Correlation

            self._correlation = self._correlation or Correlation(self._rules)
            for sensor in sensors:
                self._correlation.take(self._new.pop(sensor, {}).values())

    def correlate(self) -> list[Event]:
        self.hand_over(list(self._new))
        return self._correlation.revise() if self._correlation else []

    def result(self, summary: Summary, table: pa.Table | None, hidden: Counter[Rule]) -> Result:
        found = self._correlation
        raised: dict[object, Raised] = {one.key: one for one in found.raised()} if found else {}
        ranked = sorted((self._latest | raised).values(), key=_rank)
        replaced = [self._latest[key] for key in raised]
        return Result(summary, ranked, table, hidden, found.campaigns() if found else [], replaced)


def score_sensors(
    sensors: Mapping[str, Any],
    inputs: Inputs,
    verdict_file: Path | None = None,
    keep_verdicts: bool = False,
    on_verdicts: Callable[[Sequence[Event]], None] | None = None,
    report: Path | None = None,
) -> Result:
    """`sensors` gives each one's paths or table. `on_verdicts` gets those that `emit` chooses."""
    settings, summary = inputs.settings, inputs.summary
    as_csv = bool(verdict_file and verdict_file.suffix.lower() == ".csv")
    wants = Wants(
        events=bool(settings.sinks or (on_verdicts and settings.emit != "incidents")),
        verdicts=keep_verdicts or bool(verdict_file and not as_csv),
        csv=as_csv,
        calls=bool(report),
    )
    tasks = [Task(n, data, settings, wants, sensors.keys() - {n}) for n, data in sensors.items()]
    pieces, piped = (
        (run_on_cluster(tasks, inputs), set()) if settings.scheduler else _run_here(tasks, inputs)
    )
    findings, reading = _Findings(settings), sensors.keys() - piped
    kept: dict[str, list[pa.RecordBatch]] = {name: [] for name in sensors}
    accounts: dict[str, Summary] = {}
    hidden: Counter[Rule] = Counter()
    allowed: dict[str, Any] = {}
    seen: dict[str, Sequence[str]] = {}  # Where each sensor's logs of names may lie.
    with ExitStack() as stack:
        write = verdict_file and _verdict_writer(verdict_file, list(sensors), stack)
        sinks = stack.enter_context(closing(Sinks(settings.sinks, inputs.registry)))
        if report:
            from botsieve.report.page import write_report
            from botsieve.report.trace import Trace

            page = stack.enter_context(replacing(report))
            trace = stack.enter_context(closing(Trace()))
        for piece in pieces:
            if write:
                write(piece)
            if piece.summary:
                accounts[piece.given] = piece.summary
                hidden += piece.hidden
                reading.discard(piece.given)
                findings.hand_over([piece.given])  # While the other sensors keep the cores busy.
            else:
                seen[piece.sensor] = [] if is_table(data := sensors[piece.given]) else data
            findings.add(piece.revisions)
            if piece.allowed is not None:
                allowed[piece.sensor] = piece.allowed
                sinks.allow(allowed)
            if piece.calls is not None:
                trace.add(piece.calls)
            if keep_verdicts and piece.verdicts is not None:
                kept[piece.given].append(piece.verdicts)
            sinks.write(piece.events)
            for kind, run in EventLines.of(piece.events).runs() if on_verdicts else ():
                if on_verdicts and kind == "verdict":
                    on_verdicts(run)
            if not reading:  # Campaigns wait for the files, but a pipe may never end.
                sinks.write(findings.correlate())
        for name in sensors:
            summary.add(accounts[name])
        _share_proxied(summary)
        if not summary.flows:
            summary.raise_failures()
        try:
            sinks.close()
        except OutputError as error:  # The other outputs are still worth having.
            summary.failures.append(str(error))
        batches = [batch for own in kept.values() for batch in own]
        table = pa.Table.from_batches(batches, verdicts.SCHEMA) if keep_verdicts else None
        result = findings.result(summary, table, hidden)
        if report:
            write_report(result, trace, seen, page)
    return result


def _run_here(tasks: Sequence[Task], inputs: Inputs) -> tuple[Iterable[Piece], set[str]]:
    """Also name the tasks that read pipes. Files are listed before any output lies among them."""
    data: dict[str, Any] = {}
    failed = []
    for task in tasks:
        try:
            data[task.name] = task.data if is_table(task.data) else inputs.listed(task.data)
        except SourceError as error:
            if not task.others:
                raise
            failed.append(Piece(task.name, summary=Summary(failures=[failure(task.name, error)])))
    models, parts = load_models(inputs), inputs.parts(data)
    streams = {
        task.name: task.run_with(parts[task.name], models, data[task.name])
        for task in tasks
        if task.name in data
    }
    piped = {name for name, part in parts.items() if part.is_piped}
    if len(tasks) == 1:
        return streams[tasks[0].name], piped
    from botsieve.turns import take_turns

    # The smallest first, so that none waits to begin behind a larger one.
    by_size = sorted(streams, key=lambda name: parts[name].size)
    files = [iter(failed), *(streams[name] for name in by_size if name not in piped)]
    pipes = [streams[name] for name in by_size if name in piped]
    return take_turns(files, pipes, inputs.workers.threads), piped


def _verdict_writer(path: Path, order: list[str], stack: ExitStack) -> Callable[[Piece], None]:
    """Writes one task's verdicts after another's, so that every run gives the same file."""
    writer = stack.enter_context(table_file(path, verdicts.SCHEMA))
    spills: list[Spill] = []
    ended: set[str] = set()

    def write(piece: Piece) -> None:
        data = piece.verdicts if piece.csv is None else piece.csv
        if piece.summary:
            ended.add(piece.given)
            while order and order[0] in ended:
                del order[0]
                for waiting in spills[0].take(order[0]) if spills and order else ():
                    writer.write(waiting)
        elif piece.given == order[0]:
            writer.write(data)
        else:
            if not spills:
                folder = path.parent if is_regular(path) else None
                spills.append(Spill(stack.enter_context(tempfile.TemporaryFile(dir=folder))))  # noqa: SIM115
            spills[0].put(piece.given, data)

    return write


def _share_proxied(summary: Summary) -> None:
    """The share is known only once every sensor is read."""
    if count := summary.notes.pop(PROXIED, 0):
        share = count / summary.flows
        text = f"{share:.1%}" if share >= 0.001 else "under 0.1%"
        summary.notes[PROXIED.replace("SHARE", text)] = count
