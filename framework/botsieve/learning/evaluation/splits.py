"""Divides captures or rows between fitting and measuring."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from botsieve.arrays import Array
from botsieve.errors import SettingsError
from botsieve.learning.captures import Capture
from botsieve.learning.dataset import NO_TIME, Rows, class_ranks, keys_of, labels_of, shuffled
from botsieve.model import BENIGN, MALICIOUS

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

    def labelled(self, dataset: list[Rows], classes: list[str]) -> tuple[list[Rows], list[str]]:
        """The rows and their classes as this split can measure them."""
        if not self.by_class:
            return dataset, classes
        return [replace(rows, y=np.minimum(rows.y, 1)) for rows in dataset], [BENIGN, MALICIOUS]

    def suits(self, y: Array) -> bool:
        """Whether each fold is fitted on every class that it measures, and all are measured."""
        return (
            not self.by_class
            and len(np.unique(y[self.fold >= 0])) == len(np.unique(y))
            and all(np.isin(y[m], y[fitted]).all() for fitted, m in map(self.sides, self.folds))
        )


def split_rows(dataset: list[Rows], name: str | None, seed: int) -> Split:
    """By default, the strictest split that suits the data."""
    y, keys = labels_of(dataset), keys_of(dataset)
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
        fold = _last_share(y, shuffled(keys, seed))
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
        benign = shuffled(keys, seed)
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
    ranks, counts = class_ranks(y, order)
    last = ranks >= counts - np.maximum(np.round(MEASURED_SHARE * counts), 1)
    return np.where(last & (counts > 1), 0, -1)


def search_split(dataset: list[Rows], folds: int, seed: int, by_time: bool = False) -> Split:
    """Each class's distinct rows dealt among the folds, or its times cut into as many spans.

    A class with fewer distinct rows than folds is measured in fewer, and one with a single row in
    none.
    """
    y, keys = labels_of(dataset), keys_of(dataset)
    if by_time:
        ranks, counts = class_ranks(y, np.concatenate([rows.start for rows in dataset]))
        fold = ranks * folds // counts
    else:
        ranks, counts = class_ranks(y, shuffled(keys, seed, folds))
        fold = (ranks + y) % folds
    if (counts == 1).all():
        raise SettingsError("the search has no row to measure, as no class's rows differ")
    return Split("time" if by_time else "random", np.where(counts > 1, fold, -1), keys)
