"""Reads tables row by row, in the order given. Unlike logs, they never repeat each other."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import pyarrow as pa

from botsieve.contracts import MAX_PROBLEMS, Wanted
from botsieve.errors import SourceError
from botsieve.parsing.tabular.binding import Binding
from botsieve.parsing.tabular.names import find_columns, listed, own_name, wants_dataset
from botsieve.parsing.tabular.order import Task, oldest_first
from botsieve.reading.frames import HOSTLESS, Table, TableFile
from botsieve.reading.logfile import LogFile
from botsieve.reading.sources import Sources
from botsieve.summary import Summary, counted
from botsieve.workers import Workers

log = logging.getLogger(__name__)
_HOST_COLUMNS = ("start", "src_ip", "dst_ip")


def datasets_among(
    files: Iterable[LogFile], sources: Sources, wanted: Wanted, summary: Summary
) -> list[Table]:
    """A file found in a folder is left alone unless it has most of the wanted columns."""
    own, tables = [name for name in wanted.required if own_name(name)], list[Table]()
    for file in files:
        table = TableFile.open(file, sources)
        if table and (file.chosen or 2 * len(find_columns(table.names, own)) > len(own)):
            tables.append(table)
        elif file.chosen:
            raise SourceError(
                f"{file.name}: the model was trained on a table's own columns ({listed(own)}), "
                "and this is no UTF-8 CSV or Parquet table with a header row"
            )
        else:
            summary.left_alone.append(file.name)
    return tables


class RowReader:
    def __init__(
        self, tables: Sequence[Table], wanted: Wanted, workers: Workers, summary: Summary
    ) -> None:
        self._workers, self._summary = workers, summary
        self._bound, self._are_flows = [], not wants_dataset(wanted)
        for table in (table for table in tables if table.names):
            prefix = f"{Path(table.name).name}:" if len(tables) > 1 else ""
            with table.naming_errors():
                self._bound.append((table, Binding(table.names, wanted, prefix)))
        self.columns = {column for _, binding in self._bound for column in binding.found}

    def batches(self) -> Iterator[pa.RecordBatch]:
        for table, binding in self._bound:
            with table.naming_errors():
                yield from self._read(table, binding)

    def _read(self, table: Table, binding: Binding) -> Iterator[pa.RecordBatch]:
        summary, problems, usable, skipped = self._summary, list[str](), 0, 0
        tasks: Iterator[Task] = (partial(binding.convert, one) for one in table.cells())
        if self._are_flows:
            tasks = oldest_first(tasks, summary.notes)
        for parsed in self._workers.run(tasks):
            for line, problem in parsed.problems[: MAX_PROBLEMS - len(problems)]:
                summary.report(table.place(line), problem)
                problems.append(f"{table.place(line)}: {problem}")
            rows = sum(map(len, parsed.batches))
            usable, skipped = usable + rows, skipped + parsed.skipped
            summary.flows, summary.skipped = summary.flows + rows, summary.skipped + parsed.skipped
            for batch in parsed.batches:
                if hostless := max(batch[name].null_count for name in _HOST_COLUMNS):
                    summary.notes[HOSTLESS] += hostless
                yield batch
        if table.file:
            summary.files += 1
            if table.file.fault:
                summary.cut.append(table.name)
                log.warning("%s: %s; its whole records were read", table.name, table.file.fault)
        if problems and not usable:
            summary.failures.append(f"no row of the table is usable ({problems[0]})")
        elif skipped > len(problems):
            log.warning("%s: skipped %s in all", table.name, counted(skipped, "bad record"))
