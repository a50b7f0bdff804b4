"""The header row of a text of records. Finding one imports nothing heavy."""

import csv
import re
from collections.abc import Mapping
from dataclasses import dataclass

MAX_TITLE_LINES = 20
MAX_HEADER_BYTES = 8192
_SEPARATORS = b",\t;|"
_NEEDED = {"proto", "src_ip", "dst_ip"}
Roles = Mapping[str, str]
"""What each column name means, in lower case."""


@dataclass(frozen=True)
class Header:
    line: bytes
    names: tuple[str, ...]
    separator: bytes
    """Empty where the columns are padded to fixed widths."""
    edges: tuple[int, ...]
    """Where each padded column ends. Names and values stand at the right of their columns."""
    places: Mapping[str, int]
    """The column of each role."""

    @classmethod
    def of(cls, line: bytes, roles: Roles) -> Header | None:
        """`line` as a header, if it names a protocol and both addresses."""
        line = line.rstrip(b"\r\n")
        if len(line) > MAX_HEADER_BYTES or b"\r" in line:
            return None
        separator = bytes([max(_SEPARATORS, key=line.count)])
        edges: tuple[int, ...] = ()
        if separator in line:
            cells = next(csv.reader([line.decode(errors="replace")], delimiter=separator.decode()))
        else:
            words = list(re.finditer(rb"\S+", line))
            cells, separator = [word[0].decode(errors="replace") for word in words], b""
            edges = tuple(word.end() for word in words)
        names = tuple(cell.strip(' "') for cell in cells)
        places: dict[str, int] = {}
        for place, name in enumerate(names):
            if name.lower() in roles:
                places.setdefault(roles[name.lower()], place)
        return cls(line, names, separator, edges, places) if places.keys() >= _NEEDED else None


def find_header(head: bytes, roles: Roles) -> tuple[Header, bytes] | None:
    """A file's header, and the title above it."""
    at = 0
    for line in head.split(b"\n", MAX_TITLE_LINES)[:MAX_TITLE_LINES]:
        if header := Header.of(line, roles):
            return header, head[:at]
        at += len(line) + 1
    return None
