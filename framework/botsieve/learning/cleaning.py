"""Chooses the rows that a model is not fitted on."""

from collections.abc import Sequence

import numpy as np

from botsieve.arrays import Array
from botsieve.hashing import combine
from botsieve.learning.dataset import Rows, class_ranks, keys_of, labels_of, row_keys, shuffled

_ONE_KEPT_BACK_IN = 8
_LEAST_TO_SPARE = 80
"""Distinct rows of a class."""


def cleaned(dataset: list[Rows], drop: Sequence[str]) -> list[Rows]:
    """Each capture on its own, as `training.drop` asks."""
    present = [set(np.unique(rows.y).tolist()) for rows in dataset]
    shared, kept = [0, *set.intersection(*present)], []
    for rows in dataset:
        keep = np.ones(len(rows.y), np.bool_)
        if "duplicates" in drop:
            keep[:] = False
            keep[np.unique(combine(row_keys(rows.X), rows.y), return_index=True)[1]] = True
        if "incomplete" in drop:
            keep &= np.isfinite(rows.X).all(axis=1)
        if "unshared" in drop:
            keep &= np.isin(rows.y, shared)
        kept += [rows.where(keep)] if keep.any() else []
    return kept


def kept_back(dataset: list[Rows]) -> Array:
    """The rows to calibrate on, with all their copies. None, unless both sides can spare some."""
    y, keys = labels_of(dataset), keys_of(dataset)
    ranks, counts = class_ranks(y, shuffled(keys, _ONE_KEPT_BACK_IN, _LEAST_TO_SPARE))
    back: Array = (ranks < counts // _ONE_KEPT_BACK_IN) & (counts >= _LEAST_TO_SPARE)
    return back & bool(back[y == 0].any() and back[y > 0].any())
