"""Converts the values of records that share their columns, and has a dialect make parts of them."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from botsieve import Parsed, Wanted
from botsieve.arrays import Array, address_words, numbers, present
from botsieve.errors import SourceError, unknown
from botsieve.jit import helper
from botsieve.parsing import (
    COUNT,
    TEXT,
    TIME,
    Converter,
    Field,
    Records,
    Spans,
    column_field,
    complaint,
)
from botsieve.parsing.values import DAY, MICRO
from botsieve.parsing.wallclock import UNDATED, UNREAD, WallClock
from botsieve.schema import FLOW_COLUMNS, UDP, UNKNOWN_PROTOCOL
from botsieve_plugins.sources.records.part import (
    COLUMN,
    NO_DATE,
    NO_DURATION,
    PART,
    UNKNOWN,
    part_column,
)

ICMP6 = 58
NOT_IP = 256
"""This and higher protocol numbers are Ethernet types and the like."""
_PROTO = column_field("proto", "")
_PROTOCOLS = {
    "ip": 0, "ggp": 3, "ipip": 4, "ipencap": 4, "ip-encap": 4, "egp": 8, "igp": 9, "ipv6": 41,
    "ipv6-route": 43, "ipv6-frag": 44, "ipv6-icmp": ICMP6, "icmp6": ICMP6, "ipv6-*": ICMP6,
    "eigrp": 88, "ospfigp": 89, "etherip": 97, "l2tp": 115, "udplite": 136,
    "rtp": UDP, "rtcp": UDP, "udt": UDP,
    "man": NOT_IP, "evt": NOT_IP, "arp": 0x0806, "rarp": 0x8035,
}  # fmt: skip
_FIELDS = {
    "proto": replace(
        _PROTO, high=0xFFFF, words={**_PROTO.words, **_PROTOCOLS}, other_words=UNKNOWN_PROTOCOL
    ),
    "src_ip": column_field("src_ip", ""),
    "dst_ip": column_field("dst_ip", ""),
    "duration": column_field("duration", ""),
    **dict.fromkeys("packets src_packets dst_packets bytes src_bytes dst_bytes".split(), COUNT),
}


class Values:
    """One run of records, by role. A role that the log lacks is unset throughout."""

    def __init__(self, records: Records, names: Mapping[str, str], order: Sequence[str]) -> None:
        self.records, self.spans, self.names = records, records.spans, names
        self._order = order
        self.protocols = self.counts("proto")

    def number(self, role: str) -> int:
        return self._order.index(self.names[role])

    def counts(self, role: str) -> Array:
        if role in self.names:
            return numbers(self.records.columns[f" {role}"], UNKNOWN)
        absent = np.full(self.spans.rows, UNKNOWN)
        absent.flags.writeable = False
        return absent

    def addresses(self, role: str) -> Array:
        return address_words(self.records.columns[f" {role}"])

    def bounds(self, role: str) -> tuple[Array, Array]:
        """Where the values lie, for those that a dialect reads by itself."""
        if role in self.names:
            return self.spans.bounds(self.number(role))
        nowhere = np.zeros(self.spans.rows, np.int32)
        return nowhere, nowhere

    def reject(self, rows: Array, role: str, field: Field) -> None:
        def explain(row: int) -> str:
            text = self.spans.raw(self.number(role), row).decode(errors="replace")
            return complaint(field.named(self.names[role]), text)

        self.records.reject(rows, explain)


@helper
def span(bounds: tuple[Array, Array], row: int) -> tuple[int, int]:
    """Where one row's value starts and ends."""
    return bounds[0][row] + 1, bounds[1][row]


Change = Callable[[pa.Array], pa.Array]
Spelled = tuple[tuple[Array, Array], ...]
"""The bounds of each value that a dialect reads by itself."""
Times = tuple[Array, Array, Array]
"""Each record's start and duration in microseconds, and the marks that those call for."""


@dataclass(frozen=True)
class Dialect:
    fill: Callable[[Values, Times, Array], None]
    """Fills in a zeroed part for each record."""
    remarks: re.Pattern[bytes]
    """Lines that the program prints besides its records."""
    texts: Callable[[str, Mapping[str, str]], tuple[str, Change] | None]
    """Where a wanted column that the log does not simply hold comes from, and how."""


class Layout:
    def __init__(
        self,
        dialect: Dialect,
        roles: Mapping[str, str],
        columns: Sequence[str],
        wanted: Wanted,
        clock: WallClock,
    ) -> None:
        """`roles` gives the log's name for each role, and `columns` all of its names."""
        if "start" not in roles and "end" not in roles:
            raise SourceError("its header names no start time")
        self._dialect, self._roles, self._clock = dialect, roles, clock
        self._extras = [name for name in wanted.names if name not in FLOW_COLUMNS]
        self._changes: dict[str, Change] = {}
        spelled = {name.lower(): name for name in reversed(columns)}
        fields = {f" {r}": _FIELDS[r].named(name) for r, name in roles.items() if r in _FIELDS}
        for column in self._extras:
            if derived := dialect.texts(column.lower(), spelled):
                fields[column], self._changes[column] = TEXT.named(derived[0]), derived[1]
            elif column.lower() in spelled:
                fields[column] = TEXT.named(spelled[column.lower()])
            elif column in wanted.required:
                raise SourceError(unknown("column", column, columns))
        self.names = list(dict.fromkeys([*roles.values(), *(f.name for f in fields.values())]))
        """The log's names for the values that `parse` needs spans of, in order."""
        self._converter = Converter({c: (self.names.index(f.name), f) for c, f in fields.items()})

    def parse(self, spans: Spans, ignored: Array) -> Parsed:
        records = self._converter.convert(spans)
        records.ignore(ignored)
        values = Values(records, self._roles, self.names)
        parts = np.zeros(spans.rows, PART)
        self._dialect.fill(values, self._times(values), parts)
        columns = {COLUMN: part_column(parts)}
        for name in self._extras:
            column = records.columns.get(name, pa.nulls(spans.rows, pa.string()))
            columns[name] = self._changes[name](column) if name in self._changes else column
        return records.parsed(pa.RecordBatch.from_pydict(columns))

    def _times(self, values: Values) -> Times:
        def read(role: str) -> tuple[Array, Array]:
            times, kinds = self._clock.read(values.spans, values.number(role))
            values.reject(kinds == UNREAD, role, TIME)
            return times, kinds == UNDATED

        start, undated = read("start" if "start" in self._roles else "end")
        marks = undated * np.uint8(NO_DATE)
        if "duration" in self._roles:
            column = values.records.columns[" duration"]
            duration = np.rint(numbers(column, 0) * MICRO).astype(np.int64)
            marks |= ~present(column) * np.uint8(NO_DURATION)
        elif "start" in self._roles and "end" in self._roles:
            duration = read("end")[0] - start
            duration += DAY * (undated & (duration < 0))
        else:
            duration, marks = np.zeros_like(start), marks | np.uint8(NO_DURATION)
        return start if "start" in self._roles else start - duration, duration, marks
