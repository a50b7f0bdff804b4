"""Zeek conn logs, as TSV or JSON."""

import re
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from typing import Any

import pyarrow as pa

from botsieve import Block, Parsed, Source, Wanted
from botsieve.parsing import head_records
from botsieve_plugins.sources.zeek_columns import Columns
from botsieve_plugins.sources.zeek_header import Header
from botsieve_plugins.sources.zeek_layouts import Layout, json_layout, tsv_layout

_LOG_NAME = re.compile(rb'"_path" *: *"([\w-]+)"(?!,?\r?\n)|#path\W([\w-]+)')
_NOT_SPACE = re.compile(rb"\S")


class Zeek(Source):
    """Reads conn logs. `rename` maps a site's own column names to Zeek's."""

    precedence = 10  # Zeek counts IP bytes and knows connection states; others need estimates.
    empty_hint = "it holds other Zeek logs, but no conn records"

    def __init__(self, rename: dict[str, str] = {}) -> None:  # noqa: B006 (never changed)
        self.rename = rename
        self._columns = Columns(rename)
        self._header = Header()
        self._layouts: dict[Header, Layout] = {}
        self._wanted = Wanted(())

    def recognise(self, head: bytes, name: str) -> str | None:
        header = Header()
        for line, is_header in self._pieces(Block.of(head), lambda: header):  # noqa: B023
            if is_header:
                header = header.after(bytes(line))
            elif header.fields:
                break
        if self._columns.is_conn(header.path, header.fields):
            return "tsv"
        # Conn records may follow those of another log, unless the file is named after that log.
        logs = _logs_in(head)
        if "conn" in logs or any(log not in name for log in logs):
            return "tsv" if header.fields else "json"
        if not logs and any(self._columns.is_conn("", keys) for keys in head_records(head)):
            return "json"
        return None

    def explain(self, head: bytes) -> str | None:
        if logs := _logs_in(head):
            return f"it is Zeek's {min(logs)} log; give the conn log"
        if b"#fields" in head or any("uid" in record for record in head_records(head)):
            return "a Zeek log with no 'conn_state'; give the conn log, with all its columns"
        if re.match(rb"\d+\.\d{6}\t", head):
            return "it looks like a Zeek log without its header; zeek-cut -c keeps it"
        return None

    def begin(self, head: bytes, wanted: Wanted) -> None:
        if wanted != self._wanted:
            self._wanted, self._layouts = wanted, {}
        records = [
            record
            for record in head_records(head, limit=500)
            if record.get("_path", "conn") == "conn"
        ]
        if records:
            self._columns.check_records(records, wanted)
        self._header = Header(milliseconds=self._columns.has_early_milliseconds(records))

    def parse(self, block: Block) -> Callable[[], Parsed]:
        work: list[tuple[Block, Layout | None]] = []
        for piece, is_header in self._pieces(block, lambda: self._header):
            if is_header:
                self._header = self._header.after(bytes(piece))
                if self._header.fields and self._header.is_complete:
                    self._layout()  # Refuse a missing column even if no record follows.
                work.append((piece, None))
                continue
            if self._header.json is None and (first := _first_byte(piece)):
                is_json = first == b"{" or not self._header.fields
                self._header = replace(self._header, json=is_json)
            work.append((piece, self._layout()))

        def run() -> Parsed:
            result, line = Parsed(), 0
            for piece, layout in work:
                if layout:
                    part = layout(piece)
                    part.problems = [(line + at, text) for at, text in part.problems]
                    result.extend(part)
                line += piece.lines
            return result

        return run

    def _layout(self) -> Layout:
        header = self._header
        if header not in self._layouts:
            make = json_layout if header.json or not header.fields else tsv_layout
            self._layouts.clear()
            self._layouts[header] = make(header, self._columns, self._wanted)
        return self._layouts[header]

    def _pieces(self, block: Block, header: Callable[[], Header]) -> Iterator[tuple[Block, bool]]:
        """Cut a block into single header lines and the runs of records between them."""
        buffer, at, stop = block.buffer, block.start, block.stop
        directive = bare = -1
        while at < stop:
            if directive < at:
                directive = _next_directive(buffer, at, stop)
            if header().has_directives:
                bare = -1
            elif bare < at:
                bare = self._columns.next_header_row(buffer, at, stop)
            found = directive if bare < 0 else min(directive, bare)
            if found > at:
                yield (
                    block if (at, found) == (block.start, stop) else Block(buffer, at, found),
                    False,
                )
            if found == stop:
                return
            at = buffer.index(b"\n", found) + 1
            yield Block(buffer, found, at), True

    def adapt(self, table: pa.Table, wanted: Wanted) -> pa.Table | None:
        return self._columns.adapt(table, wanted)

    def get_state(self) -> Any:
        return asdict(self._header)

    def set_state(self, state: Any) -> None:
        self._header = Header(**state | {"fields": tuple(state["fields"])})


def _logs_in(head: bytes) -> set[str]:
    if b"_path" not in head and b"#path" not in head:
        return set()
    return {(json or tsv).decode() for json, tsv in _LOG_NAME.findall(head)}


def _first_byte(block: Block) -> bytes:
    found = _NOT_SPACE.search(block.buffer, block.start, block.stop)
    return bytes(found[0]) if found else b""


def _next_directive(buffer: bytearray, at: int, stop: int) -> int:
    # Looking for one byte is many times faster than for two, and most blocks have no "#".
    found = buffer.find(b"#", at, stop)
    if found <= at:
        return at if found == at else stop
    return buffer.find(b"\n#", found - 1, stop) + 1 or stop
