"""The contracts of samplers, reducers and detectors, one component at a time."""

import io
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from botsieve.archive import read_archive, write_archive
from botsieve.arrays import Array
from botsieve.errors import ModelError, PluginError
from botsieve.incidents.evidence import pack
from botsieve.learning.fit import fit_part
from botsieve.model import Model, Part
from botsieve.modelfile import fitted_state, restore
from botsieve.recipe import parse_recipe
from botsieve.registry import Entry, Registry
from botsieve.testing.rows import placed_flows, sample_rows

Options = Mapping[str, Any] | None
_TINY = (60, 30, 2, 1)


def expect(condition: object, subject: object, rule: str) -> None:
    if not condition:
        raise AssertionError(f"{subject} must {rule}")


def same(first: Array, second: Array) -> bool:
    return first.shape == second.shape and np.allclose(first, second, 1e-5, 1e-6, equal_nan=True)


@contextmanager
def failing(entry: Entry) -> Iterator[None]:
    """What the component raises by mistake fails the check."""
    try:
        with entry.running():
            yield
    except PluginError as error:
        if isinstance(error.__cause__, AssertionError):
            raise error.__cause__ from None
        raise AssertionError(str(error)) from error


def stored(entry: Entry, state: Callable[[], Any]) -> Any:
    """A state, after it has been in a file."""
    try:
        write_archive(file := io.BytesIO(), {"format": "part", "format_version": 1, "is": state()})
    except (ModelError, TypeError) as error:
        raise AssertionError(f"{entry} must survive being saved: {error}") from error
    return read_archive(file, "part", 1)["is"]


def _untouched(entry: Entry, call: Callable[..., Any], *arrays: Array) -> Any:
    copies = [array.copy(order="K") for array in arrays]
    with failing(entry):
        result = call(*copies)
    expect(all(map(same, arrays, copies, strict=True)), entry, "leave its input as it was")
    return result


def check_sampler(entry: Entry, options: Options = None) -> None:
    """It gives finite rows of the same columns and classes, and the same ones each time.

    A class of one or two rows may be refused with a `ModelError`.
    """

    def resample(X: Array, y: Array) -> tuple[Array, Array]:
        rows, labels = map(np.asarray, _untouched(entry, entry.create(options).fit_resample, X, y))
        expect(rows.shape == (len(labels), X.shape[1]), entry, "give a label for each whole row")
        expect(np.isin(labels, y).all(), entry, "give no new class")
        expect(np.isfinite(rows).all(), entry, "give finite rows")
        return rows, labels

    X, y = sample_rows()
    rows, labels = resample(X, y)
    again = resample(X, y)
    expect(same(rows, again[0]) and same(labels, again[1]), entry, "give the same rows each time")
    expect(np.isin(y, labels).all(), entry, "keep each class")
    centres = np.array([X[y == code].mean(axis=0) for code in np.unique(y)])
    nearest = np.square(rows[:, None] - centres).sum(axis=2).argmin(axis=1)
    expect(np.mean(nearest == labels) > 0.9, entry, "give rows that lie in their classes")
    with suppress(ModelError):
        resample(*sample_rows(_TINY))


def check_reducer(entry: Entry, options: Options = None, registry: Registry | None = None) -> None:
    """It maps each row whatever its neighbours are, in each fit alike, and survives saving."""
    subject = _Subject(entry, options, registry, "transform")
    reduced, _ = subject.check_rows()
    expect(reduced.shape[1] and np.isfinite(reduced).all(), entry, "give finite columns")
    expect(np.ptp(reduced, axis=0).any(), entry, "keep something of the rows")
    subject.check_tiny_classes()


def check_detector(entry: Entry, options: Options = None, registry: Registry | None = None) -> None:
    """As `check_reducer`, and it gives probabilities. If it has `fit`, it learns easy classes."""
    subject = _Subject(entry, options, registry, "predict_proba")
    chances, y = subject.check_rows()
    expect(chances.shape[1] >= 2, entry, "give a column for each class")
    known = chances[~np.isnan(chances).any(axis=1)]
    is_probability = (known >= -1e-6).all() and np.allclose(known.sum(axis=1), 1, atol=1e-4)
    expect(len(known) and is_probability, entry, "give probabilities that add up to 1")
    subject.check_evidence()
    if not hasattr(entry.create(options), "fit"):
        return
    expect(_accuracy(chances, y) > 0.9, entry, "learn classes that are easy to tell apart")
    subject.check_tiny_classes()
    subject.check_extending()


def _accuracy(chances: Array, y: Array) -> float:
    """One that gives two columns names no families."""
    return float(np.mean(chances.argmax(axis=1) == np.minimum(y, chances.shape[1] - 1)))


class _Subject:
    def __init__(
        self, entry: Entry, options: Options, registry: Registry | None, method: str
    ) -> None:
        self._entry, self._options, self._method = entry, options, method
        self._registry = registry or Registry()
        columns = getattr(entry.create(options), "columns", None)
        self._names = list(columns or (f"feature {place}" for place in range(6)))
        self.width = len(self._names)

    def fitted(self, X: Array, y: Array) -> Part:
        part = Part(self._entry, self._entry.create(self._options))
        if hasattr(part.component, "fit"):
            _untouched(self._entry, lambda *rows: self._fit(part, *rows), X, y)
        return part

    def _fit(self, part: Part, X: Array, y: Array) -> None:
        fit_part(part, X, y, self._names, self._registry)

    def apply(self, part: Part, X: Array) -> Array:
        result = np.asarray(_untouched(self._entry, getattr(part.component, self._method), X))
        expect(result.ndim == 2 and len(result) == len(X), self._entry, "give a row for each row")
        return result

    def check_rows(self) -> tuple[Array, Array]:
        """Give the result for rows that it was not fitted on, and their classes."""
        entry, training = self._entry, sample_rows(width=self.width)
        part, (X, y) = self.fitted(*training), sample_rows(width=self.width, seed=1)
        whole = self.apply(part, X)
        pieces = np.vstack([self.apply(part, rows) for rows in np.split(X, [1, 4, 77])])
        expect(same(whole, pieces), entry, "not depend on where a batch ends")
        turned = self.apply(part, np.asfortranarray(X[::-1]))[::-1]
        expect(same(whole, turned), entry, "not depend on the rows' order or layout")
        again = self.apply(self.fitted(*training), X)
        expect(same(whole, again), entry, "give the same after each fit; use a random_state")
        expect(same(whole, self.apply(self._reloaded(part), X)), entry, "survive being saved")
        return whole, y

    def _reloaded(self, part: Part) -> Part:
        loaded = Part(self._entry, self._entry.create(self._options))
        restore(loaded, stored(self._entry, lambda: fitted_state(part)))
        return loaded

    def check_tiny_classes(self) -> None:
        X, y = sample_rows(_TINY, self.width)
        with suppress(ModelError):
            self.apply(self.fitted(X, y), X)

    def check_evidence(self) -> None:
        """Take the way from a batch to an incident's evidence."""
        X, y = sample_rows(width=self.width)
        document = {"features": ["flow"], "detectors": [self._entry.declared.name]}
        model = Model(parse_recipe(document, "the check"), self._names, [], [self.fitted(X, y)])
        flows = placed_flows(len(X), self._registry)
        with failing(self._entry):
            pack(model.judge(X, flows, tuple))

    def check_extending(self) -> None:
        X, y = sample_rows(width=self.width)
        if hasattr((part := self.fitted(X[y < 2], y[y < 2])).component, "extend"):
            _untouched(self._entry, part.component.extend, X, y)
            named = self.apply(part, X).argmax(axis=1)
            expect(np.mean(named == y) > 0.9, self._entry, "learn a new class, and keep the old")
