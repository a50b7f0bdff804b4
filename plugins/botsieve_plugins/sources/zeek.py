"""Zeek conn logs, as TSV or JSON."""

import re
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any

import pyarrow as pa

from botsieve import Block, Parsed, Source, Wanted
from botsieve.parsing import head_records
from botsieve_plugins.sources.zeek_columns import REPEATING_LOGS, Columns, record_keys
from botsieve_plugins.sources.zeek_header import Header
from botsieve_plugins.sources.zeek_layouts import Layout, json_layout, tsv_layout

_LOG_NAME = re.compile(rb'"_path" *: *"([\w-]+)"(?!,?\r?\n)|#path\W([\w-]+)')
_END_OF_JSON = re.compile(rb'\n(?!\{")')
_LONE_CR = re.compile(rb"[^\n]*\r[^\r\n]")
_HEAD_RECORDS = 500


class Zeek(Source):
    """Reads conn logs. `rename` maps a site's own column names to Zeek's."""

    precedence = 10  # Zeek counts IP bytes and knows connection states; others need estimates.
    empty_hint = "it holds other Zeek logs, but no conn records"

    def __init__(self, rename: dict[str, str | dict[str, str]] = {}) -> None:  # noqa: B006
        self.rename = rename
        self._columns = Columns(dict(_dotted(rename)))
        self._header = Header()
        self._layouts: dict[tuple[Header, bool], Layout] = {}
        self._wanted = Wanted(())

    def recognise(self, head: bytes, name: str) -> str | None:
        logs = _logs_in(head)
        repeats = name.removeprefix("json_streaming_").startswith(REPEATING_LOGS)
        if _LONE_CR.match(head) or (repeats and "conn" not in logs):
            return None
        header = Header()
        for line, is_header in self._pieces(Block.of(head), lambda: header):  # noqa: B023
            if is_header:
                header = header.after(bytes(line))
            elif header.fields:
                break
        if self._columns.is_conn(header.path, header.fields):
            # Datasets borrow a few of Zeek's column names, but not those of the addresses.
            is_zeeks = header.has_directives or self._columns.find(header.fields, ["src_ip"])
            return "tsv" if is_zeeks else None
        # Conn records may follow those of another log, unless the file is named after that log.
        if "conn" in logs or any(log not in name for log in logs):
            return "tsv" if header.fields else "json"
        return "json" if self._holds_conn_json(head) else None

    def _holds_conn_json(self, head: bytes) -> bool:
        records = head_records(head, _HEAD_RECORDS)
        unnamed = record_keys(record for record in records if "_path" not in record)
        return bool(self._columns.conn_logs(records)) or self._columns.is_conn("", unnamed)

    def explain(self, head: bytes) -> str | None:
        if logs := _logs_in(head) - {"conn"}:
            return f"it is Zeek's {min(logs)} log; give the conn log"
        if b"#fields" in head and _LONE_CR.match(head):
            return "its lines end in CR alone; save it with LF or CRLF"
        if self._holds_conn_json(head):
            return "it is named as a log that repeats the conn log; give the conn log"
        if b"#fields" in head or any("uid" in record for record in head_records(head)):
            return "a Zeek log with no 'conn_state'; give the conn log, with all its columns"
        if re.match(rb"\d+\.\d{6}\t", head):
            return "it looks like a Zeek log without its header; zeek-cut -c keeps it"
        return None

    def begin(self, head: bytes, wanted: Wanted) -> None:
        if wanted != self._wanted:
            self._wanted, self._layouts = wanted, {}
        records = head_records(head, _HEAD_RECORDS)
        logs = tuple(sorted({"conn", *self._columns.conn_logs(records)}))
        records = [record for record in records if record.get("_path", "conn") in logs]
        self._columns.check_keys(keys := record_keys(records), wanted)
        milliseconds = self._columns.has_early_milliseconds(records)
        self._header = Header(json_logs=logs, json_keys=keys, milliseconds=milliseconds)

    def parse(self, block: Block) -> Callable[[], Parsed]:
        work: list[tuple[Block, Layout | None]] = []
        for piece, is_header in self._pieces(block, lambda: self._header):
            if is_header:
                self._header = self._header.after(bytes(piece))
                if self._header.fields and self._header.is_complete:
                    self._layout(False)  # Refuse a missing column even if no record follows.
                work.append((piece, None))
            elif self._header.fields:
                work += [(run, self._layout(is_json)) for run, is_json in _runs(piece)]
            else:
                work.append((piece, self._layout(True)))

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

    def _layout(self, is_json: bool) -> Layout:
        key = self._header, is_json
        if key not in self._layouts:
            if len(self._layouts) > 1:
                self._layouts.clear()
            make = json_layout if is_json else tsv_layout
            self._layouts[key] = make(self._header, self._columns, self._wanted)
        return self._layouts[key]

    def _pieces(self, block: Block, header: Callable[[], Header]) -> Iterator[tuple[Block, bool]]:
        """Cut a block into single header lines and the runs of records between them."""
        buffer, at, stop = block.buffer, block.start, block.stop
        directive, bare, rows = -1, -1, self._columns.header_rows(buffer, at, stop)
        while at < stop:
            if directive < at:
                directive = _next_line(b"#", buffer, at, stop)
            may_be_bare = directive > at and not header().has_directives
            while may_be_bare and bare < at:
                bare = next(rows, stop)
            found = min(directive, bare) if may_be_bare else directive
            if found > at:
                yield _part(block, at, found), False
            if found == stop:
                return
            at = buffer.index(b"\n", found) + 1
            yield Block(buffer, found, at), True

    def adapt(self, table: pa.Table, wanted: Wanted) -> pa.Table | None:
        from botsieve_plugins.sources.zeek_tables import adapt

        table = table.flatten()
        is_conn = self._columns.is_conn("", table.column_names)
        return adapt(table, self._columns, wanted) if is_conn else None

    def get_state(self) -> Any:
        return asdict(self._header)

    def set_state(self, state: Any) -> None:
        lists = {name: tuple(state[name]) for name in ("fields", "json_logs", "json_keys")}
        self._header = Header(**state | lists)


def _dotted(rename: dict[str, str | dict[str, str]]) -> Iterator[tuple[str, str]]:
    """TOML reads the unquoted key `source.ip` as a table."""
    for name, value in rename.items():
        if isinstance(value, str):
            yield name, value
        else:
            yield from ((f"{name}.{part}", zeeks) for part, zeeks in value.items())


def _logs_in(head: bytes) -> set[str]:
    if b"_path" not in head and b"#path" not in head:
        return set()
    return {(json or tsv).decode() for json, tsv in _LOG_NAME.findall(head)}


def _runs(block: Block) -> Iterator[tuple[Block, bool]]:
    """Cut the records below a TSV header where JSON starts or ends. Say which runs are JSON."""
    buffer, at, stop = block.buffer, block.start, block.stop
    while at < stop:
        json = _END_OF_JSON.search(buffer, at, stop) if buffer.startswith(b'{"', at) else None
        end = json.end() if json else _next_line(b'{"', buffer, at, stop)
        yield _part(block, at, end), bool(json)
        at = end


def _part(block: Block, start: int, stop: int) -> Block:
    return block if (start, stop) == (block.start, block.stop) else Block(block.buffer, start, stop)


def _next_line(prefix: bytes, buffer: bytearray, at: int, stop: int) -> int:
    """Where the next line starts that begins with `prefix`, or `stop`."""
    if buffer.startswith(prefix, at):
        return at
    # Looking for one byte is many times faster than for two, and most blocks lack that byte.
    found = buffer.find(prefix[0], at, stop)
    return stop if found < 0 else buffer.find(b"\n" + prefix, max(found - 1, at), stop) + 1 or stop
