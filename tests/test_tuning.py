"""Searches, calibration and comparisons: above all, which rows each of them sees."""

import json
import tomllib

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import botsieve
from botsieve import Component, hookimpl
from botsieve.errors import ModelError, SettingsError
from botsieve.learning.evaluation.figures import scored_figures

SEEN = {"sampler": [], "fit": [], "scored": []}


class Cut:
    """Flags the rows whose second column is above `at`. The first column names the row."""

    def __init__(self, at: float = 9.0, kind: str = "plain", random_state: int = 0):
        if (at, kind) == (0.2, "odd"):
            raise SettingsError("no such cut")
        self.at, self.kind, self.random_state = at, kind, random_state

    def fit(self, X, y):
        if self.kind == "broken":
            raise ArithmeticError("cannot")
        SEEN["fit"].append(set(X[:, 0].tolist()))
        return self

    def predict_proba(self, X):
        SEEN["scored"].append(set(X[:, 0].tolist()))
        return np.eye(2)[(X[:, 1] > self.at) * 1]


class Witness:
    def fit_resample(self, X, y):
        SEEN["sampler"].append(set(X[:, 0].tolist()))
        return X, y

    @hookimpl
    def botsieve_components(self):
        return [
            Component("detector", "cut", f"{__name__}:Cut", "A toy"),
            Component("sampler", "witness", f"{__name__}:Witness", "A toy"),
        ]


REGISTRY = botsieve.Registry([Witness()])
COLUMNS = 'features = ["columns"]\n'
GRID = 'detectors = [{name = "cut", grid = {at = [0.2, 0.5, 0.8], kind = ["plain", "odd"]}}]\n'


def rows(count=400):
    size = np.random.default_rng(0).uniform(size=count)
    label = np.where(size > 0.5, "bot", "benign")
    return pd.DataFrame({"key": 2 * np.arange(count), "size": size, "label": label})


@pytest.fixture
def call(write, tmp_path):
    def call(function, recipe, data=None, **options):
        for seen in SEEN.values():
            seen.clear()
        if function is not botsieve.evaluate:
            options["output"] = tmp_path / "output"
        data, recipe = rows() if data is None else data, write(COLUMNS + recipe, "toy.toml")
        return function(data, recipe=recipe, label="label", registry=REGISTRY, **options)

    return call


def test_tune_writes_the_winner_and_never_shows_the_search_a_measured_row(call, tmp_path):
    report = call(botsieve.tune, GRID + "search = {folds = 4}")
    assert tomllib.loads((tmp_path / "output").read_text()) == {
        "description": "Tuned from toy",
        "features": [{"name": "columns"}],
        "detectors": [{"name": "cut", "options": {"at": 0.5, "kind": "plain"}}],
    }
    search, (tuned, written) = report["search"], report["recipes"]
    assert (len(search["candidates"]), search["impossible"], search["folds"]) == (6, 1, 4)
    assert (tuned["accuracy"], written["detection_rate"]) == (1, 0)
    measured = SEEN["scored"][-1]
    assert len(measured) == tuned["rows"] == 120
    assert not measured & set().union(*SEEN["fit"], *SEEN["scored"][: 6 * 4])
    assert not any(a & b for a, b in zip(SEEN["fit"][:24], SEEN["scored"], strict=False))


def test_a_search_runs_in_training_only_where_the_recipe_asks(call):
    assert call(botsieve.evaluate, GRID)["detection_rate"] == 0
    assert len(SEEN["fit"]) == 1
    report = call(botsieve.evaluate, GRID + "search = {in_training = true}")
    assert report["accuracy"] == 1
    assert not SEEN["scored"][-1] & set().union(*SEEN["fit"], *SEEN["scored"][:-2])
    about = call(botsieve.train, GRID + "search = {in_training = true}")
    assert about["search"]["candidates"][0]["options"] == {"cut": {"at": 0.5, "kind": "plain"}}


def test_the_best_of_several_detectors_is_kept_and_steps_are_fitted_once_a_fold(call, caplog):
    recipe = """steps = [{sampler = "witness"}]
        detectors = ["cut", {name = "cut", options = {kind = "broken"}}, "tree"]
        search = {one_detector = true, in_training = true, rows = 200}"""
    search = call(botsieve.train, recipe)["search"]
    assert (search["candidates"][0]["options"], search["failed"]) == ({"tree": {}}, 1)
    assert (len(SEEN["sampler"]), round(search["rows"], -1)) == (3 + 1, 200)
    assert "1 candidate could not be fitted" in caplog.text


@pytest.mark.parametrize(
    ("detector", "error", "message"),
    [
        ('"cut"', SettingsError, "nothing to search"),
        ('{name = "cut", grid = {att = [1]}}', SettingsError, "did you mean 'at'"),
        ('{name = "cut", grid = {at = ["x"]}}', SettingsError, "valid number"),
        ('{name = "cut", grid = {at = 1}}', SettingsError, "valid list"),
        ('{name = "cut", grid = {at = []}}', SettingsError, "no value for 'at'"),
        ('{name = "cut", grid = {at = [0.2], kind = ["odd"]}}', SettingsError, "no such cut"),
        ('{name = "cut", options = {kind = "broken"}, grid = {at = [1]}}', ModelError, "cannot"),
    ],
)
def test_a_wrong_grid_is_explained_and_nothing_is_written(call, tmp_path, detector, error, message):
    with pytest.raises(error, match=message):
        call(botsieve.tune, f"detectors = [{detector}]")
    assert not (tmp_path / "output").exists()


def test_classes_smaller_than_the_folds_are_searched_too(call):
    frame = rows()
    frame.loc[:3, "label"] = ["one", "three", "three", "three"]
    recipe = """steps = [{sampler = "smote"}]
        detectors = [{name = "tree", grid = {max_depth = [1, 4]}}]
        search = {folds = 10, in_training = true}"""
    assert call(botsieve.train, recipe, frame)["search"]["failed"] == 0


def test_where_every_row_is_searched_tune_says_so(write, run, tmp_path):
    paths = [write(part.to_csv(), f"{n}.csv") for n, part in rows().groupby(lambda n: n % 2)]
    recipe = write(COLUMNS + 'detectors = [{name="tree", grid={max_depth=[1, 2]}}]', "r.toml")
    options = *paths, "--label", "label", "--report", tmp_path / "page.html"
    output = run("tune", *options, "--recipe", recipe, "-o", tuned := tmp_path / "t.toml").stdout
    assert "over 2 folds of 400 training rows" in output
    assert "those figures flatter" in output
    assert "Recipe t, by row" in run("evaluate", *options, "--recipe", tuned).stdout


def test_check_captures_are_measured_apart_and_their_copies_are_not_fitted_on(write, run, tmp_path):
    for n, part in rows().groupby(lambda n: n % 4):
        write(part.to_csv(), f"caps/{n}.csv")
    write((tmp_path / "caps/0.csv").read_text(), "caps/copy.csv")
    lines = [f"{n},{n}.csv,train" for n in range(4)]
    write("\n".join(["name,path,role", *lines, "copy,copy.csv,check"]), "caps/captures.csv")
    recipe = write(COLUMNS + 'detectors = [{name="tree", grid={max_depth=[1, 2]}}]', "r.toml")
    given = {"data": tmp_path / "caps", "recipe": recipe, "label": "label"}
    report = botsieve.evaluate(**given)
    assert (report["rows"], report["repeats_not_fitted"], report["check"]["rows"]) == (
        300,
        100,
        100,
    )
    tuned = botsieve.tune(**given, output=tmp_path / "t.toml", report=tmp_path / "page.html")
    assert tuned["search"]["rows"] == 300
    assert [(one["split"], one["rows"]) for one in tuned["recipes"]] == [("check", 100)] * 2


def test_scores_are_calibrated_on_real_rows_that_no_sampler_saw(call):
    call(botsieve.train, 'steps = [{sampler = "witness"}]\ndetectors = ["cut"]')
    sampled, calibrated = SEEN["sampler"][0], SEEN["scored"][0]
    assert not sampled & calibrated
    assert (len(sampled | calibrated), round(len(calibrated), -1)) == (400, 50)


def test_calibration_takes_back_the_odds_that_a_sampler_adds(call, tmp_path):
    random = np.random.default_rng(0)
    bot = random.uniform(size=20_000) < 0.1
    frame = pd.DataFrame({"size": random.normal(1.5 * bot), "label": bot})
    recipe = 'steps = [{sampler = "oversample"}]\ndetectors = ["logistic"]\n'

    def scores(training):
        call(botsieve.train, recipe + training, frame)
        verdicts = botsieve.score(frame, models=tmp_path / "output", verdicts=True).verdicts
        return verdicts["score"].to_numpy()

    true = 1 / (1 + 9 * np.exp(1.125 - 1.5 * frame["size"]))
    assert np.abs(scores("training = {calibrate = false}") - true).mean() > 0.2
    assert np.abs(scores("") - true).mean() < 0.02


def test_each_capture_is_cleaned_on_its_own(call, write):
    frame = rows(10).assign(label=["benign"] * 6 + ["bot"] * 4)
    odd = frame[:2].assign(size=[np.nan, 7], label=["bot", "worm"])
    paths = [
        write(pd.concat([frame, frame, *more]).to_csv(), f"{len(more)}.csv") for more in ([], [odd])
    ]

    def fitted(*drop):
        recipe = 'steps = [{sampler = "witness"}]\ndetectors = ["xgboost"]\n'
        about = call(botsieve.train, f"{recipe}training = {{drop = {list(drop)}}}", paths)
        return about["parts"][0]["rows"][0]

    assert [fitted(), fitted("duplicates"), fitted("incomplete", "unshared")] == [42, 22, 40]


def test_recipes_are_compared_on_the_same_rows_with_a_spread_over_seeds(write):
    SEEN["scored"].clear()
    recipes = [
        write(COLUMNS + 'detectors = [{name = "cut", options = {at = 0.6}}]', "a/r.toml"),
        write(
            'features = [{name = "columns", options = {ignore = ["noise"]}}]\ndetectors = ["cut"]',
            "b/r.toml",
        ),
    ]
    frame = rows().assign(noise=lambda frame: frame["size"] ** 2)
    report = botsieve.evaluate(frame, recipe=recipes, label="label", seeds=3, registry=REGISTRY)
    measured = [rows for rows in SEEN["scored"] if len(rows) > 1]
    assert measured[:3] == measured[3:]
    assert measured[0] != measured[1]
    assert [one["recipe"] for one in report["recipes"]] == ["r (1)", "r (2)"]
    first = report["recipes"][0]
    values = first["spread"]["accuracy"]["values"]
    assert first["accuracy"] == pytest.approx(np.mean(values), abs=1e-6)
    assert 0 < first["spread"]["accuracy"]["std"] == pytest.approx(np.std(values, ddof=1), abs=1e-6)


def test_areas_are_those_of_scikit_learn():
    random = np.random.default_rng(0)
    truth = random.integers(0, 3, 500)
    chances = random.dirichlet(np.ones(3), 500) / 2 + np.eye(3)[truth] * 0.2
    figures = scored_figures(truth, chances.argmax(axis=1), chances, ["benign", "b", "a"])
    expected = metrics.average_precision_score(truth > 0, -chances[:, 0])
    assert figures["pr_auc"] == pytest.approx(expected, abs=1e-6)
    expected = metrics.roc_auc_score(truth == 2, chances[:, 2])
    assert figures["classes"]["a"]["roc_auc"] == pytest.approx(expected, abs=1e-6)
    across, up = np.transpose(figures["curves"]["roc"])
    assert np.trapezoid(up, across) == pytest.approx(figures["roc_auc"], abs=0.005)


def test_the_page_plots_generated_rows_beside_real_ones_and_shows_names_as_text(
    write, run, tmp_path
):
    evil = "<script>alert(1)</script>"
    frame = rows().assign(label=lambda f: np.where(f["size"] > 0.8, evil, "benign"))
    data = write(frame.rename(columns={"size": "<b>"}).to_csv(), "data.csv")
    recipe = write(COLUMNS + 'steps = [{sampler = "smote"}]\ndetectors = ["tree"]', "smote.toml")
    options = "evaluate", data, "--label=label", f"--recipe={recipe}", "--recipe=xgboost"
    assert "F1 OF" in run(*options, "--report", tmp_path / "page.html").stdout
    page = (tmp_path / "page.html").read_text()
    assert "<script" not in page
    assert "<b>" not in page
    assert "&lt;script&gt;alert(1)&lt;/script&gt;: rows" in page
    assert page.count("<svg") == 3 + 2
    sampler = json.loads(run(*options, "--format=json").stdout)["recipes"][0]["parts"][0]
    made = sampler["generated"][evil]
    assert made["generated_rows"] == sampler["rows"][1] - sampler["rows"][0] > 100
    assert made["worst_distance"] < 0.3
    assert "cannot write" in run(*options, "--report", tmp_path / "no/page.html", status=1).stderr
