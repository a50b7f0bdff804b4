"""Correlation-based feature selection, and the sequential detector that is built on it."""

import threading
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy
from sklearn.metrics import mutual_info_score

import botsieve
from botsieve.errors import ModelError
from botsieve.modelfile import load_model
from botsieve_plugins.detectors.sequential import Sequential
from botsieve_plugins.reducers.cfs import CFS, discretised


def shared(first, second):
    total = entropy(np.bincount(first)) + entropy(np.bincount(second))
    return 2 * mutual_info_score(first, second) / total if total else 0


@pytest.mark.parametrize("seed", range(6))
def test_the_subset_is_the_one_that_exhaustive_search_finds(seed):
    random = np.random.default_rng(seed)
    y = random.integers(0, 3, 600)
    X = random.normal(size=(600, 8)) + random.uniform(0, 2.5, 8) * (y[:, None] == np.arange(8) % 3)
    X[:, 6] = X[:, 0] + random.normal(0, 0.05, 600)
    columns = [discretised(values, y) for values in X.T]
    relevance = np.array([shared(codes, y) for codes in columns])
    among = np.array([[shared(one, other) for one in columns] for other in columns])

    def merit(subset):
        k, pairs = len(subset), [among[pair] for pair in combinations(subset, 2)] or [0]
        return k * relevance[list(subset)].mean() / np.sqrt(k + k * (k - 1) * np.mean(pairs))

    best = max((one for k in range(1, 9) for one in combinations(range(8), k)), key=merit)
    assert tuple(CFS(locally_predictive=False).fit(X, y).kept_) == best


def test_a_copy_is_dropped_for_a_weaker_column_that_says_something_else():
    random = np.random.default_rng(0)
    y = random.integers(0, 3, 900)
    strong, weak = random.normal([6 * (y == 1), 4 * (y == 2)])
    X = np.column_stack([random.normal(size=900), strong, np.exp(strong / 3), weak])
    assert CFS().fit(X, y).kept_.tolist() == [1, 3]


def test_intervals_end_where_the_class_changes_and_noise_is_not_cut():
    values = np.append(np.arange(90.0), np.nan)
    y = np.append(np.repeat([0, 1, 0], 30), 1)
    assert discretised(values, y).tolist() == [0] * 30 + [1] * 30 + [2] * 30 + [3]
    assert not discretised(np.arange(90.0), np.arange(90) % 2).any()


def attacks(rows=1500, seed=0):
    """Attack 1 shows in column 0, 2 in narrow bands of column 1, and 3 in the sum of 2 and 3."""
    random = np.random.default_rng(seed)
    X, y = random.uniform(size=(rows, 6)), random.integers(0, 4, rows)
    X[:, 0] += 3 * (y == 1)
    X[:, 1] = 2 * random.integers(0, 4, rows) + (y == 2) + X[:, 1] / 2
    X[:, 2] = 0.5 * X[:, 2] + 0.6 * (y == 3) - (3 * X[:, 3] - 1.5) * 0.4
    return X.astype(np.float32), y


def test_each_attack_gets_its_own_features_and_its_best_learner():
    detector = Sequential(locally_predictive=False).fit(*attacks())
    engines = {one.attack: one for one in detector.engines_}
    assert (engines[1].columns.tolist(), engines[2].kind) == ([0], "tree")
    assert 1 in engines[2].columns
    detector = Sequential(selection=False).fit(*attacks())
    assert {one.attack: one.kind for one in detector.engines_}[3] == "network"
    X, y = attacks(seed=1)
    assert np.mean(detector.predict_proba(X).argmax(axis=1) == y) > 0.97


def test_the_learner_with_less_work_wins_a_tie():
    X, y = attacks()
    for learners, winner in [
        (["network", "naive-bayes", "tree"], "tree"),
        (["network", "naive-bayes"], "naive-bayes"),
    ]:
        (engine,) = Sequential(learners=learners).fit(X, (y == 1) * 1).engines_
        assert (engine.errors, engine.kind) == (0, winner)


def test_the_first_to_fire_names_the_attack_although_a_later_one_is_as_sure():
    detector = Sequential("benign").fit(*attacks())
    both = np.array([[3.5, 1.2, 0.2, 0.5, 0.5, 0.5]], np.float32)
    detector.engines_ = [one for one in detector.engines_ if one.attack < 3]
    for _ in range(2):
        detector.engines_.reverse()
        assert detector.predict_proba(both).argmax() == detector.engines_[0].attack


def test_sub_engines_are_fitted_at_the_same_time_to_the_same_result(monkeypatch):
    X, y = attacks(400)
    alone, meeting, fit = Sequential(threads=1).fit(X, y), threading.Barrier(3), CFS.fit
    monkeypatch.setattr(CFS, "fit", lambda *given: (meeting.wait(60), fit(*given))[1])
    assert (Sequential(threads=3).fit(X, y).predict_proba(X) == alone.predict_proba(X)).all()


def test_a_new_class_that_cannot_be_named_is_pointed_out(tmp_path, caplog):
    X = np.random.default_rng(0).normal(size=(600, 3))
    frame = pd.DataFrame(X, columns=[*"abc"]).assign(label=np.where(X[:, 0] > 0, "old", "benign"))
    botsieve.train(frame, recipe="sequential-cfs", label="label", output=(model := tmp_path / "m"))
    frame.loc[::20, "label"] = "lookalike"
    botsieve.train(frame, extend=model, label="label", output=tmp_path / "more")
    assert "of the 30 rows of lookalike" in caplog.text


def test_a_saved_model_learns_a_new_attack_and_keeps_its_other_engines(write, run, tmp_path):
    X, y = attacks()
    frame = pd.DataFrame(X).add_prefix("f").assign(label=np.array(["benign", "syn", "ack", "x"])[y])
    first, second = (write(frame[np.isin(y, (0, n))].to_csv(), f"{n}.csv") for n in (1, 2))
    old, new = tmp_path / "old.model", tmp_path / "new.model"
    run("train", first, "--recipe", "sequential-cfs", "--label", "label", "-o", old)
    output = run("train", second, "--extend", old, "--label", "label", "-o", new).stdout
    assert "benign, syn, ack" in output
    before, after = (load_model(path, botsieve.Registry()).detectors[0] for path in (old, new))
    np.testing.assert_equal(after.component.get_state()[1:], before.component.get_state())
    assert botsieve.evaluate(frame[y < 3], models=new, label="label")["accuracy"] > 0.99
    with pytest.raises(ModelError, match="already knows every class"):
        botsieve.train(second, extend=new, label="label", output=old)
    with pytest.raises(ModelError, match="'xgboost' cannot learn a class later"):
        botsieve.train(second, extend="bundled", label="label", output=old)
