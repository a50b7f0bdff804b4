"""The public checks, on every built-in component and on every pair of kinds."""

from itertools import product

import numpy as np
import pytest

import botsieve
from botsieve import Component, hookimpl, testing
from quick import QUICK

REGISTRY = botsieve.Registry()
CHECKS = {
    "sampler": testing.check_sampler,
    "reducer": testing.check_reducer,
    "detector": testing.check_detector,
}
ENTRIES = {kind: testing.components(kind, "builtin", REGISTRY) for kind in CHECKS}


@pytest.mark.parametrize("entry", [one for own in ENTRIES.values() for one in own], ids=str)
def test_contract(entry):
    name = entry.declared.name
    CHECKS[entry.declared.kind](entry, None if name == "sequential" else QUICK.get(name))


def pairwise():
    """Triples in which each component meets each one of the other two kinds."""
    samplers, reducers, detectors = (
        [one.declared.name for one in own if kind != "detector" or hasattr(one.load(), "fit")]
        for kind, own in ENTRIES.items()
    )
    size = max(map(len, (samplers, reducers, detectors)))
    lists = sorted([samplers, reducers, detectors], key=len)
    for middle, most in product(range(len(lists[1])), range(size)):
        names = {lists[0][(middle + most) % len(lists[0])], lists[1][middle], lists[2][most]}
        yield tuple((names & set(own)).pop() for own in (samplers, reducers, detectors))


@pytest.mark.parametrize(("sampler", "reducer", "detector"), list(pairwise()))
def test_combination(sampler, reducer, detector):
    steps = [
        {"sampler": sampler, "options": QUICK.get(sampler, {})},
        {"reducer": reducer, "options": QUICK.get(reducer, {})},
        {"reducer": "zscore"},
    ]
    testing.check_recipe(steps, {"name": detector, "options": QUICK.get(detector, {})}, REGISTRY)


class Faulty:
    def __init__(self, fault: str):
        self.fault, self._shift = fault, lambda: 0

    def fit(self, X, y):
        if self.fault == "changes":
            X += 1
        if self.fault == "forgets":
            self._shift = lambda: 1
        self.noise_ = np.random.random() if self.fault == "unseeded" else 0
        self.means_ = 1 / (1 if self.fault != "tiny" else int(np.bincount(y).min()) - 1)
        return self

    def transform(self, X):
        return X - (X.mean(axis=0) if self.fault == "batch" else self.noise_ + self._shift())

    def predict_proba(self, X):
        return np.full((len(X), 2), 0.5 if self.fault == "guesses" else 0.7)

    def fit_resample(self, X, y):
        return X, y[::-1]

    @hookimpl
    def botsieve_components(self):
        return [Component(kind, "faulty", f"{__name__}:Faulty", "A toy") for kind in CHECKS]


@pytest.mark.parametrize(
    ("kind", "fault", "complaint"),
    [
        ("reducer", "changes", "leave its input"),
        ("reducer", "forgets", "survive being saved"),
        ("reducer", "unseeded", "same after each fit"),
        ("reducer", "batch", "where a batch ends"),
        ("reducer", "tiny", "ZeroDivisionError"),
        ("detector", "guesses", "learn classes"),
        ("detector", "", "add up to 1"),
        ("sampler", "", "lie in their classes"),
    ],
)
def test_the_checks_catch_faults(kind, fault, complaint):
    with pytest.raises(AssertionError, match=complaint):
        CHECKS[kind](botsieve.Registry([Faulty("")]).get(kind, "faulty"), {"fault": fault})


class Sound:
    def fit(self, X, y):
        self.means_ = np.array([X[y == label].mean(axis=0) for label in np.unique(y)])
        return self

    def predict_proba(self, X):
        nearest = np.square(X[:, None] - self.means_).sum(axis=2).argmin(axis=1)
        return np.eye(len(self.means_))[nearest]

    @hookimpl
    def botsieve_components(self):
        return [Component("detector", "sound", f"{__name__}:Sound", "A toy")]


@pytest.mark.parametrize(
    ("method", "code", "complaint"),
    [
        ("predict_proba", lambda self, X: np.full((len(X), 2), np.nan), "add up to 1"),
        ("evidence", lambda self, X, flows: flows["absent"], "KeyError"),
        ("evidence", lambda *_: [botsieve.Evidence("odd", np.ones(1), "{nope}")], "sentence"),
        ("observe", lambda self, features: 7, "failed"),
        ("extend", lambda self, X, y: self, "learn a new class"),
    ],
)
def test_the_checks_reach_a_detectors_optional_methods(monkeypatch, method, code, complaint):
    entry = botsieve.Registry([Sound()]).get("detector", "sound")
    testing.check_detector(entry)
    monkeypatch.setattr(Sound, method, code, raising=False)
    with pytest.raises(AssertionError, match=complaint):
        testing.check_detector(entry)
