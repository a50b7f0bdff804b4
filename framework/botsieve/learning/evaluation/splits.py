"""Divides captures or rows between fitting and measuring."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from botsieve.arrays import Array
from botsieve.errors import SettingsError
from botsieve.hashing import combine
from botsieve.learning.captures import Capture
from botsieve.learning.dataset import NO_TIME, Rows

SPLITS = ("family", "capture", "time", "random")
"""Strictest first."""
MEASURED_SHARE = 0.3
MAX_FOLDS = 10
"""By row. Beyond it, several captures or families are left out together."""


def capture_groups(captures: Sequence[Capture], split: str) -> list[str]:
    """What each capture is left out with. Clean captures that share a host are one network."""
    names = [capture.name for capture in captures]
    if len(set(names)) < len({(capture.name, capture.path) for capture in captures}):
        names = [f"{capture.path} {capture.name}" for capture in captures]
    if split == "capture":
        return names
    groups = [capture.family or name for capture, name in zip(captures, names, strict=True)]
    seen_in: dict[bytes, int] = {}
    for place, capture in enumerate(captures):
        for host in () if capture.family or capture.infected else sorted(capture.clean):
            old, new = groups[place], groups[seen_in.setdefault(host, place)]
            groups = [new if group == old else group for group in groups] if old != new else groups
    return groups


def row_keys(X: Array) -> Array:
    """Equal for rows with the same features."""
    keys = np.ones(len(X), np.int64)
    for column in X.T:
        combine(keys, np.where(np.isnan(column), np.float32("nan"), column + 0).view(np.int32))
    return keys


@dataclass
class Split:
    name: str
    fold: Array
    """The fold that measures each row, or -1 for a row that is only fitted on."""
    keys: Array
    by_class: bool = False
    """Whole classes are left out, so no model can name the class that it is measured on."""

    @property
    def folds(self) -> list[int]:
        return [fold for fold in np.unique(self.fold).tolist() if fold >= 0]

    def sides(self, fold: int) -> tuple[Array, Array]:
        """The rows to fit on, which repeat none of the others, and the rows to measure."""
        measured = self.fold == fold
        return ~np.isin(self.keys, self.keys[measured]), measured

    def suits(self, y: Array) -> bool:
        """Whether each fold is fitted on every class that it measures, and all are measured."""
        return (
            not self.by_class
            and len(np.unique(y[self.fold >= 0])) == len(np.unique(y))
            and all(np.isin(y[m], y[fitted]).all() for fitted, m in map(self.sides, self.folds))
        )


def split_rows(dataset: list[Rows], name: str | None, seed: int) -> Split:
    """By default, the strictest split that suits the data."""
    y = np.concatenate([rows.y for rows in dataset])
    keys = np.concatenate([row_keys(rows.X) for rows in dataset])
    for candidate in () if name else SPLITS[:-1]:
        try:
            if (split := _split(candidate, dataset, y, keys, seed)).suits(y):
                return split
        except SettingsError:
            continue
    return _split(name or "random", dataset, y, keys, seed)


def _split(name: str, dataset: list[Rows], y: Array, keys: Array, seed: int) -> Split:
    captures = [rows.capture for rows in dataset]
    if name == "random":
        fold = _last_share(y, combine(np.full(len(y), seed + 1), keys))
    elif name == "time":
        start = np.concatenate([rows.start for rows in dataset])
        if untimed := int((start == NO_TIME).sum()):
            raise SettingsError(f"--split time needs each row's time, but {untimed:,} have none")
        fold = _last_share(y, start)
    elif name == "family" and not any(capture.family for capture in captures):
        families = np.unique(y[y > 0])
        if len(families) < 2:
            raise SettingsError(
                "--split family needs two or more families: as the label's classes, or in a list "
                "of captures"
            )
        folds = min(len(families), MAX_FOLDS)
        benign = combine(np.full(len(y), seed + 1), keys)
        return Split(
            name, np.where(y > 0, np.searchsorted(families, y), benign) % folds, keys, True
        )
    else:
        groups, codes = np.unique(capture_groups(captures, name), return_inverse=True)
        if len(groups) < 2:
            raise SettingsError(f"--split {name} needs two or more to leave out, but there is one")
        fold = np.repeat(codes % MAX_FOLDS, [len(rows.y) for rows in dataset])
    if (fold < 0).all():
        raise SettingsError(f"--split {name} leaves no row to measure, as no class's rows differ")
    return Split(name, fold, keys)


def _last_share(y: Array, order: Array) -> Array:
    """Fold 0 for the rows of each class that come last. Rows that tie stay together."""
    fold = np.full(len(y), -1)
    for label in np.unique(y):
        own = np.flatnonzero(y == label)
        distinct = np.unique(order[own])
        if len(distinct) > 1:
            first = distinct[-max(round(MEASURED_SHARE * len(distinct)), 1)]
            fold[own[order[own] >= first]] = 0
    return fold
