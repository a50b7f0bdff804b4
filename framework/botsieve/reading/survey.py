"""Looks at the start of each of a sensor's files: its format, its place in time, its copies."""

import logging
import re
from collections import Counter
from collections.abc import Generator, Iterable
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from botsieve.blocks import Block
from botsieve.clock import middle_end
from botsieve.contracts import Parsed, Wanted
from botsieve.errors import SourceError
from botsieve.ordering import refuse_backwards
from botsieve.reading.logfile import HEAD_BYTES, LogFile
from botsieve.reading.overlap import record_keys
from botsieve.reading.sources import Sources
from botsieve.registry import Entry
from botsieve.summary import Summary

log = logging.getLogger(__name__)
_FLOW_LOG_NAME = re.compile(r"(json_streaming_)?(conn|eve)([.\d]|__|-\d)", re.IGNORECASE)
_TIME_WITNESSES = 9


@dataclass
class Log:
    """A file that a source has taken."""

    file: LogFile
    entry: Entry
    precedence: int
    dialect: str
    whole: bool
    """The source reads the file by itself, and is not given its lines."""
    time: float = float("inf")
    first_flow: int | None = None
    columns: frozenset[str] = frozenset()
    """Those that its first flows have values for."""
    copy: int = 0
    """How many better files start with the same flow."""

    @property
    def series(self) -> tuple[int, str, int, str]:
        """Files of one series continue each other. Other series may repeat them; lowest wins."""
        return -self.precedence, self.entry.declared.name, self.copy, self.dialect


def survey(
    files: Iterable[LogFile], sources: Sources, wanted: Wanted, summary: Summary
) -> list[Log]:
    """The flow logs among `files`, oldest first."""
    logs = []
    for file in files:
        try:
            with file.naming_errors():
                found = _inspect(file, sources, wanted, summary)
        except SourceError as error:
            if file.chosen:
                raise
            summary.failures.append(str(error))  # The folder's other logs are still worth reading.
        else:
            logs += [found] if found else []
    seen: Counter[object] = Counter()
    for found in sorted(logs, key=lambda found: (-len(found.columns), -found.file.size)):
        if found.first_flow is not None:
            key = found.entry.declared.name, found.dialect, found.first_flow
            found.copy, seen[key] = seen[key], seen[key] + 1
    return sorted(logs, key=lambda found: found.time)


def _inspect(file: LogFile, sources: Sources, wanted: Wanted, summary: Summary) -> Log | None:
    name = Path(file.name).name
    expected = file.chosen or bool(_FLOW_LOG_NAME.match(name))
    try:
        whole = sources.recognise(head := file.start(), name, whole=True)
        head = head if whole else file.head()
    except PermissionError:
        if expected:
            raise
        log.warning("%s: left alone: no permission to read it", file.name)
        whole, head = None, b""
    if not head.strip() and not file.fault and not file.size > HEAD_BYTES and expected:
        summary.files += 1
        return None
    if not (recognised := whole or sources.recognise(head, name)):
        if expected:
            raise SourceError(file.fault or sources.explain(head))
        summary.left_alone.append(file.name)
        return None
    entry, source, dialect = recognised
    sources.check(entry, source, wanted)
    found = Log(file, entry, source.precedence, dialect, bool(whole))
    with entry.running():
        flows = _first_flows(found, sources, head, wanted)
    if flows:
        refuse_backwards(flows)
        found.time = middle_end(flows.slice(0, _TIME_WITNESSES))
        found.first_flow = int(record_keys(flows.slice(0, 1))[0])
        names = flows.schema.names
        found.columns = frozenset(name for name in names if flows[name].null_count < len(flows))
    return found


def _first_flows(
    found: Log, sources: Sources, head: bytes, wanted: Wanted
) -> pa.RecordBatch | None:
    source = sources.create(found.entry)
    source.begin(head, wanted)
    file = found.file
    if found.whole:
        parts = iter(()) if file.is_pipe else source.preview(file)
    else:
        blocks = [Block.of(head)] if file.is_pipe else file.blocks(HEAD_BYTES)
        parts = (source.parse(block) for block in blocks if isinstance(block, Block))
    try:
        for work in parts:
            for batch in (work if isinstance(work, Parsed) else work()).batches:
                if flows := source.join(batch) or source.flush():
                    return flows
    finally:
        if isinstance(parts, Generator):  # It may hold a file or a child process.
            parts.close()
    return source.flush()
