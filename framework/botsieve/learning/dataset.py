"""The labelled feature rows of a set of captures."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from botsieve.arrays import Array, numbers
from botsieve.featurizer import Featured
from botsieve.hashing import row_hashes
from botsieve.learning.captures import Capture
from botsieve.learning.labels import UNLABELLED, Labeller
from botsieve.recipe import Recipe
from botsieve.schema import Direction

NO_TIME = -(1 << 62)


@dataclass
class Rows:
    """One capture's share."""

    capture: Capture
    X: Array
    y: Array
    channel: Array
    """Equal for rows of one channel."""
    is_call: Array
    start: Array
    """In microseconds, or `NO_TIME`."""
    foreign: int = 0
    """Flows left out because they have no local end."""
    unlabelled: int = 0

    @classmethod
    def collect(
        cls, capture: Capture, batches: Iterable[Featured], recipe: Recipe, labeller: Labeller
    ) -> "Rows | None":
        parts, foreign, unlabelled = [], 0, 0
        for featured in batches:
            flows = featured.flows
            direction, y = numbers(flows["direction"]), labeller(flows, capture)
            foreign += int((direction == Direction.FOREIGN).sum())
            unlabelled += int((y == UNLABELLED).sum())
            keep = (y != UNLABELLED) & (direction != Direction.FOREIGN)
            channel = row_hashes(flows, ("src_ip", "dst_ip", "dst_port", "proto"))
            columns = featured.matrix(recipe.features), y, channel, direction <= Direction.INTERNAL
            parts.append([one[keep] for one in (*columns, numbers(flows["start"], NO_TIME))])
        if not parts:
            return None
        X, y, channel, is_call, start = map(np.concatenate, zip(*parts, strict=True))
        return cls(capture, X, y, channel, is_call, start, foreign, unlabelled)

    def where(self, chosen: Array) -> "Rows":
        if chosen.all():
            return self
        columns = self.X, self.y, self.channel, self.is_call, self.start
        X, y, channel, is_call, start = (column[chosen] for column in columns)
        return Rows(self.capture, X, y, channel, is_call, start)

    def describe(self, classes: list[str]) -> dict[str, Any]:
        counts = np.bincount(self.y, minlength=len(classes)).tolist()
        rows = {name: count for name, count in zip(classes, counts, strict=True) if count}
        return {"name": self.capture.name, "family": self.capture.family, "rows": rows}


def balanced_weights(dataset: list[Rows]) -> Array:
    """Weights, averaging 1, under which no family, capture or channel drowns the others.

    The classes weigh the same. Within a class so do its families, or its captures where they
    have no family. Benign rows that say little, being no calls or coming from an infected
    capture, all form one such group. A channel weighs as the square root of its flows.
    """
    weights = [np.zeros(len(rows.y)) for rows in dataset]
    shares: dict[int, dict[object, list[tuple[Array, Array]]]] = {}
    for rows, weight in zip(dataset, weights, strict=True):
        _, channel, flows = np.unique(
            rows.channel + rows.y, return_inverse=True, return_counts=True
        )
        weight[:] = flows[channel] ** -0.5
        minor = (rows.y == 0) & (~rows.is_call | bool(rows.capture.infected))
        cells = [(0, None, minor)] + [
            (label, rows.capture.family or rows.capture.name, (rows.y == label) & ~minor)
            for label in np.unique(rows.y).tolist()
        ]
        for label, group, members in cells:
            if members.any():
                shares.setdefault(label, {}).setdefault(group, []).append((weight, members))
    for groups in shares.values():
        for captures in groups.values():
            for weight, members in captures:
                weight[members] /= weight[members].sum() * len(captures) * len(groups)
    joined = np.concatenate(weights)
    return joined / joined.mean()  # type: ignore[no-any-return]
