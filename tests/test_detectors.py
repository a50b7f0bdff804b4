"""Each detector's own scorer, against the library that trained it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from botsieve.errors import ModelError, SettingsError
from botsieve_plugins.detectors.cart import RandomForest, Tree
from botsieve_plugins.detectors.catboost import CatBoost
from botsieve_plugins.detectors.classic import (
    Logistic,
    NaiveBayes,
    NearestNeighbours,
    SupportVectors,
)
from botsieve_plugins.neighbours import Index
from test_xgboost import dataset

CLASSES = pytest.mark.parametrize("classes", [2, 4])


def clouds(seed, classes, rows=400):
    random = np.random.default_rng(seed)
    y = np.arange(rows) % classes
    return (random.normal(size=(rows, 5)) + 1.5 * np.eye(5)[y] + 1).astype(np.float32), y


def in_any_batch(detector, X):
    chances = detector.predict_proba(X)
    parts = [detector.predict_proba(part) for part in np.split(X, [0, 1, 2, 9, 300])]
    assert np.array_equal(np.vstack(parts), chances)
    return chances


@CLASSES
@pytest.mark.parametrize(
    "detector",
    [
        Tree(),
        Tree("entropy", "random", max_features=100),
        Tree(min_samples_split=10**6),
        RandomForest(5, max_depth=20),
        CatBoost(15),
        CatBoost(5, depth=1, boosting_type="Ordered"),
    ],
)
def test_trees_score_as_their_library_does(detector, classes):
    X, y = dataset(0, classes)
    detector.fit(X / 10, y)
    # Steps of half the size fall exactly on the thresholds.
    X = np.vstack([dataset(1, classes)[0] / 10, dataset(2, classes)[0] / 20])
    theirs = detector.estimator_.predict_proba(X)
    assert in_any_batch(detector, X) == pytest.approx(theirs, abs=1e-5)


@CLASSES
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (NearestNeighbours(), KNeighborsClassifier(4, weights="distance", algorithm="kd_tree")),
        (NearestNeighbours(50, "uniform"), KNeighborsClassifier(50)),
        (Logistic(0.1), LogisticRegression(C=0.1)),
        (
            Logistic(0.1, "l1", "liblinear"),
            OneVsRestClassifier(
                LogisticRegression(C=0.1, l1_ratio=1, solver="liblinear", random_state=0)
            ),
        ),
        (NaiveBayes(), GaussianNB()),
    ],
)
def test_classic_detectors_score_as_scikit_learn_does(ours, theirs, classes):
    X, y = clouds(0, classes)
    unseen = np.vstack([clouds(1, classes)[0], X[:20]])
    expected = theirs.fit(X, y).predict_proba(unseen)
    assert in_any_batch(ours.fit(X, y), unseen) == pytest.approx(expected, abs=1e-4)


@CLASSES
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("multiclass", ["ovo", "ovr"])
def test_the_svm_decides_as_libsvm_does(kernel, multiclass, classes):
    X, y = clouds(0, classes)
    theirs, unseen = SVC(kernel=kernel, break_ties=True), clouds(1, classes)[0]
    theirs = OneVsRestClassifier(theirs) if multiclass == "ovr" else theirs
    ours = SupportVectors(kernel=kernel, multiclass=multiclass).fit(X, y)
    assert np.array_equal(in_any_batch(ours, unseen).argmax(1), theirs.fit(X, y).predict(unseen))


@pytest.mark.parametrize(
    "kind", [Tree, RandomForest, CatBoost, NearestNeighbours, SupportVectors, Logistic, NaiveBayes]
)
@pytest.mark.parametrize("codes", [[0, 3], [0, 1, 3]])
def test_a_class_without_rows_keeps_its_column(kind, codes):
    X, y = clouds(0, len(codes))
    y = np.array(codes)[y]
    chances = kind().fit(X, y).predict_proba(X)
    assert chances.shape == (len(X), 4)
    assert chances[:, 2].max() < 1e-6
    assert (chances.argmax(1) == y).mean() > 0.7


def test_a_combination_that_cannot_exist_is_refused_at_once():
    with pytest.raises(SettingsError, match="'lbfgs' has no l1 penalty"):
        Logistic(penalty="l1")


@pytest.mark.parametrize("kind", [NearestNeighbours, SupportVectors, Logistic, NaiveBayes])
def test_unknown_values_ask_for_a_filler_in_training_and_never_stop_scoring(kind):
    with pytest.raises(ModelError, match='reducer = "fill"'):
        kind().fit(*dataset(0, 2))
    wild = np.array([[np.nan, np.inf, -np.inf, 3e38, 0]], np.float32)
    assert kind().fit(*clouds(0, 3)).predict_proba(wild).sum() == pytest.approx(1)


@pytest.mark.parametrize("row", [-1, 10**6])
def test_a_leaf_that_points_outside_its_table_is_refused(row):
    state = Tree().fit(*clouds(0, 3)).get_state()
    state["nodes"]["value"][-1] = row
    with pytest.raises(ValueError, match="outside its table"):
        Tree().set_state(state)


@settings(max_examples=40)
@given(st.integers(0, 999), st.integers(1, 400), st.integers(1, 12), st.sampled_from([2, 5, 1000]))
def test_the_index_finds_what_comparing_all_rows_finds(seed, rows, k, levels):
    random = np.random.default_rng(seed)
    X = random.integers(0, levels, (rows, 3)).astype(np.float32)
    allowed = random.random(rows) < 0.6
    found = Index(X).nearest(X, k, np.arange(rows), allowed)
    squares = ((X[:, None] - X) ** 2).sum(axis=2)
    squares[:, ~allowed] = squares[np.diag_indices(rows)] = np.inf
    squares = np.pad(squares, ((0, 0), (0, k)), constant_values=np.inf)
    assert np.array_equal(found.squares, np.sort(squares)[:, :k])
    assert np.array_equal(found.squares, np.take_along_axis(squares, found.rows, axis=1))
