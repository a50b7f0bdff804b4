"""imbalanced-learn's samplers, made safe for classes of a few rows.

The library is imported in training only: loading a model makes its samplers too.
"""

from typing import Any, Literal

import numpy as np

from botsieve.arrays import Array
from botsieve_plugins.fitting import class_sizes, complete, require

NO_BORDER = "class {} has no row on a border, so it gets no new rows"


def shortfalls(sizes: dict[int, int], ratio: float) -> dict[int, int]:
    """How many rows each class lacks to have `ratio` times those of the largest."""
    goal = int(ratio * max(sizes.values()))
    return {code: goal - size for code, size in sizes.items() if size < goal}


def with_rows(X: Array, y: Array, new: dict[int, Array]) -> tuple[Array, Array]:
    """The rows, and after them each class's new ones."""
    labels = [np.full(len(rows), code, y.dtype) for code, rows in new.items()]
    return np.concatenate([X, *new.values()], dtype=X.dtype), np.concatenate([y, *labels])


def _chosen(sampler: Any, X: Array, y: Array, by_label: bool = False) -> tuple[Array, Array]:
    """Apply a sampler that only picks rows. One that goes `by_label` is spared their values."""
    if len(class_sizes(y)) < 2:
        return X, y
    sampler.fit_resample(np.zeros((len(y), 1)) if by_label else X, y)
    rows = np.sort(sampler.sample_indices_)
    return X[rows], y[rows]


class Oversample:
    """Raises each class to `ratio` times the largest, with copies."""

    def __init__(self, ratio: float = 1.0, random_state: int = 0) -> None:
        require(0 < ratio <= 1, "sampler 'oversample'", "ratio must be above 0 and at most 1")
        self.ratio = ratio
        self.random_state = random_state

    def fit_resample(self, X: Array, y: Array) -> tuple[Array, Array]:
        from imblearn.over_sampling import RandomOverSampler

        sizes = class_sizes(y)
        goals = {code: sizes[code] + rows for code, rows in shortfalls(sizes, self.ratio).items()}
        sampler = RandomOverSampler(sampling_strategy=goals, random_state=self.random_state)
        return _chosen(sampler, X, y, by_label=True)


class Undersample:
    """Cuts each class until the smallest has `ratio` times its rows.

    With `classes = "benign"` it cuts that class alone, until the others together have `ratio`
    times its rows. At 1, that is half of all rows, and a benign minority is left as it is.
    """

    def __init__(
        self, ratio: float = 1.0, classes: Literal["all", "benign"] = "all", random_state: int = 0
    ) -> None:
        require(0 < ratio <= 1, "sampler 'undersample'", "ratio must be above 0 and at most 1")
        self.ratio = ratio
        self.classes = classes
        self.random_state = random_state

    def fit_resample(self, X: Array, y: Array) -> tuple[Array, Array]:
        from imblearn.under_sampling import RandomUnderSampler

        sizes = class_sizes(y)
        base = min(sizes.values()) if self.classes == "all" else len(y) - sizes.get(0, 0)
        goals = {
            code: min(size, int(base / self.ratio))
            for code, size in sizes.items()
            if self.classes == "all" or code == 0
        }
        sampler = RandomUnderSampler(sampling_strategy=goals, random_state=self.random_state)
        return _chosen(sampler, X, y, by_label=True)


class Tomek:
    """Two rows of different classes that are each other's nearest are a link (Tomek, 1976)."""

    def fit_resample(self, X: Array, y: Array) -> tuple[Array, Array]:
        from imblearn.under_sampling import TomekLinks

        return _chosen(TomekLinks(sampling_strategy="majority"), complete(X, "sampler 'tomek'"), y)


class Smote:
    """SMOTE (Chawla et al., 2002): raises each class to `ratio` times the largest.

    A class with too few rows for `k_neighbors` gets fewer, and one of a single row gets copies.
    """

    _name = "sampler 'smote'"

    def __init__(self, ratio: float = 1.0, k_neighbors: int = 5, random_state: int = 0) -> None:
        require(
            0 < ratio <= 1 and k_neighbors >= 1,
            self._name,
            "ratio must be above 0 and at most 1, and k_neighbors at least 1",
        )
        self.ratio = ratio
        self.k_neighbors = k_neighbors
        self.random_state = random_state

    def _sampler(self, rows: int, **options: Any) -> Any:
        from imblearn.over_sampling import SMOTE

        return SMOTE(**options)

    def fit_resample(self, X: Array, y: Array) -> tuple[Array, Array]:
        X, sizes = complete(X, self._name), class_sizes(y)
        random = np.random.RandomState(self.random_state)
        self.notes_: list[str] = []
        new = {}
        for code, lacking in shortfalls(sizes, self.ratio).items():
            if (k := min(self.k_neighbors, sizes[code] - 1)) < self.k_neighbors:
                cure = f"k = {k}" if k else "copies"
                self.notes_.append(f"class {code} is small ({sizes[code]} rows), so it gets {cure}")
            if not k:
                new[code] = X[y == code].repeat(lacking, axis=0)
                continue
            goal = {code: sizes[code] + lacking}
            sampler = self._sampler(
                len(y), sampling_strategy=goal, k_neighbors=k, random_state=random
            )
            new[code] = sampler.fit_resample(X, y)[0][len(X) :].copy()
            if not len(new[code]):
                self.notes_.append(NO_BORDER.format(code))
        return with_rows(X, y, new)


class SmoteTomek(Smote):
    """SMOTE, and then both rows of each Tomek link are dropped (Batista et al., 2004)."""

    _name = "sampler 'smote-tomek'"

    def fit_resample(self, X: Array, y: Array) -> tuple[Array, Array]:
        from imblearn.under_sampling import TomekLinks

        return _chosen(TomekLinks(sampling_strategy="all"), *super().fit_resample(X, y))


class BorderlineSmote(Smote):
    """Borderline-SMOTE1 (Han et al., 2005).

    New rows start from those of whose `m_neighbors` at least half, but not all, are of other
    classes.
    """

    _name = "sampler 'borderline-smote'"

    def __init__(
        self, ratio: float = 1.0, k_neighbors: int = 5, m_neighbors: int = 10, random_state: int = 0
    ) -> None:
        super().__init__(ratio, k_neighbors, random_state)
        require(m_neighbors >= 2, self._name, "m_neighbors must be at least 2")
        self.m_neighbors = m_neighbors

    def _sampler(self, rows: int, **options: Any) -> Any:
        from imblearn.over_sampling import BorderlineSMOTE

        return BorderlineSMOTE(m_neighbors=min(self.m_neighbors, rows - 1), **options)
