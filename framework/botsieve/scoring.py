"""The job behind `score`: every sensor's flows through its pipeline, to the outputs."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from botsieve import verdicts
from botsieve.contracts import Event
from botsieve.errors import OutputError
from botsieve.export import table_file
from botsieve.files import replacing
from botsieve.foreign import ForeignFlows
from botsieve.incidents.revision import Revision
from botsieve.incidents.rules import MEDIUM
from botsieve.inputs import Inputs, is_table
from botsieve.jsonl import EventLines
from botsieve.modelfile import load_model
from botsieve.pipeline import Pipeline, Scored
from botsieve.sinks import Sinks
from botsieve.summary import Summary
from botsieve.verdicts import Verdicts

if TYPE_CHECKING:
    from botsieve.triage.live import LiveAllow
    from botsieve.triage.rules import Rule

_PROXIED = "{n} flow{s} (SHARE) went to a proxy, which hides the real peer"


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
) -> Result:
    """`sensors` gives each one's paths or table. `on_verdicts` gets those that `emit` chooses."""
    settings, registry = inputs.settings, inputs.registry
    given: dict[str, Any] = {name: [] if is_table(one) else one for name, one in sensors.items()}
    sensors = inputs.split_sensors(sensors)
    paths = {name: given.get(name, []) for name in sensors}  # Where the logs of names may lie.
    models = [load_model(choice, registry) for choice in dict.fromkeys(settings.models)]
    pipelines = [Pipeline(name, models, settings, registry) for name in sensors]
    # Everything that can be refused is opened before any flow is scored.
    runs = [(one, inputs.open_sensor(sensors[one.sensor], one.wanted)[0]) for one in pipelines]
    allow = _allow(pipelines, paths, inputs) if settings.allow else None
    del pipelines
    latest: dict[object, Revision] = {}
    kept = []
    with ExitStack() as stack:
        writer = verdict_file and stack.enter_context(table_file(verdict_file, verdicts.SCHEMA))
        sinks = stack.enter_context(closing(Sinks(settings.sinks, registry)))
        if allow:
            sinks.allow(allow.lists)
        if report:
            from botsieve.report.page import write_report
            from botsieve.report.trace import Trace

            page = stack.enter_context(replacing(report))
            trace = stack.enter_context(closing(Trace()))

        def prepare(judged: Verdicts) -> tuple[pa.RecordBatch, Any]:
            return (batch := judged.batch()), writer and writer.prepare(batch)

        while runs:  # Popped, so that each sensor's history is freed when it is done.
            for scored in _score(
                *runs.pop(0), inputs, prepare if writer or keep_verdicts else None
            ):
                latest.update((revision.key, revision) for _, revision in scored.revisions)
                if report:
                    trace.add(scored.sensor, scored.flows)
                if writer:
                    writer.write(scored.prepared[1])
                if keep_verdicts:
                    kept.append(scored.prepared[0])
                if sinks or (on_verdicts and settings.emit != "incidents"):
                    sinks.write(events := scored.events(settings.emit))
                    for kind, run in EventLines.of(events).runs() if on_verdicts else ():
                        if on_verdicts and kind == "verdict":
                            on_verdicts(run)
        _share_proxied(inputs.summary)
        if not inputs.summary.flows:
            inputs.summary.raise_failures()
        try:
            sinks.close()
        except OutputError as error:  # The other outputs are still worth having.
            inputs.summary.failures.append(str(error))
        ranked = sorted(latest.values(), key=lambda one: (-one.level, -one.score, one.key))
        table = pa.Table.from_batches(kept, verdicts.SCHEMA) if keep_verdicts else None
        result = Result(inputs.summary, ranked, table, allow.take_counts() if allow else Counter())
        if report:
            write_report(result, trace, paths, page)
    return result


def _share_proxied(summary: Summary) -> None:
    """The share is known only once every sensor is read."""
    if count := summary.notes.pop(_PROXIED, 0):
        share = count / summary.flows
        text = f"{share:.1%}" if share >= 0.001 else "under 0.1%"
        summary.notes[_PROXIED.replace("SHARE", text)] = count


def _allow(
    pipelines: Sequence[Pipeline], paths: Mapping[str, Sequence[str]], inputs: Inputs
) -> "LiveAllow":
    from botsieve.triage.live import LiveAllow

    allow = LiveAllow(inputs.settings, None, paths)
    for pipeline in pipelines:
        pipeline.allow(allow.lists[pipeline.sensor])
    return allow


def _score(
    pipeline: Pipeline,
    batches: Iterator[pa.RecordBatch],
    inputs: Inputs,
    prepare: Callable[[Verdicts], Any] | None,
) -> Iterator[Scored]:
    """Run one sensor, and add to the summary what it could not judge or remember."""
    summary, foreign, flows = inputs.summary, ForeignFlows(), 0
    for scored in pipeline.run(batches, inputs.workers, prepare):
        foreign.add(scored.flows)
        flows += scored.flows.num_rows
        yield scored
    summary.not_judged += foreign.count
    summary.shed = dict(Counter(summary.shed) + Counter(pipeline.shed()))
    summary.notes[_PROXIED] += pipeline.proxied
    suggested = foreign.suggest()
    summary.suggested_nets += [net for net in suggested if net not in summary.suggested_nets]
    if flows and foreign.count == flows:
        options = " ".join(f"--local-net {net}" for net in suggested or ["CIDR"])
        summary.failures.append(
            f"sensor {pipeline.sensor!r}: nothing was judged, because no flow has a local end "
            f"(100% of {flows:,}); name your networks, probably with {options}"
        )
