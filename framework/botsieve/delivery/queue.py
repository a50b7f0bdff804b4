"""One sink's queue. Whoever calls a method that changes it holds a transaction."""

import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from math import inf
from typing import Any

from botsieve.contracts import Event
from botsieve.delivery.outlet import MAX_BATCH_EVENTS, Outcome, storable
from botsieve.delivery.store import ASIDE, CLAIMED, FINDING, RANKS, WAITING, Run, events_of, runs
from botsieve.jsonl import EventLines

_ROW_OVERHEAD_BYTES = 100
_MAX_CLAIM_BYTES = 1 << 20


class Queue:
    def __init__(self, connection: sqlite3.Connection, sink: int, most_bytes: float = inf) -> None:
        self._run, self._sink, self._most_bytes = connection.execute, sink, most_bytes

    def _total(self, what: str, state: int) -> int:
        query = f"SELECT {what} FROM outbox_totals WHERE sink = ? AND state = ?"
        return sum(total for (total,) in self._run(query, (self._sink, state)))

    def depth(self) -> int:
        query = "SELECT events FROM outbox_totals WHERE sink = ? AND state != ?"
        return sum(events for (events,) in self._run(query, (self._sink, ASIDE)))

    def add(self, new: Iterable[Run], state: int = WAITING, reason: str | None = None) -> None:
        for kind, events, body in new:
            size = len(body) + len(reason or "") + _ROW_OVERHEAD_BYTES
            row = self._sink, state, RANKS.get(kind, FINDING), events, size, reason, body
            self._run("INSERT INTO outbox VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", row)

    def shed(self, state: int = WAITING) -> Counter[int]:
        """Drop the oldest of the lowest rank until the rest fit. Gives the events lost, by rank."""
        lost: Counter[int] = Counter()
        while self._total("bytes", state) > self._most_bytes:
            [(row, rank, events)] = self._run(
                "SELECT id, rank, events FROM outbox WHERE sink = ? AND state = ? "
                "ORDER BY rank, id LIMIT 1",
                (self._sink, state),
            )
            self._run("DELETE FROM outbox WHERE id = ?", (row,))
            lost[rank] += events
        if lost:
            self._set(
                "shed = shed + ?, shed_findings = shed_findings + ?", lost.total(), lost[FINDING]
            )
        return lost

    def _set(self, columns: str, *values: Any) -> None:
        self._run(f"UPDATE outbox_sinks SET {columns} WHERE id = ?", (*values, self._sink))

    def _head(self, state: int) -> int:
        """The last row of the next batch, or 0."""
        last = events = size = 0
        query = "SELECT id, events, bytes FROM outbox WHERE sink = ? AND state = ? ORDER BY id"
        rows = self._run(query, (self._sink, state))
        for row, more_events, more_bytes in rows:
            events, size = events + more_events, size + more_bytes
            if last and (events > MAX_BATCH_EVENTS or size > _MAX_CLAIM_BYTES):
                break
            last = row
        rows.close()
        return last

    def _batch(self, where: str, *values: int) -> EventLines:
        query = f"SELECT body FROM outbox WHERE sink = ? AND {where} ORDER BY id"
        bodies = self._run(query, (self._sink, *values)).fetchall()
        return events_of(body for (body,) in bodies)

    def claim(self, mark: Any) -> None:
        """Choose the next batch, unless one is unfinished, and note where it will be written."""
        if not self._total("events", CLAIMED):
            self._run(
                "UPDATE outbox SET state = ? WHERE sink = ? AND state = ? AND id <= ?",
                (CLAIMED, self._sink, WAITING, self._head(WAITING)),
            )
        self._set("mark = ?", json.dumps(mark))

    def claimed(self) -> EventLines:
        return self._batch("state = ?", CLAIMED)

    def mark(self) -> Any:
        """The mark of a write whose outcome is not known, or None."""
        [(mark,)] = self._run("SELECT mark FROM outbox_sinks WHERE id = ?", (self._sink,))
        return json.loads(mark or "null")

    def settle(self, outcome: Outcome) -> Counter[int]:
        """Record what became of the claimed batch. Gives what the set-aside store had to shed."""
        if settled := self._total("events", CLAIMED) - len(outcome.left):
            self._run("DELETE FROM outbox WHERE sink = ? AND state = ?", (self._sink, CLAIMED))
            self.add(runs(outcome.left), CLAIMED)
            self._set("delivered = delivered + ?", settled - len(outcome.rejected))
        if not outcome.error:
            self._set("mark = NULL")
        self._set_aside(outcome.rejected)
        return self.shed(ASIDE)

    def _set_aside(self, rejected: list[tuple[Event, str]]) -> None:
        by_reason: dict[str, list[Event]] = defaultdict(list)
        for event, reason in rejected:
            by_reason[storable(reason)].append(event)
        for reason, events in by_reason.items():
            self.add(runs(events), ASIDE, reason)

    def note(self, error: str | None, paused: bool) -> None:
        self._set("error = ?, paused = ?", error and storable(error), paused)

    def aside(self) -> Iterator[tuple[int, EventLines]]:
        """What is set aside now, in batches. Pass each to `replayed` before taking the next."""
        query = "SELECT max(id) FROM outbox WHERE sink = ? AND state = ?"
        [(newest,)], last = self._run(query, (self._sink, ASIDE)), 0
        while newest and last < newest and (last := min(newest, self._head(ASIDE))):
            yield last, self._batch("state = ? AND id <= ?", ASIDE, last)

    def replayed(self, last: int, delivered: int, outcome: Outcome) -> None:
        # Added first, so that the new rows' ids are above all the old ones'.
        self._set_aside(outcome.rejected)
        self.add(runs(outcome.left), ASIDE, storable(str(outcome.error)))
        query = "DELETE FROM outbox WHERE sink = ? AND state = ? AND id <= ?"
        self._run(query, (self._sink, ASIDE, last))
        self._set("delivered = delivered + ?", delivered)

    def requeue(self) -> None:
        query = "UPDATE outbox SET state = ?, reason = NULL WHERE sink = ? AND state = ?"
        self._run(query, (WAITING, self._sink, ASIDE))

    def drop(self, everything: bool) -> None:
        query = "DELETE FROM outbox WHERE sink = ? AND (state = ? OR ?)"
        self._run(query, (self._sink, ASIDE, everything))
        if everything:
            self._run("DELETE FROM outbox_sinks WHERE id = ?", (self._sink,))
