import numpy as np
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st

from botsieve.errors import SettingsError
from botsieve_plugins.detectors.xgboost import XGBoost


def dataset(seed, classes, rows=1200):
    random = np.random.default_rng(seed)
    X = random.integers(0, 9, (rows, 5)).astype(np.float32)
    y = (X[:, 0] * X[:, 1] + X[:, 2] + random.integers(0, 3, rows)).astype(int) // 9 % classes
    X[random.random(X.shape) < 0.15] = np.nan
    return X, y


@settings(max_examples=20)
@given(st.integers(0, 999), st.integers(2, 4), st.integers(1, 9), st.sampled_from([1, 10_000]))
def test_scores_equal_xgboosts_own(seed, classes, depth, min_child_weight):
    detector = XGBoost(15, depth, min_child_weight=min_child_weight).fit(*dataset(seed, classes))
    X, _ = dataset(seed + 1, classes)
    theirs = detector.booster_.predict(xgboost.DMatrix(X))
    ours = detector.predict_proba(X)
    assert (ours[:, 1] if classes == 2 else ours) == pytest.approx(theirs, abs=1e-5)
    assert np.array_equal(
        np.vstack([detector.predict_proba(X[n : n + 1]) for n in range(9)]), ours[:9]
    )


def test_ignored_features_have_no_effect_and_rising_ones_only_raise():
    X, y = dataset(0, 2)
    detector = XGBoost(ignore=["a"], rising=["c"]).fit(X, y, feature_names=list("abcde"))
    scores = detector.predict_proba(X)[:, 1]
    assert np.array_equal(detector.predict_proba(X + np.array([3, 0, 0, 0, 0]))[:, 1], scores)
    assert (detector.predict_proba(X + np.array([0, 0, 3, 0, 0]))[:, 1] >= scores).all()


def test_an_unknown_feature_suggests_the_nearest():
    with pytest.raises(SettingsError, match="did you mean 'gap_jitter'"):
        XGBoost(ignore=["gap_jiter"]).fit(*dataset(0, 2), feature_names=[*"abcd", "gap_jitter"])
