"""The plugin kit and the examples. test_install.py also installs what the kit writes."""

import subprocess
import sys
from importlib import import_module

import pytest

import botsieve
from botsieve import testing
from pages import ROOT


@pytest.fixture
def labelled(office):
    flows = botsieve.read_flows(office).to_pandas()
    return flows.assign(label=flows["dst_ip"].str.startswith("203.0.113."))


@pytest.mark.parametrize("kind", ["features", "sampler", "reducer", "detector"])
def test_a_new_component_trains_and_scores_through_its_recipe(
    kind, run, tmp_path, monkeypatch, labelled, office
):
    run("plugins", "new", kind, name := f"new-{kind}", "--output", tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    own = {"registry": botsieve.Registry([import_module(f"botsieve_new_{kind}")])}
    botsieve.train(labelled, recipe=name, label="label", output=tmp_path / "model", **own)
    alerts = botsieve.score(office, models=tmp_path / "model", **own).alerts
    assert {alert["host"] for alert in alerts} >= {"10.0.0.17", "10.0.0.23"}


@pytest.mark.parametrize(
    ("name", "words"),
    [("My Net", "lowercase"), ("../up", "lowercase"), ("beacon", "is taken"), ("ok", "not empty")],
)
def test_the_kit_refuses_a_bad_name_and_overwrites_nothing(run, write, tmp_path, name, words):
    mine = write("mine", "README.md")
    assert words in run("plugins", "new", "detector", name, "-o", tmp_path, status=1).stderr
    assert (list(tmp_path.iterdir()), mine.read_text()) == ([mine], "mine")


def test_the_torch_example_keeps_the_contract_and_finds_the_bots(
    monkeypatch, labelled, office, tmp_path
):
    monkeypatch.syspath_prepend(folder := ROOT / "examples/detectors")
    registry, model = botsieve.Registry([import_module("network_detector")]), tmp_path / "model"
    testing.check_detector(registry.get("detector", "network"))
    recipe = folder / "network.toml"
    botsieve.train(labelled, recipe=recipe, label="label", output=model, registry=registry)
    monkeypatch.setitem(sys.modules, "torch", None)
    alerts = botsieve.score(office, models=model, registry=registry).alerts
    assert {alert["host"] for alert in alerts} == {"10.0.0.17", "10.0.0.23"}


def test_the_pandas_example(office):
    text = subprocess.check_output(
        [sys.executable, ROOT / "examples/explore.py", office], text=True
    )
    assert "10.0.0.17 calls 203.0.113.9" in text
    assert float(text.split()[-1]) > 0.9


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_each_shell_gets_a_completion_script(shell):
    command, variables = (
        [sys.executable, "-m", "botsieve"],
        {"_BOTSIEVE_COMPLETE": f"{shell}_source"},
    )
    assert b"_BOTSIEVE_COMPLETE" in subprocess.check_output(command, env=variables)


def test_commands_and_choices_are_completed():
    line = {"COMP_WORDS": "botsieve plugins new det", "COMP_CWORD": "3"}
    variables = line | {"_BOTSIEVE_COMPLETE": "bash_complete"}
    offered = subprocess.check_output([sys.executable, "-m", "botsieve"], env=variables)
    assert offered == b"plain,detector\n"
