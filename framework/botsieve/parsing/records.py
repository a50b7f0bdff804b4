"""Converted records, and the account of those that do not become flows."""

from collections import Counter
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from botsieve.arrays import Array, to_arrow
from botsieve.contracts import MAX_PROBLEMS, Parsed
from botsieve.parsing.spans import BLANK, MALFORMED, OTHER, RECORD, Spans

Complaint = str | Callable[[int], str]
"""What is wrong with a row: a text, or a function of the row's number."""


class Records:
    """Typed columns for the rows of some spans, bad rows included."""

    def __init__(self, spans: Spans, columns: dict[str, pa.Array]) -> None:
        self.spans, self.columns, self.rows = spans, columns, spans.rows
        self.bad = np.zeros(spans.rows, np.bool_)
        self._complaints: list[tuple[Array, Complaint]] = []
        self._dropped = np.zeros(spans.rows, np.bool_)
        self._other: Counter[str] = Counter()

    def reject(self, rows: Array, complaint: Complaint) -> None:
        """Call bad the rows where `rows` is true."""
        if rows.any():
            self._complaints.append((rows, complaint))
            self.bad |= rows

    def pass_over(self, rows: Array, kind: str) -> None:
        """Count the rows where `rows` is true as records that are not flows, bad or not."""
        if count := int(np.count_nonzero(rows & ~self._dropped)):
            self._other[kind] += count
            self._dropped |= rows

    def ignore(self, lines: Array) -> None:
        """Take the lines with these numbers for no records at all. Call this first."""
        outcomes = self.spans.lines
        if len(lines):
            rows = lines[outcomes[lines] == RECORD]
            self._dropped[np.searchsorted(np.flatnonzero(outcomes == RECORD), rows)] = True
            outcomes[lines[outcomes[lines] != RECORD]] = BLANK

    def parsed(self, batch: pa.RecordBatch) -> Parsed:
        """The good rows of `batch`, which was made from the columns, and the count of the rest."""
        lines = self.spans.lines
        result = Parsed(other=self._other.total(), other_as=self._other)
        if self.rows < len(lines):
            malformed = np.flatnonzero(lines == MALFORMED)
            problems = [(at, self.spans.complaint(at)) for at in malformed[:MAX_PROBLEMS].tolist()]
            other = int(np.count_nonzero(lines == OTHER))
            result.extend(Parsed([], len(malformed), problems, other))
        if len(bad := np.flatnonzero(self.bad & ~self._dropped)):
            line_of = np.flatnonzero(lines == RECORD)
            problems = [(int(line_of[r]), self._explain(r)) for r in bad[:MAX_PROBLEMS].tolist()]
            result.extend(Parsed([], len(bad), problems))
        if (unused := self.bad | self._dropped).any():
            batch = batch.filter(to_arrow(~unused))
        if batch.num_rows:
            result.batches.append(batch)
        return result

    def _explain(self, row: int) -> str:
        complaint = next(complaint for rows, complaint in self._complaints if rows[row])
        return complaint if isinstance(complaint, str) else complaint(row)
