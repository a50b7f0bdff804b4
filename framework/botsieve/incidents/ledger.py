"""One sensor's incidents."""

from typing import Any

import numpy as np
import pyarrow as pa

from botsieve.arrays import address_words, numbers, text_bytes
from botsieve.contracts import Stateful
from botsieve.incidents.evidence import Kind, Packed
from botsieve.incidents.records import HOST
from botsieve.incidents.revision import Context, Revision
from botsieve.incidents.rules import Rules
from botsieve.incidents.tally import tally
from botsieve.tables import Table

_REVISIONS_AT_ONCE = 256


class Ledger(Stateful):
    def __init__(self, sensor: str, rules: Rules) -> None:
        self._context = Context(sensor, rules, {})
        self._hosts = Table(HOST, rules.max_hosts)
        self._revisions = np.zeros(_REVISIONS_AT_ONCE, self._hosts.rows.dtype)
        self._rows = np.zeros(_REVISIONS_AT_ONCE, np.int64)

    @property
    def shed(self) -> int:
        return self._hosts.shed

    def add(self, flows: pa.RecordBatch, packed: Packed) -> list[tuple[int, Revision]]:
        """The revisions that these flows cause, each with the row that caused it."""
        self._context.kinds.update(packed.kinds)
        others = ("dst_port", "proto", "direction", "start", "clock", "stray")
        columns = (
            address_words(flows["src_ip"]),
            address_words(flows["dst_ip"]),
            *(numbers(flows[name]) for name in others),
            *text_bytes(flows["flow_id"]),
        )
        hosts = self._hosts.reserve(int(np.count_nonzero(packed.lanes)))
        thresholds = self._context.rules.thresholds
        found, row = [], 0
        while row < flows.num_rows:
            row, count = tally(
                hosts, thresholds, columns, packed.lanes, packed.evidence, row,
                self._revisions, self._rows,
            )  # fmt: skip
            records = self._revisions.view(np.uint8).reshape(_REVISIONS_AT_ONCE, -1)
            for at, cause in enumerate(self._rows[:count].tolist()):
                found.append((cause, Revision(records[at].tobytes(), self._context)))
        return found

    def get_state(self) -> Any:
        return {"hosts": self._hosts.get_state(), "kinds": sorted(self._context.kinds.values())}

    def set_state(self, state: Any) -> None:
        self._hosts.set_state(state["hosts"])
        self._context.kinds.update({kind.id: kind for kind in map(Kind._make, state["kinds"])})
