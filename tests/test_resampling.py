"""The samplers, and boosting that resamples for each tree."""

from itertools import islice

import numpy as np
import pytest
import xgboost
from imblearn.over_sampling import SMOTE, BorderlineSMOTE
from imblearn.under_sampling import TomekLinks
from sklearn.neighbors import NearestNeighbors

from botsieve import Registry
from botsieve.errors import SettingsError
from botsieve_plugins.detectors import gbdt
from botsieve_plugins.detectors.gbdt import GBDT
from botsieve_plugins.detectors.growing import Bins
from botsieve_plugins.samplers.classic import Smote, SmoteTomek, Undersample, with_rows
from botsieve_plugins.samplers.gan import GAN
from botsieve_plugins.samplers.trbsmote import TRBSmote
from resampling import library_rounds


def skewed(seed, sizes=(3000, 120, 60)):
    random = np.random.default_rng(seed)
    y = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return (random.normal(size=(len(y), 4)) + 2.5 * np.eye(4)[y]).astype(np.float32), y


def subsamples(y, share):
    random = np.random.default_rng(0)
    while True:
        yield random.random(len(y)) < share, random


class Watched:
    """Random numbers that leave a record of the rows among which new ones may start."""

    def __init__(self):
        self._random, self.borders = np.random.default_rng(0), []

    def choice(self, among, *arguments, **options):
        self.borders += [] if options else [among]
        return self._random.choice(among, *arguments, **options)

    def __getattr__(self, name):
        return getattr(self._random, name)


def library_border(X, y, code, m=10):
    sampler = BorderlineSMOTE(sampling_strategy={code: (y == code).sum() + 1}, m_neighbors=m)
    sampler.fit_resample(X, y)
    return np.searchsorted(np.flatnonzero(y == code), sampler.in_danger_indices.get(code, []))


def on_a_segment(points, starts, ends):
    """Whether each point lies between one of the starts and one of that start's ends."""
    offsets = points[:, None, None].astype(float) - starts[:, None]
    spans = ends.astype(float) - starts[:, None]
    along = ((offsets * spans).sum(-1) / (spans**2).sum(-1)).clip(0, 1)
    return np.linalg.norm(offsets - along[..., None] * spans, axis=-1).min(axis=(1, 2)) < 1e-5


def test_the_top_up_takes_real_rows_from_outside_the_subsample():
    X, y = skewed(0)
    chosen, random = next(subsamples(y, 0.5))
    present = TRBSmote(floor=0.06).for_rounds(X, y).topped_up(chosen, random)
    majority = np.bincount(y[chosen])[0]
    assert np.bincount(y[present]).tolist() == [majority, int(0.06 * majority), 60]
    assert present[chosen].all()


# At a tenth, many rows' lists of neighbours run out.
@pytest.mark.parametrize("share", [0.1, 0.5, 1])
@pytest.mark.parametrize("sizes", [(3000, 300, 60), (900, 1000, 800)])
def test_the_same_links_go_as_in_imbalanced_learn(share, sizes):
    X, y = skewed(0, sizes)
    rounds, dropped = TRBSmote().for_rounds(X, y), 0
    for chosen, _ in islice(subsamples(y, share), 4):
        tomek = TomekLinks(sampling_strategy="majority")
        kept = tomek.fit_resample(X[chosen], y[chosen])[0]
        assert np.array_equal(X[rounds.without_links(chosen)], kept)
        dropped += chosen.sum() - len(kept)
    assert dropped


@pytest.mark.parametrize(("share", "m"), [(1, 10), (0.5, 10), (0.5, 7), (0.2, 10)])
def test_each_doubling_is_borderline_smote_on_the_result_of_the_last(share, m):
    X, y = skewed(1, (2000, 100))
    chosen, _ = next(subsamples(y, share))
    kept, new = TRBSmote(0.5, 0, m_neighbors=m).for_rounds(X, y)(chosen, random := Watched())
    X, y, new = X[kept], y[kept], new[1]
    assert (y == 1).sum() + len(new) == (y == 0).sum() // 2
    assert len(random.borders) >= 2
    for border in random.borders:
        own, theirs = X[y == 1], library_border(X, y, 1, m)
        assert len(border) == len(theirs)
        friends = NearestNeighbors(n_neighbors=5).fit(own).kneighbors()[1]
        made, new = new[: len(own)], new[len(own) :]
        assert on_a_segment(made, own[theirs], own[friends[theirs]]).all()
        X, y = np.vstack([X, made]), np.append(y, [1] * len(made))
    # Once the border is gone, the next doubling stays among the new rows.
    assert len(new) and not len(library_border(X, y, 1, m))
    grown = X[kept.sum() :]
    friends = NearestNeighbors(n_neighbors=5).fit(grown).kneighbors()[1]
    assert on_a_segment(new[: y.sum()], grown, grown[friends]).all()


def test_a_class_with_no_border_gets_no_new_rows():
    X, y = skewed(0, (500, 20))
    X[y == 1] += 100
    assert np.array_equal(TRBSmote().fit_resample(X, y)[0], X)


def test_every_tree_gets_its_own_subsample_and_its_own_new_rows(monkeypatch):
    X, y = skewed(0, (3000, 100))
    rounds, drawn, fitted, grow = TRBSmote().for_rounds(X, y), [], [], gbdt.grow

    def resample(*arguments):
        drawn.append(rounds(*arguments))
        return drawn[-1]

    def recording(binner, bins, slopes, *rest):
        fitted.append(slopes)
        return grow(binner, bins, slopes, *rest)

    monkeypatch.setattr(gbdt, "grow", recording)
    watched = GBDT(4).boost(X, y, resample)
    monkeypatch.undo()
    assert np.array_equal(watched.predict_proba(X), GBDT(4).fit(X, y).predict_proba(X))
    seen = set(map(bytes, X))
    assert len({bytes(kept) for kept, _ in drawn}) == 4
    for trees, ((kept, new), slopes) in enumerate(zip(drawn, fitted, strict=True)):
        rows, labels = with_rows(X[kept], y[kept], new)
        assert 1350 < (labels == 0).sum() < 1650
        assert labels.sum() == (labels == 0).sum() // 5
        assert len(new[1]) > 150 and not seen & set(map(bytes, new[1]))
        seen |= set(map(bytes, new[1]))
        # Real or new, a row's gradient is that of the trees before.
        chances = GBDT(trees).fit(X, y).predict_proba(rows)[:, 1] if trees else 0.5
        assert slopes[0] == pytest.approx(chances - labels, abs=1e-5)


@pytest.mark.parametrize("sizes", [(600, 100), (600, 100, 50)])
def test_without_sampling_the_trees_are_xgboosts(sizes):
    X, y = skewed(0, sizes)
    X = X.round(1)  # Each value has its own bin, however bins are chosen.
    ours = GBDT(20, subsample=1, colsample_bytree=1, min_child_weight=1, sampler="").fit(X, y)
    theirs = xgboost.XGBClassifier(n_estimators=20, learning_rate=0.05, base_score=0.5).fit(X, y)
    assert ours.predict_proba(X) == pytest.approx(theirs.predict_proba(X), abs=1e-4)


def test_bins_agree_with_the_thresholds_that_score():
    X = np.random.default_rng(0).normal(size=(2000, 2)).astype(np.float32)
    X[:, 1], X[:3, 0] = X[:, 1] > 0, [np.nan, np.inf, -np.inf]
    binner = Bins(X)
    bins = binner.of(X)
    assert np.array_equal(bins[3:], (X[3:, :, None] >= binner.cuts).sum(axis=2))
    assert bins[:3, 0].tolist() == [0, 255, 0]
    assert np.bincount(bins[:, 0]).max() < 12 and set(bins[:, 1]) == {0, 1}


def test_resampling_finds_more_of_the_minority_and_as_many_as_the_librarys_loop():
    (X, y), (unseen, truth) = skewed(0, (3000, 60)), skewed(1, (1000, 1000))
    detectors = (
        GBDT(30, sampler="").fit(X, y),
        GBDT(30).fit(X, y),
        GBDT(30).boost(X, y, library_rounds(TRBSmote(), X, y)),
    )
    plain, ours, theirs = (
        one.predict_proba(unseen)[truth == 1].argmax(1).mean() for one in detectors
    )
    assert ours > plain + 0.05
    assert ours == pytest.approx(theirs, abs=0.03)


def test_any_sampler_can_serve_the_rounds():
    X, y = skewed(0, (600, 30))
    flagged = [
        GBDT(20, sampler="undersample", sampler_options={"ratio": ratio}).fit(X, y).predict_proba(X)
        for ratio in (1.0, 0.1)
    ]
    assert flagged[0].argmax(1).sum() > flagged[1].argmax(1).sum()
    with pytest.raises(SettingsError, match="did you mean 'smote'"):
        GBDT(sampler="smot").fit(X, y)


def test_smote_is_imbalanced_learns():
    X, y = skewed(0)
    for ours, theirs in zip(
        Smote().fit_resample(X, y),
        SMOTE(random_state=np.random.RandomState(0)).fit_resample(X, y),
        strict=True,
    ):
        assert np.array_equal(ours, theirs)
    assert len(SmoteTomek().fit_resample(X, y)[1]) < len(ours)


@pytest.mark.parametrize(
    ("sizes", "left"), [((500, 60, 40), [100, 60, 40]), ((50, 60, 40), [50, 60, 40])]
)
def test_benign_rows_are_cut_to_half_only_where_they_are_more(sizes, left):
    _, y = Undersample(classes="benign").fit_resample(*skewed(0, sizes))
    assert np.bincount(y).tolist() == left


@pytest.mark.parametrize("name", Registry().names("sampler"))
def test_classes_of_a_few_rows_survive(name):
    options = {"min_steps": 2, "epochs": 1} if name == "gan" else {}
    X, y = Registry().get("sampler", name).create(options).fit_resample(*skewed(0, (99, 3, 2, 1)))
    assert set(y) == {0, 1, 2, 3}
    assert np.isfinite(X).all()


def with_classes(*classes, benign=2000):
    X = np.vstack([np.zeros((benign, classes[0].shape[1])), *classes]).astype(np.float32)
    return X, np.repeat(np.arange(len(classes) + 1), [benign, *map(len, classes)])


def test_the_gan_keeps_both_peaks_of_each_class_and_invents_no_others():
    random = np.random.default_rng(0)
    side = np.where(np.arange(300) < 90, 5, -5)[:, None]
    rising, falling = (side * [1, slope] + random.normal(size=(300, 2)) for slope in (1, -1))
    X, y = with_classes(rising, falling)
    rows, labels = GAN(min_steps=200).fit_resample(X, y)
    assert np.array_equal(rows[: len(X)], X)
    assert np.bincount(labels).tolist() == [2000] * 3
    for code, slope in (1, 1), (2, -1):
        made, real = rows[len(X) :][labels[len(X) :] == code], X[y == code]
        near = [np.linalg.norm(made - [at, at * slope], axis=1) < 3.5 for at in (5, -5)]
        assert np.mean(near, axis=1) == pytest.approx([0.3, 0.7], abs=0.07)
        assert (made >= real.min(axis=0)).all() and (made <= real.max(axis=0)).all()
        assert len(set(map(bytes, made)) - set(map(bytes, real))) > 0.9 * len(made)


def test_the_gan_learns_what_its_noise_does_not_hold():
    random = np.random.default_rng(0)
    X, y = with_classes(random.normal(size=(400, 1)) + 0.2 * random.normal(size=(400, 2)))

    def correlation(steps):
        rows, _ = GAN(peaks=1, epochs=0, min_steps=steps).fit_resample(X, y)
        return np.corrcoef(rows[len(X) :].T)[0, 1]

    assert abs(correlation(0)) < 0.1
    assert correlation(500) > 0.8


def test_the_gan_leaves_flags_as_flags():
    random = np.random.default_rng(0)
    X, y = with_classes(random.integers(0, 2, (9, 3)), benign=200)
    assert set(GAN(epochs=1, min_steps=0).fit_resample(X, y)[0].flat) == {0, 1}
