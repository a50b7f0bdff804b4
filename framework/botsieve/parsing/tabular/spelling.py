"""Reads numbers, times and categories as datasets and spreadsheets write them."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from botsieve.arrays import Array, numbers, text_bytes
from botsieve.errors import SourceError

MISSING = frozenset(("", *"- -- --- ? na n/a nan -nan null none #n/a #div/0! #name? #num!".split()))
_TRUTHS = {"true": 1.0, "false": 0.0}
_UNITS = {"%": 0.01, " k": 1e3, " m": 1e6, " g": 1e9, " t": 1e12}
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,' \u2019])\d{3}(\1\d{3})*(?!\1)([.,]\d+)?")
_MARKED = re.compile(r"[+-]?[\d.,]*([.,])\d+([eE][+-]?\d+)?")
_EITHER_MARK = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_DAY_AND_MONTH = re.compile(r"(\d\d?)([/.-])(\d\d?)\2(\d\d|\d{4})\b")
_DATE_AND_TIME = re.compile(rf"(?=.*\d:\d\d)({_DAY_AND_MONTH.pattern}|.*\b\d{{4}}(?!\d))")
_ADVICE = "under [sources.table] in a --config file"


@dataclass(frozen=True)
class Style:
    """What a single value may leave open. None where the table does not settle it either."""

    decimal: str | None = "."
    day_first: bool | None = None

    @classmethod
    def of(cls, cells: Iterable[str], separator: str) -> Style:
        """What a sample of a table's cells shows."""
        marks: Counter[str] = Counter()
        open_marks: set[str] = set()
        orders = set()
        for cell in set(map(str.strip, cells)):
            if (date := _DAY_AND_MONTH.match(cell)) and ":" in cell:
                orders.add(_day_first(date))
            elif _EITHER_MARK.fullmatch(cell):
                open_marks.add(cell[-4])
            elif number := _MARKED.fullmatch(cell):
                if cell.count(mark := number[1]) == 1:
                    marks[mark] += 1
                elif cell.count(".") != 3 and _THOUSANDS.fullmatch(cell):  # Not an address.
                    marks["," if mark == "." else "."] += 1
        doubtful = open_marks & {",": set(), ";": {".", ","}}.get(separator, {","})
        decimal = "," if marks[","] > marks["."] else "." if marks or not doubtful else None
        orders.discard(None)
        return cls(decimal, orders.pop() if len(orders) == 1 else None)


def _day_first(date: re.Match[str]) -> bool | None:
    if int(date[1]) > 12 or int(date[3]) > 12:
        return int(date[1]) > 12
    return True if date[2] == "." else None


def parse_number(text: str, decimal: str | None = ".") -> float | None:
    """NaN for a missing value, and None for what is no number."""
    text = normalize("NFKC", text).strip().lower().replace("\u2212", "-")
    if text in MISSING or text in _TRUTHS:
        return _TRUTHS.get(text, math.nan)
    unit = next((unit for unit in _UNITS if text.endswith(unit)), "")
    text = text.removesuffix(unit).strip()
    if decimal is None and _EITHER_MARK.fullmatch(text):
        raise SourceError(
            f'{text!r} may have thousands or decimals; set decimal = "." or "," {_ADVICE}'
        )
    if (grouped := _THOUSANDS.fullmatch(text)) and grouped[1] != decimal:
        text = text.replace(grouped[1], "")
    try:
        value = float.fromhex(text) if text.startswith("0x") else float(text.replace(",", "."))
    except ValueError, OverflowError:
        return None
    return None if "_" in text else value * _UNITS.get(unit, 1)


def level(text: str) -> str:
    """A category or class without its letter case and spacing. 1.0 and TRUE are both 1."""
    text = " ".join(normalize("NFKC", text).lower().split())
    if re.fullmatch(r"-?\d+[.,]0+", text):
        return text.replace(",", ".").partition(".")[0]
    return {"true": "1", "false": "0"}.get(text, text)


def each_value(text: pa.Array, convert: Callable[[str], Any], null: Any) -> Array:
    """What `convert`, called once for each different value, makes of every row."""
    coded = text.dictionary_encode()
    return np.array([*map(convert, coded.dictionary.to_pylist()), null])[numbers(coded)]


def read_numbers(given: pa.Array, style: Style) -> tuple[Array, Array]:
    """A column as float64, NaN where it is missing or bad, and which of its values are bad."""
    good = np.zeros(len(given), np.bool_)
    if pa.types.is_duration(given.type):  # As seconds.
        ticks = given.cast(pa.int64()).cast(pa.float64(), safe=False)
        return numbers(ticks, math.nan) / _PER_SECOND[given.type.unit], good
    if not pa.types.is_string(given.type):
        return numbers(given.cast(pa.float64(), safe=False), math.nan), good
    data, offsets = text_bytes(given)
    plain = style.decimal == "." or not (data[offsets[0] : offsets[-1]] == ord(".")).any()
    try:
        if plain:
            pointed = pc.replace_substring(given, ",", ".") if style.decimal == "," else given
            return numbers(pointed.cast(pa.float64()), math.nan), good
    except pa.ArrowInvalid:
        pass  # Some value is spelled another way, so each is looked at.
    values = each_value(given, lambda text: parse_number(text, style.decimal), math.nan)
    return values.astype(np.float64), np.equal(values, None)  # type: ignore[call-overload]


def is_time(text: str) -> bool:
    return bool(_DATE_AND_TIME.match(text))


def read_times(text: pa.Array, style: Style) -> Array:
    """Dates with a time of day, in any usual spelling, as microseconds. NaN for anything else."""
    import pandas as pd

    def parse(cell: str) -> float:
        if not is_time(cell):
            return math.nan
        day_first: bool | None = False
        if date := _DAY_AND_MONTH.match(cell):
            day_first = _day_first(date) if style.day_first is None else style.day_first
            if day_first is None and int(date[1]) != int(date[3]):
                raise SourceError(
                    f"{cell!r:.50} may start with its day or its month; "
                    f"set day_first = true or false {_ADVICE}"
                )
            day, month = (date[1], date[3]) if day_first else (date[3], date[1])
            year = date[4] if len(date[4]) == 4 else f"{19 + (date[4] < '69')}{date[4]}"
            cell = f"{year}-{month:0>2}-{day:0>2} {cell[date.end() :].lstrip(', ')}"
        try:
            return int(pd.Timestamp(cell).as_unit("us").asm8.view(np.int64))
        except ValueError, OverflowError:
            return math.nan

    return each_value(text, parse, math.nan)
