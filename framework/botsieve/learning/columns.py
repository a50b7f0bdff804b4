"""Chooses which of a dataset's columns are its features, and finds their types and levels."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from botsieve.errors import SettingsError, SourceError, unknown
from botsieve.learning import identifiers
from botsieve.parsing.tabular.cells import MAX_COLUMNS, Cells
from botsieve.parsing.tabular.names import find_columns
from botsieve.parsing.tabular.spelling import MISSING, level, read_numbers
from botsieve.reading.frames import Table

MAX_LEVELS = 256
_STRAY_TEXT = 0.01
"""Up to this share of text among numbers is taken for bad records."""
_MIN_ROWS = 20
"""To tell a row count or a name for each row from a measurement or a category."""


@dataclass
class Choice:
    numbers: list[str] = field(default_factory=list)
    categories: dict[str, list[str]] = field(default_factory=dict)
    left_out: dict[str, list[str]] = field(default_factory=dict)
    """The other columns, by the reason."""


@dataclass
class _Profile:
    """What one column's values have shown."""

    numbers: int = 0
    texts: int = 0
    low: float = math.inf
    high: float = -math.inf
    levels: set[str] = field(default_factory=set)
    """Not added to once it is over `MAX_LEVELS`."""
    counts_rows: bool = True
    repeats: bool = True

    def add(self, cells: Cells, name: str, original: str | None) -> None:
        given = cells.column(name)
        self.repeats &= original is not None and given.equals(cells.column(original))
        if pa.types.is_timestamp(given.type) or pa.types.is_date(given.type):
            given = given.cast(pa.string())
        try:
            values, is_text = read_numbers(given, cells.style)
        except pa.ArrowException:  # Lists and the like, which count as neither.
            return
        except SourceError as error:
            raise SourceError(f"column {name!r}: {error}") from None
        known = values[~np.isnan(values)]
        self.numbers, self.texts = self.numbers + len(known), self.texts + int(is_text.sum())
        self.low, self.high = known.min(initial=self.low), known.max(initial=self.high)
        self.counts_rows &= bool((known[1:] == known[:-1] + 1).all())
        if len(self.levels) <= MAX_LEVELS:
            distinct = given.drop_null().unique()[: 4 * MAX_LEVELS].cast(pa.string())
            self.levels |= set(map(level, distinct.to_pylist())) - MISSING

    @property
    def is_category(self) -> bool:
        values = self.numbers + self.texts
        few = len(self.levels) <= min(MAX_LEVELS, max(values // 2, _MIN_ROWS))
        return few and self.texts > max(_STRAY_TEXT * values, min(self.numbers, 1))

    def objection(self, kept: bool) -> str | None:
        """Why it is no feature. `kept` overrules what is only a suspicion."""
        if not self.numbers + self.texts:
            return "without numbers or text"
        if self.texts > self.numbers:
            suspect = identifiers.are_identifiers(sorted(self.levels))
        else:
            counts_rows = self.counts_rows and self.numbers >= _MIN_ROWS
            suspect = counts_rows or identifiers.are_epoch_times(self.low, self.high)
        if not kept and (suspect or self.repeats):
            return identifiers.IDENTIFIER if suspect else "repeated"
        too_many = self.texts > self.numbers and not self.is_category
        return "text with too many different values" if too_many else None


def choose_columns(
    tables: Sequence[Table], label: str, keep: Sequence[str], ignore: Sequence[str]
) -> Choice:
    """The features come in the first table's order."""
    names = [*dict.fromkeys(name for table in tables for name in _new_names(table, tables[0]))]
    kept, ignored = _named(keep, names), _named(ignore, names)
    label_name = find_columns(names, [label]).get(label)
    if label_name in kept:
        raise SettingsError(f"{label_name!r} is the label, and cannot be a feature as well")
    found = [find_columns(table.names, names) for table in tables]
    reasons = {
        name: "ignored" if name in ignored
        else (name not in kept and identifiers.role_by_name(name))
        or (not all(name in one for one in found) and "not in every table")
        for name in names if name != label_name
    }  # fmt: skip
    profiles = {name: _Profile() for name, reason in reasons.items() if not reason}
    rows = 0
    for table, own in zip(tables, found, strict=True):
        with table.naming_errors():
            for cells in table.cells():
                rows += len(cells.batch)
                for name, profile in profiles.items():
                    original = re.fullmatch(r"(.+)\.\d+", name)
                    profile.add(cells, own[name], own.get(original[1]) if original else None)
    if not rows:
        raise SourceError(f"{tables[0].name}: no row fits its header of {len(names):,} columns")
    choice = Choice()
    for name, reason in reasons.items():
        if reason := reason or profiles[name].objection(name in kept) or "":
            if name in kept:
                raise SettingsError(f"column {name!r} cannot be a feature: it is {reason}")
            choice.left_out.setdefault(reason, []).append(name)
        elif profiles[name].is_category:
            choice.categories[name] = sorted(profiles[name].levels)
        else:
            choice.numbers.append(name)
    if not 0 < len(choice.numbers) + sum(map(len, choice.categories.values())) <= MAX_COLUMNS:
        raise SourceError(
            f"the table's rows must give from 1 to {MAX_COLUMNS:,} features, counting each level "
            "of a category; choose columns with --keep and --ignore"
        )
    return choice


def _new_names(table: Table, first: Table) -> list[str]:
    known = {} if table is first else find_columns(first.names, table.names)
    return [name for name in table.names if name not in known]


def _named(asked: Sequence[str], names: list[str]) -> set[str]:
    found = find_columns(names, asked)
    for name in asked:
        if name not in found:
            raise SettingsError(unknown("column", name, names))
    return set(found.values())
