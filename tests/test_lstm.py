"""Sequences of a host's flows, and the autoencoder that reads them."""

import json
import random
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import botsieve
from botsieve import sequences
from botsieve.featurizer import Featurizer
from botsieve.inputs import Inputs
from botsieve.recipe import FeatureChoice
from botsieve.sequences import sequence_layout, sequence_names
from botsieve.settings import Settings
from botsieve_plugins.reducers.lstm import LSTMAutoencoder
from logs import as_tsv, beacon, records
from simulate import START, Flow, conn_log, desktop

CHOICES = [FeatureChoice("flow", sequence=3)]


def sent(path, pieces=(), saving=False):
    """Each row's three values of `sent_packets`, and what the featurizer shed."""
    with Inputs(Settings(threads=1)) as inputs:
        featurizer, rows = Featurizer(CHOICES, (), inputs.registry), []
        (flows,) = inputs.open_sensor([path], featurizer.wanted())[0]
    for first, stop in zip((0, *pieces), (*pieces, len(flows)), strict=True):
        rows.append(featurizer.transform(flows[first:stop]).matrix(CHOICES))
        if saving:
            state, featurizer = featurizer.get_state(), Featurizer(CHOICES, (), inputs.registry)
            featurizer.set_state(state)
    names = featurizer.names(CHOICES)
    columns = [names.index(name) for name in sequence_names(["sent_packets"], 3)]
    return np.nan_to_num(np.vstack(rows)[:, columns]).tolist(), featurizer.shed()


def numbered(write, ends):
    """Flow n sends n + 4 packets."""
    flows = [Flow(START + n, *pair, 80, sent=1400 * n) for n, pair in enumerate(ends)]
    return write(conn_log(flows))


def test_a_sequence_is_the_local_hosts_own_last_flows_across_batches_and_restarts(write):
    one, other, far = "10.0.0.1", "10.0.0.2", "192.0.2.1"
    ends = [
        (one, far),
        (other, far),
        (one, other),
        (far, one),
        (far, far),
        (one, far),
        (other, far),
    ]
    path = numbered(write, ends)
    expected = [[0, 0, 4], [0, 0, 5], [0, 4, 6], [4, 6, 7], [0, 0, 8], [6, 7, 9], [0, 5, 10]]
    assert sent(path)[0] == sent(path, (1, 3, 6))[0] == sent(path, (2, 4), True)[0] == expected


def test_many_hosts_push_out_idle_ones_and_are_counted(write, monkeypatch):
    monkeypatch.setattr(sequences, "MAX_HOSTS", 4)
    hosts = [host for n in range(2, 22) for host in ("10.0.0.1", "10.0.0.1", f"10.0.0.{n}")]
    rows, shed = sent(numbered(write, [(host, "192.0.2.1") for host in hosts]), (30,))
    assert shed["sequence hosts"] == 17
    assert rows[-2] == [59, 61, 62]
    assert all(row[:2] == [0, 0] for row in rows[2::3])


def test_the_layout_survives_a_step_that_drops_columns():
    names = [name for name in sequence_names(["a", "b"], 3) if name != "b[-2]"]
    assert sequence_layout(names).tolist() == [[0, 4], [1, 2], [3, 4]]
    assert sequence_layout(["a", "b"]).tolist() == [[0, 1]]


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_the_code_holds_a_signal_that_lies_only_in_the_order(activation):
    """The classes have the same values and the same last one, but rise or fall before it."""
    random = np.random.default_rng(0)
    X, y = random.normal(size=(1600, 4)).astype(np.float32), np.arange(1600) % 2
    X[:, :3] = np.sort(X[:, :3])
    X[y == 1, :3] = X[y == 1, 2::-1]
    reducer = LSTMAutoencoder(16, activation, epochs=25, learning_rate=0.02)
    codes = reducer.fit(X[:1200], None, sequence_names(["size"], 4)).transform(X)

    def accuracy(rows):
        return LogisticRegression(C=100).fit(rows[:1200], y[:1200]).score(rows[1200:], y[1200:])

    assert reducer.layout_.shape == (4, 1)
    assert reducer.loss_curve_[-1] < 0.25 * reducer.loss_curve_[0]
    assert accuracy(codes) > 0.93
    assert accuracy(np.sort(X)) < 0.6


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_scoring_without_torch_gives_torchs_own_code(activation):
    import torch

    from botsieve_plugins.reducers.lstm_network import Layer

    X = np.random.default_rng(0).normal(size=(1100, 6)).astype(np.float32)
    reducer = LSTMAutoencoder(5, activation, epochs=1).fit(X, None, sequence_names("ab", 3))
    layer, saved = Layer(2, 5, activation), {"weight": reducer.weights_, "bias": reducer.bias_}
    layer.gates.load_state_dict({name: torch.tensor(value) for name, value in saved.items()})
    expected = layer(torch.tensor(X).reshape(-1, 3, 2).unbind(1))[-1].detach().numpy()
    assert reducer.transform(X) == pytest.approx(expected, abs=1e-5)


def test_a_table_gets_sequences_of_one_and_says_so(write, caplog, tmp_path):
    frame = pd.DataFrame({"size": np.arange(200) * 3.0, "label": ["benign"] * 100 + ["bot"] * 100})
    about = botsieve.train(frame, recipe="lstm-ae-xgboost", label="label", output=tmp_path / "m")
    assert "each is a sequence of one" in caplog.text
    assert about["parts"][-2]["columns"] == [1, 32]


BOT = "10.0.0.7"
FAMILIES = {
    "hq": ("neris", {"peer": "203.0.113.9", "port": 8080, "period": 60}),
    "lab": ("rbot", {"peer": "203.0.113.10", "port": 6667, "period": 20, "state": "S0"}),
    "shop": ("virut", {"peer": "203.0.113.11", "port": 65520, "period": 45, "sent": 9000}),
}


def site(seed, family, options):
    flows = beacon(300, BOT, **options)
    flows += [flow for n in range(3) for flow in desktop(random.Random(seed + n), f"10.0.1.{n}")]
    rows, _ = records(conn_log(flows, seed))
    return as_tsv(
        [row | {"label": family if row["id.orig_h"] == BOT else "Benign"} for row in rows]
    )


def test_it_trains_on_three_sensors_and_names_the_family_live_at_each(write, run, tmp_path):
    logs = [write(site(1, *own), f"labelled/{name}.log") for name, own in FAMILIES.items()]
    model = tmp_path / "lstm.model"
    run("train", *logs, "--recipe", "lstm-ae-xgboost", "--label", "label", "-o", model)
    # Each family now turns up at another site, and is watched in two sittings.
    moved = dict(zip(["lab", "shop", "hq"], FAMILIES.values(), strict=True))
    texts = {name: site(50, *own).splitlines(keepends=True) for name, own in moved.items()}
    sensors = [f"--sensor={name}={tmp_path / name / 'conn.log'}" for name in moved]
    options = ["--model", str(model), "--emit", "all", *sensors]
    watch = ["watch", "--once", f"--state={tmp_path}/state", f"--sink=file:{tmp_path}/live"]
    for name, lines in texts.items():
        write("".join(lines[:400]), f"{name}/conn.log")
    run(*watch, *options)
    for name, lines in texts.items():
        with (tmp_path / name / "conn.log").open("a") as file:
            file.writelines(lines[400:])
    script = "import sys, botsieve.cli as c; sys.modules['torch'] = None; c.main()"
    subprocess.run([sys.executable, "-c", script, *watch, *options], check=True)
    run("score", *options, f"--sink=file:{tmp_path}/whole")
    live, whole = (
        [json.loads(line) for line in (tmp_path / name).read_text().splitlines()]
        for name in ("live", "whole")
    )
    alerts = [one for one in live if one["type"] == "incident" and one["severity"] != "low"]
    assert {(one["sensor"], one["host"], one["family"]) for one in alerts} == {
        (name, BOT, family) for name, (family, _) in moved.items()
    }
    verdicts = [{e["id"]: e for e in events if e["type"] == "verdict"} for events in (live, whole)]
    assert verdicts[0] == verdicts[1]
    assert len(verdicts[0]) > 2000
