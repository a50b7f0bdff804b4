"""Reads a sensor's logs as one stream of flow batches."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from botsieve.arrays import to_arrow
from botsieve.blocks import BLOCK_BYTES, MAX_LINE_BYTES, Block, LastLine, LongLine
from botsieve.contracts import Parsed, Source, Wanted
from botsieve.errors import SourceError
from botsieve.ordering import refuse_backwards
from botsieve.reading.logfile import LogFile
from botsieve.reading.overlap import Coverage, Repeats
from botsieve.reading.sources import Sources
from botsieve.reading.survey import Log, survey
from botsieve.summary import MAX_REPORTS_PER_FILE, Summary, causes, counted
from botsieve.workers import Workers

log = logging.getLogger(__name__)
Progress = Callable[[int, int, int], None]
"""Called with the bytes read, the bytes in all (0 if unknown), and the flows read."""


class Reader:
    def __init__(
        self,
        files: Sequence[LogFile],
        sources: Sources,
        wanted: Wanted,
        workers: Workers,
        summary: Summary,
        block_bytes: int = BLOCK_BYTES,
    ) -> None:
        self._sources, self._wanted, self._workers = sources, wanted, workers
        self._summary, self._block_bytes = summary, block_bytes
        self._flowless: list[str] = []
        self.logs = survey(files, sources, wanted, summary)

    def batches(self, progress: Progress | None = None) -> Iterator[pa.RecordBatch]:
        coverage = self._coverage()
        repeats = {
            series: Repeats([one.first_flow if one.series == series else None for one in self.logs])
            for series in coverage
        }
        places = {id(one): place for place, one in enumerate(self.logs)}
        done, total = 0, sum(found.file.size for found in self.logs)
        current, before = None, self._summary.flows
        for found, flows in self._flows(self.logs, self._summary):
            earlier = repeats[found.series].covers(places[id(found)], flows)
            if covers := coverage[found.series] + earlier:
                repeated = np.any([cover.has(flows) for cover in covers], axis=0)
                self._summary.duplicates += int(repeated.sum())
                flows = flows.filter(to_arrow(~repeated))
            self._summary.flows += flows.num_rows
            if progress:
                done += current.size if current and current is not found.file else 0
                current = found.file
                progress(done + current.position, total, self._summary.flows)
            if flows.num_rows:
                yield flows
        if self._summary.flows == before:  # Beside other files' flows, that is no fault.
            self._summary.failures += self._flowless

    def _coverage(self) -> dict[object, list[Coverage]]:
        """For each series, what the better ones hold. That takes a first pass over those."""
        coverage: dict[object, list[Coverage]] = {found.series: [] for found in self.logs}
        series = sorted({f.series for f in self.logs if f.first_flow is not None or f.file.is_pipe})
        for rank, better in enumerate(series[:-1]):
            covers: dict[bool, Coverage] = {}
            for worse in series[rank + 1 :]:
                same_program = worse[1] == better[1]
                coverage[worse].append(covers.setdefault(same_program, Coverage(same_program)))
            logs = [one for one in self.logs if one.series == better and not one.file.is_pipe]
            for _, flows in self._flows(logs, None):
                for cover in covers.values():
                    cover.add(flows)
        return coverage

    def _flows(
        self, logs: Sequence[Log], summary: Summary | None
    ) -> Iterator[tuple[Log, pa.RecordBatch]]:
        last = {found.series: found for found in logs}
        sources = {series: self._sources.create(found.entry) for series, found in last.items()}
        held: Counter[object] = Counter()  # Rows that went into `join`, less those that came out.
        for found in logs:
            source, account = sources[found.series], _Account(found.file, summary)
            is_checked = found.whole
            try:
                with found.entry.running(), found.file.naming_errors():
                    for lines, parsed in self._workers.run(self._tasks(source, found)):
                        account.add(lines, parsed)
                        for batch in parsed.batches:
                            flows = source.join(batch)
                            held[found.series] += len(batch) - len(flows)
                            if flows and not is_checked:
                                refuse_backwards(flows)  # The survey saw too few of a busy log's.
                                is_checked = True
                            if flows:
                                yield found, flows
            except SourceError as error:
                if found.file.chosen or summary is None:
                    raise
                summary.failures.append(str(error))
            else:
                account.close(source, self._flowless)
            if found is last[found.series]:  # Even if it failed: earlier files left flows open.
                with found.entry.running():
                    while rest := source.flush():
                        held[found.series] -= len(rest)
                        yield found, rest
                    if summary is not None:
                        joined = max(held[found.series], 0)
                        summary.add_source(found.entry.declared.name, source, joined)

    def _tasks(self, source: Source, found: Log) -> Iterator[Callable[[], tuple[int, Parsed]]]:
        file = found.file
        source.begin(file.start() if found.whole else file.head(), self._wanted)
        if found.whole:
            return _whole_tasks(source, file)
        return (_task(source, block, file) for block in file.blocks(self._block_bytes))


def _whole_tasks(source: Source, file: LogFile) -> Iterator[Callable[[], tuple[int, Parsed]]]:
    """A failure waits its turn, so that the work before it is not lost."""

    def fail(error: Exception) -> tuple[int, Parsed]:
        raise error

    try:
        for work in source.read(file):
            yield partial(_finish, None, work)
    except (SourceError, OSError) as error:
        yield partial(fail, error)


def _task(
    source: Source, block: Block | LongLine, file: LogFile
) -> Callable[[], tuple[int, Parsed]]:
    if isinstance(block, LongLine):
        return partial(_bad_line, f"the line is longer than {MAX_LINE_BYTES >> 20} MiB")
    if isinstance(block, LastLine) and file.fault:
        return partial(_bad_line, "the line is cut off")
    return partial(_finish, block, source.parse(block))


def _finish(block: Block | None, work: Parsed | Callable[[], Parsed]) -> tuple[int, Parsed]:
    return block.lines if block else 0, work if isinstance(work, Parsed) else work()


def _bad_line(problem: str) -> tuple[int, Parsed]:
    return 1, Parsed(skipped=1, problems=[(0, problem)])


class _Account:
    """Counts one file's records into the summary, and reports what is wrong with them."""

    def __init__(self, file: LogFile, summary: Summary | None) -> None:
        self._file, self._summary = file, summary
        self._lines = self._records = self._skipped = self._other = 0
        self._other_as: Counter[str] = Counter()
        self._problems: list[tuple[int, str]] = []

    def add(self, lines: int, parsed: Parsed) -> None:
        if (summary := self._summary) is None:
            return
        for at, problem in parsed.problems[: MAX_REPORTS_PER_FILE - len(self._problems)]:
            self._problems.append((self._lines + at + 1, problem))
            summary.report(f"{self._file.name}:{self._lines + at + 1}", problem)
        self._lines += lines
        self._records += sum(map(len, parsed.batches)) + parsed.held
        self._skipped += parsed.skipped
        self._other += parsed.other
        self._other_as += parsed.other_as
        summary.skipped += parsed.skipped
        summary.skipped_as += parsed.skipped_as

    def close(self, source: Source, flowless: list[str]) -> None:
        """Add to `flowless` why the file gave no flows, if its records were good."""
        if (summary := self._summary) is None:
            return
        name = self._file.name
        if not self._records and self._other >= max(self._skipped, 1):
            records = counted(self._other, "record") + causes(self._other_as)
            flowless.append(f"{name}: no flow among its {records}; {source.empty_hint}")
        if not self._records and self._other and not self._file.chosen:
            summary.left_alone.append(name)
            return
        summary.files += 1
        summary.other += self._other
        summary.other_as += self._other_as
        if self._file.fault and "damaged" in self._file.fault:  # Not merely short: maybe garbled.
            summary.failures.append(f"{name}: {self._file.fault}")
        elif self._file.fault:
            summary.cut.append(name)
            log.warning("%s: %s; its whole records were read", name, self._file.fault)
        if not self._records and self._skipped > self._other:
            line, problem = self._problems[0] if self._problems else (1, "it is bad")
            summary.failures.append(f"{name}: no record is usable (line {line}: {problem})")
        elif not self._records and not self._other and self._file.fault:
            summary.failures.append(f"{name}: {self._file.fault} before its first record")
        elif self._skipped > len(self._problems):
            log.warning("%s: skipped %s in all", name, counted(self._skipped, "bad record"))
