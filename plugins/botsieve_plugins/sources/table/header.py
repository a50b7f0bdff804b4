"""Finds the separator and the header row of a text table."""

import csv
import io
import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

SEPARATORS = "\t;|,"
HEADER_WITHIN_ROWS = 50
_BINARY_WITHIN_BYTES = 64
_NOT_A_TABLE = re.compile(rb"\s*(\{|\[\s*\{)|#(separator|fields)")
_CONTROL = re.compile(r"[\0-\x08\x0e-\x1f]")
_NUMBER = re.compile(r"[+-]?[\d.,]*\d([eE][+-]?\d+)?")


@dataclass(frozen=True)
class Header:
    separator: str
    cells: list[str]
    lines: int
    """Of the file, up to the header's end."""

    @property
    def named_width(self) -> int:
        """Without the unnamed columns at its end."""
        return len(trimmed(self.cells))


def trimmed(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]


@lru_cache(maxsize=4)  # A file is looked at several times before it is read.
def find_header(start: bytes) -> Header | None:
    """The early row with the most names, if the rows below it are as wide."""
    if b"\0" in start[:_BINARY_WITHIN_BYTES] or _NOT_A_TABLE.match(start):
        return None
    text = start.decode("utf-8-sig", "replace")
    found = [one for separator in SEPARATORS if (one := _best_row(text, separator))]
    return max(found, key=lambda one: one[0])[1] if found else None


def _best_row(text: str, separator: str) -> tuple[int, Header] | None:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    filled = ((cells, reader.line_num) for cells in reader if "".join(cells).strip())
    try:
        rows = list(islice(filled, HEADER_WITHIN_ROWS))
    except csv.Error:
        return None
    names = [_names(cells) for cells, _ in rows]
    widths = [(len(trimmed(cells)), len(cells)) for cells, _ in rows]
    if len(rows) > 1 and rows[-1][0][-1].count("\n") > 1:  # A stray quote took in all the rest.
        widths[-1] = widths[-2]
    for at in sorted(range(len(rows)), key=lambda at: -names[at]):
        (named_width, width), below = widths[at], widths[at + 1 :]
        fitting = sum(filled <= width < 2 * whole for filled, whole in below)
        # A last row has none below it to bear it out, and is a header only if it stands alone.
        if names[at] > max(named_width / 2, 1) and 2 * fitting >= len(below) >= min(at, 1):
            header = Header(separator, *rows[at])
            return None if _CONTROL.search("".join(header.cells)) else (names[at], header)
    return None


def _names(cells: list[str]) -> int:
    """How many cells could be names: text, or the count from 0 that pandas writes for none."""
    names = count = 0
    for cell in map(str.strip, cells):
        count += cell == str(count)
        names += bool(cell) and not _NUMBER.fullmatch(cell)
    return names + (count if count > max(len(cells) - 3, 3) else 0)
