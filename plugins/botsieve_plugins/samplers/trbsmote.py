"""Tomek links and recursive Borderline-SMOTE, after the autoencoder and GBDT paper."""

import numpy as np

from botsieve.arrays import Array
from botsieve.jit import kernel
from botsieve_plugins.fitting import complete, require
from botsieve_plugins.neighbours import Index
from botsieve_plugins.samplers.classic import NO_BORDER, shortfalls, with_rows

_NAME = "sampler 't-rbsmote'"


class TRBSmote:
    """The three steps of the paper's Figure 8, on a subsample of the training rows.

    1. A class with under `floor` times the largest class's rows is topped up with real rows from
       outside the subsample. As a step of a recipe the sampler has all rows, and none to add.
    2. The largest class loses its rows that are in Tomek links.
    3. Borderline-SMOTE doubles each small class, and doubles the result again, until it has
       `ratio` times the rows of the largest.

    After a few doublings the border's rows have only their offspring for neighbours, and count as
    safe. The paper does not say what happens then. Here the remaining doublings are plain SMOTE
    among the new rows, which all came from the border. A class that never had one gets no rows.

    The paper gives the ratio of 5 to 1 and no other number: `k_neighbors` and `m_neighbors` are
    Borderline-SMOTE's usual ones. It speaks of one minority; here each class grows by itself,
    against the others' real rows.
    """

    def __init__(
        self,
        ratio: float = 0.2,
        floor: float = 0.05,
        k_neighbors: int = 5,
        m_neighbors: int = 10,
        random_state: int = 0,
    ) -> None:
        require(0 < ratio <= 1 and 0 <= floor <= 1, _NAME, "ratio and floor must be from 0 to 1")
        require(
            1 <= k_neighbors <= 100 and 2 <= m_neighbors <= 100,
            _NAME,
            "k_neighbors must be from 1 to 100, and m_neighbors from 2 to 100",
        )
        self.ratio = ratio
        self.floor = floor
        self.k_neighbors = k_neighbors
        self.m_neighbors = m_neighbors
        self.random_state = random_state

    def fit_resample(self, X: Array, y: Array) -> tuple[Array, Array]:
        rounds = self.for_rounds(X, y)
        kept, new = rounds(np.ones(len(y), np.bool_), np.random.default_rng(self.random_state))
        self.notes_ = [NO_BORDER.format(code) for code, rows in new.items() if not len(rows)]
        return with_rows(rounds.X[kept], y[kept], new)

    def for_rounds(self, X: Array, y: Array) -> Rounds:
        return Rounds(self, complete(X, _NAME), y)


@kernel
def _first_present(lists: Array, places: Array, present: Array, out: Array) -> None:
    for query in range(len(places)):
        count = 0
        for row in lists[places[query]]:
            if row >= 0 and present[row]:
                out[query, count] = row
                count += 1
                if count == out.shape[1]:
                    break


def _between(X: Array, starts: Array, friends: Array, random: np.random.Generator) -> Array:
    """For each start, a point on the way to one of its friends."""
    ends = friends[np.arange(len(starts)), random.integers(friends.shape[1], size=len(starts))]
    start, end = X.take(starts, axis=0), X.take(ends, axis=0)
    points: Array = start + random.random((len(starts), 1), np.float32) * (end - start)
    return points


class Rounds:
    """Resamples one subsample after another, with the same result as searching each afresh.

    A row's neighbours in a subsample are the first of its neighbours among all rows that are
    present. So those are listed once, and a search is needed only where a list runs out.
    """

    def __init__(self, options: TRBSmote, X: Array, y: Array) -> None:
        self.X, self._options = np.ascontiguousarray(X), options
        self._index = Index(self.X)
        order = self._index.order.astype(np.intp)
        self._is = [y == code for code in range(y.max() + 1)]
        self._members = [order[own[order]] for own in self._is]
        self._lists = np.empty((0, 3 * options.m_neighbors), np.int32)
        self._places = np.full(len(y), -1)

    def __call__(
        self, chosen: Array, random: np.random.Generator
    ) -> tuple[Array, dict[int, Array]]:
        """From a mask of the subsample: a mask of the real rows to use, and each class's new."""
        present = self.without_links(self.topped_up(chosen, random))
        sizes = self._sizes(present)
        return present, {
            code: self._grown(code, lacking, present, random)
            for code, lacking in shortfalls(sizes, self._options.ratio).items()
        }

    def _sizes(self, present: Array) -> dict[int, int]:
        return {code: int(np.count_nonzero(present & own)) for code, own in enumerate(self._is)}

    def topped_up(self, chosen: Array, random: np.random.Generator) -> Array:
        present = chosen.copy()
        for code, lacking in shortfalls(self._sizes(chosen), self._options.floor).items():
            spare = self._members[code][~chosen[self._members[code]]]
            present[random.choice(spare, min(lacking, len(spare)), replace=False)] = True
        return present

    def without_links(self, present: Array) -> Array:
        sizes = self._sizes(present)
        is_major = self._is[max(sizes, key=sizes.__getitem__)]
        # A link has a row on each side, so it is enough to look from the side with fewer.
        side = min(present & is_major, present & ~is_major, key=np.count_nonzero)
        rows = np.flatnonzero(side)
        partners = self._neighbours(rows, present, 1)[:, 0]
        across = is_major[rows] != is_major[partners]
        rows, partners = rows[across], partners[across]
        mutual = self._neighbours(partners, present, 1)[:, 0] == rows
        kept = present.copy()
        kept[np.where(is_major[rows], rows, partners)[mutual]] = False
        return kept

    def _neighbours(self, rows: Array, present: Array, k: int) -> Array:
        if len(unlisted := rows[self._places[rows] < 0]):
            found = self._index.nearest(self.X[unlisted], self._lists.shape[1], unlisted)
            self._places[unlisted] = len(self._lists) + np.arange(len(unlisted))
            self._lists = np.concatenate([self._lists, found.rows])
        out = np.full((len(rows), k), -1, np.int32)
        _first_present(self._lists, self._places[rows], present, out)
        short = np.flatnonzero(out[:, -1] < 0)
        out[short] = self._index.nearest(self.X[rows[short]], k, rows[short], present).rows
        return out

    def _grown(self, code: int, lacking: int, present: Array, random: np.random.Generator) -> Array:
        real = self._members[code][present[self._members[code]]]
        others, own = present & ~self._is[code], self.X.take(real, axis=0)
        if len(real) < 2:
            return self.X[:0]
        m = min(self._options.m_neighbors, int(np.count_nonzero(present)) - 1)
        strangers = others[self._neighbours(real, present, m)].sum(axis=1)
        # New rows only add to a row's friends. One that is safe stays so, and is not asked again.
        exposed = np.flatnonzero(2 * strangers >= m)
        is_exposed, is_noise = np.ones(len(exposed), np.bool_), strangers[exposed] == m
        while lacking and len(exposed):
            k = min(self._options.k_neighbors, len(own) - 1)
            points = own.take(exposed, axis=0)
            friends = Index(own).nearest(points, max(k, m // 2 + 1), exposed)
            if len(own) > len(real):
                is_exposed, is_noise = self._standing(points, friends.squares, others, m)
            if not len(border := np.flatnonzero(is_exposed & ~is_noise)):
                break
            count = min(len(own), lacking)
            picks = np.sort(random.choice(border, count))
            new = _between(own, exposed[picks], friends.rows[picks, :k], random)
            exposed = np.concatenate([exposed[is_exposed], len(own) + np.arange(count)])
            own, lacking = np.concatenate([own, new]), lacking - count
        grown: Array = own[len(real) :]
        while lacking and len(grown):
            count = min(len(real) + len(grown), lacking)
            starts, picks = np.unique(random.integers(len(grown), size=count), return_inverse=True)
            k = min(self._options.k_neighbors, len(grown) - 1)
            friends = Index(grown).nearest(grown.take(starts, axis=0), k, starts)
            new = _between(grown, starts[picks], friends.rows[picks], random)
            grown, lacking = np.concatenate([grown, new]), lacking - count
        return grown

    def _standing(
        self, points: Array, friends: Array, others: Array, m: int
    ) -> tuple[Array, Array]:
        """Whether at least half of each point's `m` neighbours are `others`, and whether all are.

        Both come down to whether enough of the others are nearer than a certain friend.
        """
        is_exposed = self._index.has_within(points, friends[:, m // 2], (m + 1) // 2, others)
        is_noise = is_exposed.copy()
        is_noise[is_exposed] = self._index.has_within(
            points[is_exposed], friends[is_exposed, 0], m, others
        )
        return is_exposed, is_noise
