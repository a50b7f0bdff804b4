"""One sensor's incidents."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from botsieve.arrays import Array, address_words, numbers, text_bytes
from botsieve.contracts import Stateful
from botsieve.incidents.evidence import Kind, Packed
from botsieve.incidents.records import ALLOWED, HOST, SUPPORTING, WIDE
from botsieve.incidents.revision import Context, Revision
from botsieve.incidents.rules import NONE, Rules
from botsieve.incidents.severity import reassess
from botsieve.incidents.tally import NEVER, tally
from botsieve.schema import TCP, UDP
from botsieve.tables import Table

_REVISIONS_AT_ONCE = 256
Matches = Callable[[Array, Array | None, Array], Array]
"""Given hosts, their peers if they have any, and ports or -1: which of them are allowed."""


class Ledger(Stateful):
    def __init__(self, sensor: str, rules: Rules, knows_outside: bool) -> None:
        self._context = Context(sensor, rules, {}, knows_outside)
        self._hosts = Table(HOST, rules.max_hosts)
        self._due = np.array([NEVER])
        self._revisions = np.zeros(_REVISIONS_AT_ONCE, self._hosts.rows.dtype)
        self._rows = np.zeros(_REVISIONS_AT_ONCE, np.int64)

    @property
    def shed(self) -> int:
        return self._hosts.shed

    def _revision(self, records: Array, at: int) -> Revision:
        return Revision(records[at : at + 1].view(np.uint8).tobytes(), self._context)

    def add(self, flows: pa.RecordBatch, packed: Packed) -> list[tuple[int, Revision]]:
        """The revisions that these flows cause, each with the row that caused it."""
        self._context.kinds.update(packed.known)
        others = ("src_port", "dst_port", "proto", "direction", "start", "clock", "stray")
        columns = (
            address_words(flows["src_ip"]),
            address_words(flows["dst_ip"]),
            *(numbers(flows[name]) for name in others),
            *text_bytes(flows["flow_id"]),
        )
        evidence = packed.lanes, packed.strengths, packed.kinds, packed.values
        hosts = self._hosts.reserve(int(np.count_nonzero(packed.strengths.any(axis=0))))
        bounds, space = self._context.rules.bounds, (self._revisions, self._rows)
        found, row = [], 0
        while row < flows.num_rows:
            row, count = tally(hosts, self._due, bounds, columns, evidence, row, space)
            causes = enumerate(self._rows[:count].tolist())
            found += [(cause, self._revision(self._revisions, at)) for at, cause in causes]
        return found

    def withdraw(self, matches: Matches) -> list[Revision]:
        """Drop the evidence that is now allowed, and revise the incidents that rested on it."""
        hosts = self._hosts.rows
        slots, places = np.nonzero(hosts["keys"] * (hosts["k2"] >= 0)[:, None])
        suspects = hosts["suspects"][["peer", "port", "proto", "traits"]][slots, places]
        sources = np.column_stack([hosts["k0"][slots], hosts["k1"][slots]])
        ports = np.where(np.isin(suspects["proto"], (TCP, UDP)), suspects["port"], -1).astype(int)
        allowed = np.where(
            suspects["traits"] & WIDE,
            matches(sources, None, ports),
            matches(sources, np.ascontiguousarray(suspects["peer"]), ports),
        )
        for name in ("keys", "channels", "weights"):
            hosts[name][slots[allowed], places[allowed]] = 0
        touched = np.unique(slots[allowed]).tolist()
        return [revision for slot in touched if (revision := self._revise(slot))]

    def _revise(self, slot: int) -> Revision | None:
        hosts = self._hosts.rows
        host = hosts[slot]
        if not (host["keys"] * (host["suspects"]["traits"] & SUPPORTING == 0)).any():
            host["breadth"] = host["peak_breadth"] = 0
        peaks = np.ascontiguousarray(host["suspects"]["peak"])
        score, severity = reassess(hosts, slot, peaks, self._context.rules.bounds)
        if host["severity"] == NONE:
            host["score"] = min(host["score"], score)
            return None
        host["revision"] += 1
        host["revised"] = max(host["revised"], host["active"])
        if severity == NONE:
            host["closed"] = ALLOWED
        else:
            host["score"] = min(host["score"], score)
            host["severity"] = min(host["severity"], severity)
        revision = self._revision(hosts, slot)
        if severity == NONE:  # It closes as it stood, but what comes next starts from nothing.
            host["score"], host["severity"] = score, NONE
        return revision

    def get_state(self) -> Any:
        kinds = sorted(self._context.kinds.values())
        return {"hosts": self._hosts.get_state(), "due": int(self._due[0]), "kinds": kinds}

    def set_state(self, state: Any) -> None:
        self._hosts.set_state(state["hosts"])
        self._due[0] = state["due"]
        saved = (Kind(*fields) for fields in state["kinds"])
        kinds = (kind._replace(measurements=tuple(kind.measurements)) for kind in saved)
        self._context.kinds.update({kind.id: kind for kind in kinds})
