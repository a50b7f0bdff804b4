"""Reads the rows of a text table."""

import csv
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from botsieve import Input, Parsed
from botsieve.arrays import Array, numbers, text_array, to_arrow
from botsieve.blocks import MAX_LINE_BYTES, LastLine, LongLine, Readable, read_blocks
from botsieve.parsing.tabular.cells import Cells
from botsieve.parsing.tabular.names import distinct_names
from botsieve.parsing.tabular.spelling import Style
from botsieve_plugins.sources.table.header import Header, trimmed

MAX_LINES_IN_A_ROW = 100
_STYLE_CELLS = 20_000
_Rows = tuple[list[pa.Array], Array, list[tuple[int, str]]]
"""The columns, each row's line within the text, and the lines that are no rows."""


class _LineFeeds:
    """Old spreadsheets end lines with a carriage return alone."""

    def __init__(self, stream: Readable) -> None:
        self._stream = stream

    def readinto(self, buffer: memoryview) -> int:
        size = self._stream.readinto(buffer)
        buffer[:size] = bytes(buffer[:size]).replace(b"\r", b"\n")
        return size


def text_cells(
    file: Input, start: bytes, header: Header, only: Collection[str], given: dict[str, Any]
) -> Iterator[Cells]:
    """`given` overrides what the first rows show of the table's `Style`."""
    names, style = distinct_names(header.cells), None
    used = [place for place, name in enumerate(names) if name in only or not only]
    line, count = 0, 0
    for data, problem in _pieces(file, b"\n" not in start):
        while data and line < header.lines:
            data, line = data.partition(b"\n")[2], line + 1
        if not data and not problem:
            continue
        length = _count(data, "\n")
        columns, lines, problems = _all_at_once(data, length, header, used) or _one_by_one(
            data, header, used
        )
        if b"'" in data:  # The apostrophes that keep a spreadsheet from running a value.
            columns = [pc.replace_substring_regex(c, r"^'([=+@\t\r\n'-])", r"\1") for c in columns]
        batch = pa.RecordBatch.from_arrays(columns, [names[place] for place in used])
        if (idle := _idle_rows(columns, [header.cells[place] for place in used])).any():
            batch, lines = batch.filter(to_arrow(~idle)), lines[~idle]
        if style is None and batch:
            style = replace(Style.of(_sample(batch), header.separator), **given)
        problems = [(line + at, text) for at, text in problems] + [(line, problem)] * bool(problem)
        broken = Parsed([], len(problems), problems)
        yield Cells(batch, line + lines, count, style or Style(), broken)
        line, count = line + length + bool(problem), count + len(batch)


def _pieces(file: Input, returns_only: bool) -> Iterator[tuple[bytes, str]]:
    """Runs of whole rows, or what is wrong with one line."""
    held = b""
    with file.open() as stream:
        for block in read_blocks(_LineFeeds(stream) if returns_only else stream):
            if isinstance(block, LongLine):
                problem = f"the line is longer than {MAX_LINE_BYTES >> 20} MiB"
            elif isinstance(block, LastLine) and getattr(stream, "fault", None):
                problem = "the line is cut off"
            else:
                data = held + bytes(block)
                end = _end_of_rows(data)
                data, held = data[:end], data[end:]
                yield data, ""
                continue
            yield from ((held, ""), (b"", problem))
            held = b""
    yield held, ""


def _count(data: bytes, character: str) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))


def _end_of_rows(data: bytes) -> int:
    """Leaves out the last lines if they open a quoted value, which may go on after them."""
    end, quotes = len(data), _count(data, '"')
    for _ in range(MAX_LINES_IN_A_ROW):
        if not quotes % 2:
            return end
        end, after = data.rfind(b"\n", 0, end - 1) + 1, end
        quotes -= data.count(b'"', end, after)
    return len(data)


def _all_at_once(data: bytes, lines: int, header: Header, used: list[int]) -> _Rows | None:
    """The usual case, where each line is a row."""
    if not data or (b'"' in data and f'{header.separator} "'.encode() in data):
        return None
    names = list(map(str, range(len(header.cells))))
    types = {names[place]: pa.binary() for place in used}
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(data) + 1, column_names=names
            ),
            pyarrow.csv.ParseOptions(delimiter=header.separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types)),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != lines:
        return None
    return [_text(column) for column in table.columns], np.arange(lines), []


def _text(column: pa.ChunkedArray) -> pa.Array:
    cells = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    try:
        return cells.cast(pa.string())
    except pa.ArrowInvalid:
        return text_array([cell.decode(errors="replace") for cell in cells.to_pylist()])


def _one_by_one(data: bytes, header: Header, used: list[int]) -> _Rows:
    """A quote that does not make a good row of the lines after it costs its own line only."""
    lines = [f"{line.rstrip(chr(13))}\n" for line in data.decode(errors="replace").split("\n")[:-1]]
    width, least = len(header.cells), header.named_width
    rows, places, problems, at = [], [], [], 0
    while at < len(lines):
        cells, taken = _row(lines, at, header.separator)
        if cells is not None and least <= len(cells) and not "".join(cells[width:]).strip():
            rows.append((cells + [""] * (width - least))[:width])
            places.append(at)
            at += taken
            continue
        if cells is None or taken > 1:
            problems.append((at, "a quotation mark is out of place"))
        elif trimmed(cells) and not lines[at].startswith("#"):
            problems.append((at, f"{len(cells)} fields where the header has {width}"))
        at += 1
    columns = [text_array([row[place] for row in rows]) for place in used]
    return columns, np.array(places, np.int64), problems


def _row(lines: list[str], at: int, separator: str) -> tuple[list[str] | None, int]:
    if '"' not in lines[at]:
        return lines[at][:-1].split(separator), 1
    spread = lines[at].count('"') % 2
    some = lines[at : at + (MAX_LINES_IN_A_ROW if spread else 1)]
    reader = csv.reader(some, delimiter=separator, skipinitialspace=True, strict=bool(spread))
    try:
        return next(reader), reader.line_num
    except csv.Error:
        return None, 1


def _idle_rows(columns: list[pa.Array], names: list[str]) -> Array:
    """Rows that are empty, or repeat the header, as where files were joined."""
    empty, repeated = np.ones((2, len(columns[0])), np.bool_)
    for column, name in zip(columns, names, strict=True):
        if not (empty | repeated).any():
            break
        text = pc.utf8_lower(pc.utf8_trim(column, " \t\ufeff"))
        empty &= numbers(pc.binary_length(text)) == 0
        repeated &= numbers(pc.equal(text, text_array([name.strip().lower()])[0]))
    return empty | repeated


def _sample(batch: pa.RecordBatch) -> Iterator[str]:
    step = len(batch) * batch.num_columns // _STYLE_CELLS + 1
    spread = batch.take(to_arrow(np.arange(0, len(batch), step)))
    return chain.from_iterable(column.to_pylist() for column in spread.columns)
