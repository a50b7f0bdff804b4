"""Reads the small tables that people keep in a text editor or spreadsheet."""

import csv
import io
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from botsieve.errors import SettingsError
from botsieve.options import read_text

_HEADER_WITHIN_ROWS = 50


def read_sheet(path: Path, required: Sequence[str]) -> list[tuple[str, dict[str, str]]]:
    """Each row under the header that has the `required` names, with its `file:line`."""
    text = read_text(path)
    nearest: list[str] = []
    try:
        for separator in "\t,;|":
            rows = csv.reader(
                io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True
            )
            for cells in islice(rows, _HEADER_WITHIN_ROWS):
                names = [re.sub(r"[\s_-]+", "_", cell.strip().lower()) for cell in cells]
                found = [name for name in required if name in names]
                nearest = max(nearest, found, key=len)
                if len(found) == len(required):
                    return [
                        (f"{path}:{rows.line_num}", _row(names, row, f"{path}:{rows.line_num}"))
                        for row in rows
                        if "".join(row).strip() and not row[0].startswith("#") and row != cells
                    ]
    except csv.Error as error:
        raise SettingsError(f"{path}: {error}") from None
    missing = ", ".join(repr(name) for name in required if name not in nearest)
    raise SettingsError(f"{path}: no header row with the column {missing}")


def _row(names: list[str], cells: list[str], where: str) -> dict[str, str]:
    if "".join(cells[len(names) :]).strip():
        raise SettingsError(f"{where}: more values than the header has columns")
    return dict.fromkeys(names, "") | dict(zip(names, map(str.strip, cells), strict=False))
