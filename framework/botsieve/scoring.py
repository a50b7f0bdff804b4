"""The job behind `score`: every sensor's flows through its pipeline, to the outputs."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from botsieve import verdicts
from botsieve.contracts import Event
from botsieve.errors import OutputError, SourceError
from botsieve.export import table_file
from botsieve.files import replacing
from botsieve.incidents.revision import Revision
from botsieve.incidents.rules import MEDIUM
from botsieve.inputs import Inputs, is_table
from botsieve.jsonl import EventLines
from botsieve.reading.spill import Spill
from botsieve.sinks import Sinks
from botsieve.summary import Summary
from botsieve.tasks import PROXIED, Piece, Task, Wants, failure, load_models

if TYPE_CHECKING:
    from botsieve.triage.rules import Rule

Spread = Callable[[Sequence[Task]], Iterable[Piece]]
"""Runs tasks elsewhere. It gives each piece once, and those of one task in order."""


@dataclass
class Result:
    summary: Summary
    revisions: list[Revision] = field(repr=False)
    """Each incident's last revision, worst first."""
    verdicts: pa.Table | None = field(default=None, repr=False)
    """A row for each flow, in log order, if they were asked for."""
    hidden: "Counter[Rule]" = field(default_factory=Counter)
    """How many flows each allow rule hid."""

    @cached_property
    def incidents(self) -> list[Event]:
        """Each incident's last revision as an event, worst first."""
        return [revision.event() for revision in self.revisions]

    @property
    def alerts(self) -> list[Event]:
        """The incidents of medium or high severity."""
        return self.incidents[: sum(revision.level >= MEDIUM for revision in self.revisions)]


def score_sensors(
    sensors: Mapping[str, Any],
    inputs: Inputs,
    verdict_file: Path | None = None,
    keep_verdicts: bool = False,
    on_verdicts: Callable[[Sequence[Event]], None] | None = None,
    report: Path | None = None,
    spread: Spread | None = None,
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
    pieces = spread(tasks) if spread else _run_here(tasks, inputs)
    latest: dict[object, Revision] = {}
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
                continue
            seen[piece.sensor] = [] if is_table(data := sensors[piece.given]) else data
            latest.update((revision.key, revision) for revision in piece.revisions)
            if piece.allowed is not None:
                allowed[piece.sensor] = piece.allowed
                sinks.allow(allowed)
            if piece.calls is not None:
                trace.add(piece.calls)
            if keep_verdicts:
                kept[piece.given].append(piece.verdicts)
            sinks.write(piece.events)
            for kind, run in EventLines.of(piece.events).runs() if on_verdicts else ():
                if on_verdicts and kind == "verdict":
                    on_verdicts(run)
        for name in sensors:
            summary.add(accounts[name])
        _share_proxied(summary)
        if not summary.flows:
            summary.raise_failures()
        try:
            sinks.close()
        except OutputError as error:  # The other outputs are still worth having.
            summary.failures.append(str(error))
        ranked = sorted(latest.values(), key=lambda one: (-one.level, -one.score, one.key))
        batches = [batch for own in kept.values() for batch in own]
        table = pa.Table.from_batches(batches, verdicts.SCHEMA) if keep_verdicts else None
        result = Result(summary, ranked, table, hidden)
        if report:
            write_report(result, trace, seen, page)
    return result


def _run_here(tasks: Sequence[Task], inputs: Inputs) -> Iterator[Piece]:
    """The files are listed at once, before any output is made among them."""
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
    if len(tasks) == 1:
        return streams[tasks[0].name]
    from botsieve.turns import take_turns

    # The smallest first, so that none waits to begin behind a larger one.
    by_size = sorted(streams, key=lambda name: parts[name].size)
    files = [iter(failed), *(streams[name] for name in by_size if not parts[name].is_piped)]
    pipes = [streams[name] for name in by_size if parts[name].is_piped]
    return take_turns(files, pipes, inputs.workers.threads)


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
                folder = path.parent if path.is_file() or not path.exists() else None
                spills.append(Spill(stack.enter_context(tempfile.TemporaryFile(dir=folder))))  # noqa: SIM115
            spills[0].put(piece.given, data)

    return write


def _share_proxied(summary: Summary) -> None:
    """The share is known only once every sensor is read."""
    if count := summary.notes.pop(PROXIED, 0):
        share = count / summary.flows
        text = f"{share:.1%}" if share >= 0.001 else "under 0.1%"
        summary.notes[PROXIED.replace("SHARE", text)] = count
