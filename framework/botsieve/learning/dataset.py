"""The labelled feature rows of a set of captures."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from botsieve.arrays import Array, numbers
from botsieve.featurizer import Featured
from botsieve.hashing import combine, row_hashes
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
    def of(cls, capture: Capture, featured: Featured, recipe: Recipe, labeller: Labeller) -> Rows:
        flows = featured.flows
        direction, y = numbers(flows["direction"]), labeller(flows, capture)
        foreign, unlabelled = direction == Direction.FOREIGN, y == UNLABELLED
        channel = row_hashes(flows, ("src_ip", "dst_ip", "dst_port", "proto"))
        X, start = featured.matrix(recipe.features), numbers(flows["start"], NO_TIME)
        rows = cls(capture, X, y, channel, direction <= Direction.INTERNAL, start)
        kept = rows.where(~foreign & ~unlabelled)
        return replace(kept, foreign=int(foreign.sum()), unlabelled=int(unlabelled.sum()))

    @classmethod
    def together(cls, capture: Capture, parts: list[Rows]) -> Rows:
        columns = ((one.X, one.y, one.channel, one.is_call, one.start) for one in parts)
        X, y, channel, is_call, start = map(np.concatenate, zip(*columns, strict=True))
        counts = sum(one.foreign for one in parts), sum(one.unlabelled for one in parts)
        return cls(capture, X, y, channel, is_call, start, *counts)

    def where(self, chosen: Array) -> Rows:
        if chosen.all():
            return self
        columns = self.X, self.y, self.channel, self.is_call, self.start
        X, y, channel, is_call, start = (column[chosen] for column in columns)
        return Rows(self.capture, X, y, channel, is_call, start)

    def describe(self, classes: list[str]) -> dict[str, Any]:
        counts = np.bincount(self.y, minlength=len(classes)).tolist()
        rows = {name: count for name, count in zip(classes, counts, strict=True) if count}
        return {"name": self.capture.name, "family": self.capture.family, "rows": rows}


def joined(dataset: list[Rows]) -> tuple[Array, Array]:
    return np.concatenate([rows.X for rows in dataset]), labels_of(dataset)


def labels_of(dataset: list[Rows]) -> Array:
    return np.concatenate([rows.y for rows in dataset])


def chosen_rows(dataset: list[Rows], chosen: Array) -> list[Rows]:
    """`chosen` has a flag for each row of all the captures."""
    parts = np.split(chosen, np.cumsum([len(rows.y) for rows in dataset])[:-1])
    return [rows.where(part) for rows, part in zip(dataset, parts, strict=True) if part.any()]


def row_keys(X: Array) -> Array:
    """Equal for rows with the same features."""
    keys = np.ones(len(X), np.int64)
    for column in np.asarray(X, np.float32).T:
        combine(keys, np.where(np.isnan(column), np.float32("nan"), column + 0).view(np.int32))
    return keys


def keys_of(dataset: list[Rows]) -> Array:
    return np.concatenate([row_keys(rows.X) for rows in dataset])


def shuffled(keys: Array, *seeds: int) -> Array:
    """A random order of the rows, in which equal ones tie."""
    for seed in seeds:
        keys = combine(np.full(len(keys), seed + 1), keys)
    return keys


def class_ranks(y: Array, order: Array) -> tuple[Array, Array]:
    """Each row's place among its class's distinct values of `order`, and how many those are."""
    ranks, counts = np.zeros((2, len(y)), np.int64)
    for label in np.unique(y):
        distinct, ranks[y == label] = np.unique(order[y == label], return_inverse=True)
        counts[y == label] = len(distinct)
    return ranks, counts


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
    together = np.concatenate(weights)
    return together / together.mean()
