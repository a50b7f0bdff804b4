"""Writes everything that users store, as this release writes it, for later ones to open.

Usage: PYTHONPATH=examples python tests/stored.py

Run it for each release, and keep the archive that it adds to tests/stored/ for good.
test_stored.py opens each. All of its data is simulated.
"""

import json
import shutil
import tempfile
from pathlib import Path

import botsieve
from botsieve.cli import cli
from quick import quick_recipe
from rig import Rig, append, lines, put, tsv
from simulate import simulate

FOLDER = Path(__file__).with_name("stored")
RECIPES = "ae-trbsmote-gbdt smote-pca-grid lstm-ae-xgboost gan-catboost sequential-cfs".split()


def run(*arguments):
    cli.main(list(map(str, arguments)), standalone_mode=False)


def write_models(folder):
    """With a log, and the scores that each gives it."""
    log = put(folder / "conn.log.gz", "".join(simulate().splitlines(True)[:1200]).encode())
    flows = botsieve.read_flows(log).to_pandas()
    flows["label"] = flows["dst_ip"].str.startswith("203.0.113.")
    shutil.copy(botsieve.Registry().get("model", "bundled").path, folder)
    with tempfile.TemporaryDirectory() as scratch:
        for name in RECIPES:
            recipe, model = quick_recipe(name, Path(scratch)), folder / f"{name}.model"
            botsieve.train(flows, recipe=recipe, label="label", output=model)
    for model in folder.glob("*.model"):
        scores = botsieve.score(log, models=model, verdicts=True).verdicts["score"].to_pylist()
        model.with_suffix(".json").write_text(json.dumps([round(score, 5) for score in scores]))


def write_states(folder):
    """A killed watcher of two sensors has a snapshot, a journal, a campaign, an allow rule, a
    label and undelivered events. A correlator has read its events."""
    rig = Rig(folder)
    rig.settings, rig.sensors = {}, rig.sensors | {"lab": [folder / "lab.log"]}
    put(rig.live, tsv(0, 100))
    put(folder / "lab.log", tsv(0, 100).replace(b"\t10.0.0.", b"\t10.0.1."))
    rig.once()
    run("allow", "add", "--peer", "192.0.2.7", "--note", "our agent", "--state", rig.state)
    run("label", "10.0.0.7", "true", "--state", rig.state)
    run("correlate", rig.out, "--state", folder / "central", "--once", "--format", "table")
    append(rig.live, lines(100, 200))
    rig.catch_up()
    rig.kill()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_models(Path(scratch, "models"))
        write_states(Path(scratch))
        print(shutil.make_archive(str(FOLDER / botsieve.__version__), "xztar", scratch))
