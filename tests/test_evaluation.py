import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import botsieve
import toys
from botsieve import Component, hookimpl
from botsieve.errors import ModelError, SettingsError
from botsieve.learning.evaluation.figures import row_figures
from logs import beacon
from simulate import START, conn_log

FITS = []


class Recorder:
    """Flags the rows whose first column had a malicious row in the fitting."""

    def __init__(self, columns: list[str] = []):  # noqa: B006
        self.columns = columns

    def fit(self, X, y):
        FITS.append(set(X[:, 0].tolist()))
        self.known_, self.classes_ = X[y > 0, 0], int(y.max()) + 1
        return self

    def predict_proba(self, X):
        return np.eye(self.classes_)[np.isin(X[:, 0], self.known_) * 1]


class Plugin:
    @hookimpl
    def botsieve_components(self):
        return [Component("detector", "recorder", f"{__name__}:Recorder", "A toy")]


REGISTRY = botsieve.Registry([toys, Plugin()])
BOT, DESK, ROUTER, C2 = "10.0.0.7", "10.0.0.8", "10.0.0.1", "203.0.113.9"
BY_PORT = 'features = ["flow"]\ndetectors = [{name="recorder", options={columns=["service_port"]}}]'
PORT_8080 = 'features = ["flow"]\ndetectors = ["port"]'


@pytest.fixture
def evaluate(write):
    def evaluate(data, recipe, **options):
        FITS.clear()
        recipe = write(recipe, "toy.toml")
        return botsieve.evaluate(data, recipe=recipe, registry=REGISTRY, **options)

    return evaluate


@pytest.fixture
def listed(write):
    """From `name: (role, family, truth, flows, hosts)`."""

    def listed(captures):
        lines, hosts = ["name,role,family,truth,path"], ["capture,host,truth,c2"]
        for name, (role, family, truth, flows, own) in captures.items():
            write(conn_log(sorted(flows, key=lambda flow: flow.start)), f"logs/{name}.log")
            lines.append(f"{name},{role},{family},{truth},logs/{name}.log")
            hosts += [f"{name},{host}" for host in own]
        write("\n".join(hosts), "hosts.csv")
        return write("\n".join(lines), "captures.csv")

    return listed


def test_found_and_false_follow_the_host_list(listed, evaluate):
    day = beacon(25, DESK, period=3600, port=443)
    path = listed(
        {
            "named": ("train", "a", "", beacon() + day, [f"{BOT},infected,{C2}", f"{DESK},clean"]),
            "other-peer": ("train", "a", "", beacon(), [f"{BOT},infected,192.0.2.1"]),
            "quiet": ("train", "b", "other hosts unknown", beacon(port=1) + beacon(host=ROUTER),
                      [f"{BOT},infected"]),
            "noisy": ("train", "", "", beacon(61, DESK, period=360) + beacon(host=ROUTER),
                      [f"{DESK},clean"]),
        }
    )  # fmt: skip
    report = evaluate(path, PORT_8080)
    totals = report["roles"]["train"]
    assert (totals["found"], totals["infected_hosts"]) == (1, 3)
    assert (totals["false_alarms"], totals["false_alarms_unlisted"]) == (2, 1)
    assert (totals["clean_hosts"], totals["clean_host_days"]) == (2, 1.25)
    assert (totals["false_alarms_per_host"], totals["false_alarms_per_host_day"]) == (1, 1.6)
    assert [one["infected"][0]["alerted"] for one in report["captures"][:3]] == [True, True, False]


def test_time_to_alert_counts_from_the_first_flow_to_the_peer(listed, evaluate, write):
    early = beacon(1, start=START - 5000, peer="192.0.2.1", port=443)
    path = listed({"one": ("train", "", "", early + beacon(), [f"{BOT},infected"])})
    delay = evaluate(path, PORT_8080)["roles"]["train"]["median_seconds_to_alert"]

    def alerts_after(count):
        log = write(conn_log(beacon(count)))
        return botsieve.score(log, models=log.with_name("toy.toml"), registry=REGISTRY).alerts

    assert alerts_after(delay // 120 + 1)
    assert not alerts_after(delay // 120)


@pytest.fixture
def families(listed):
    def bot(role, family, *ports):
        return role, family, "", [f for p in ports for f in beacon(port=p)], [f"{BOT},infected"]

    def clean(host, port):
        return "train", "", "", beacon(host=host, port=port), [f"{host},clean"]

    return listed(
        {
            "a1": bot("train", "a", 1, 10),
            "a2": bot("train", "A", 2, 10),
            "b": bot("train", "b", 3),
            "monday": clean(DESK, 4),
            "tuesday": clean(DESK, 5),
            "elsewhere": clean(ROUTER, 6),
            "kept": bot("check", "c", 3, 7),
        }
    )


def test_families_and_networks_are_left_out_whole_and_checks_never_fitted_on(families, evaluate):
    report, ports = evaluate(families, BY_PORT), {1, 2, 3, 4, 5, 6, 10}
    assert [ports - fitted for fitted in FITS] == [{1, 2, 10}, {3}, {4, 5}, {6}, set()]
    assert not any(7 in fitted for fitted in FITS)
    assert report["split"] == "family"
    assert [totals["found"] for totals in report["roles"].values()] == [0, 1]
    assert evaluate(families, BY_PORT, split="capture")["roles"]["train"]["found"] == 2


def test_a_model_is_measured_as_it_is_and_says_what_it_was_fitted_on(families, run, tmp_path):
    run("train", families, "--recipe", "xgboost", "-o", model := tmp_path / "my.model")
    output = run("evaluate", families, "--model", model).stdout
    assert "the model was fitted on 6 of these 6 captures" in output
    report = json.loads(run("evaluate", families, "--model", model, "--format", "json").stdout)
    assert report == botsieve.evaluate(families, models=model)
    assert [totals["found"] for totals in report["roles"].values()] == [3, 1]


def test_what_cannot_be_evaluated_is_explained(families, evaluate, run):
    logs = families.with_name("logs")
    with pytest.raises(SettingsError, match="role 'check'"):
        evaluate(logs / "kept.log", BY_PORT)
    with pytest.raises(ModelError, match="without 'a': training needs benign and malicious"):
        evaluate([logs / "a1.log", logs / "monday.log"], BY_PORT, split="family")
    run("evaluate", families, "--recipe", "xgboost", "--split", "random", status=2)
    run("evaluate", families, "--recipe", "xgboost", "--model", "bundled", status=2)
    (logs / "b.log").write_text("no log")
    assert "b.log" in run("evaluate", families, status=1).stderr


MEMORISER = 'features = ["columns"]\ndetectors = ["recorder"]'
TREES = 'features = ["flow"]\ndetectors = [{name = "xgboost", options = {n_estimators = 5}}]'


def rows(count=200, classes=("benign", "bot"), first=0):
    """Each row has a `key` of its own, and `size` tells its class."""
    kind = np.arange(count) % len(classes)
    key = 2 * (first + np.arange(count))
    return pd.DataFrame({"key": key, "size": kind * 10, "label": np.array(classes)[kind]})


@pytest.mark.parametrize("split", ["random", "time", "capture"])
def test_no_measured_row_nor_its_duplicate_is_fitted_on(evaluate, write, split):
    frames = [rows(), rows(first=100)]
    for day, frame in enumerate(frames):
        frame["timestamp"] = 1.7e9 + 86_400 * day + frame.index
        path = write(pd.concat([frame, frame]).to_csv(index=False), f"set/{day}.csv")
    report = evaluate(path.parent, MEMORISER, label="label", split=split)
    assert (report["split"], report["detection_rate"]) == (split, 0)
    assert report["classes"]["bot"]["rows"] >= 60


def test_a_time_split_measures_what_came_last(evaluate):
    frame = rows().assign(timestamp=lambda frame: 1.7e9 + frame.key).sample(frac=1, random_state=0)
    assert evaluate(frame, MEMORISER, label="label")["rows"] == 60
    assert FITS == [set(range(0, 280, 2))]  # noqa: SIM300
    with pytest.raises(SettingsError, match="needs each row's time"):
        evaluate(rows(), MEMORISER, label="label", split="time")


def test_the_default_split_is_the_strictest_that_leaves_every_class_in(evaluate, write):
    def split_of(data):
        return evaluate(data, TREES, label="label")["split"]

    one, two = (write(rows(first=n * 500).to_csv(), f"{n}.csv") for n in (1, 2))
    assert (split_of(one), split_of([one, two])) == ("random", "capture")
    three = write(rows(classes=("benign", "worm"), first=1500).to_csv(), "3.csv")
    assert split_of([one, two, three]) == "random"
    write("name,path,family,role\n1,1.csv,a\n2,2.csv,b\n3,3.csv,c,check", "captures.csv")
    report = evaluate([one, two, three], MEMORISER, label="label")
    assert (report["split"], report["rows"], report["check"]["rows"]) == ("family", 400, 200)
    assert max(map(max, FITS)) < 3000


def test_classes_as_families_are_measured_on_benign_or_not(evaluate):
    frame = rows(300, ("benign", "bot", "worm")).drop(columns="key").assign(x=lambda f: f.index % 7)
    frame.loc[frame["label"] == "worm", "size"] = 11
    report = evaluate(frame, TREES, label="label", split="family")
    assert list(report["classes"]) == ["benign", "malicious"]
    assert report["families"]["worm"] == {"rows": 100, "recall": 1}


def test_row_figures_are_printed_and_shuffled_labels_give_chance(write, run, evaluate, tmp_path):
    frame = rows(1500, ("benign", "bot", "worm"))
    options = write(frame.to_csv(), "a.csv"), "--label", "label"
    report = json.loads(run("evaluate", *options, "--recipe", "xgboost", "--format=json").stdout)
    assert [report[key] for key in ("accuracy", "macro_recall", "macro_f1")] == [1, 1, 1]
    assert report["confusion"]["matrix"] == [[150, 0, 0], [0, 150, 0], [0, 0, 150]]
    run("train", *options, "--recipe", "xgboost", "-o", model := tmp_path / "my.model")
    output = run("evaluate", *options, "--model", model).stdout
    assert "It was fitted on a.csv" in output
    assert " 3 worm                 0    0  500" in output
    assert "not of flows" in run("evaluate", *options, status=1).stderr
    frame["label"] = np.random.default_rng(0).permutation(frame["label"])
    assert abs(evaluate(frame, TREES, label="label")["accuracy"] - 1 / 3) < 0.08


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1))
def test_figures_are_those_of_scikit_learn(pairs):
    truth, named = np.array(pairs).T
    figures = row_figures(truth, named, ["benign", "c", "a", "b"])
    expected = metrics.precision_recall_fscore_support(
        truth, named, labels=np.unique(truth), average="macro", zero_division=0
    )
    found = [figures[f"macro_{name}"] for name in ("precision", "recall", "f1")]
    assert found == pytest.approx(expected[:3], abs=1e-6)
    assert figures["accuracy"] == pytest.approx(metrics.accuracy_score(truth, named), abs=1e-6)
