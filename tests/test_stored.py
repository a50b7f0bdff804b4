"""What users stored with any release opens, whole, in this one."""

import json
import shutil

import pytest

import botsieve
from rig import Rig, append, lines, read_events
from stored import FOLDER, RECIPES

RELEASES = sorted(FOLDER.glob("*.tar.xz"))


def test_there_is_a_release_to_open():
    assert RELEASES


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def rig(request, tmp_path):
    rig = Rig(tmp_path)
    shutil.unpack_archive(request.param, tmp_path, filter="data")
    rig.settings, rig.sensors = {}, rig.sensors | {"lab": [tmp_path / "lab.log"]}
    return rig


@pytest.mark.parametrize("name", ["bundled", *RECIPES])
def test_a_model_gives_the_scores_that_it_gave(rig, name):
    model = rig.folder / "models" / f"{name}.model"
    verdicts = botsieve.score(model.with_name("conn.log.gz"), models=model, verdicts=True).verdicts
    expected = json.loads(model.with_suffix(".json").read_text())
    assert verdicts["score"].to_pylist() == pytest.approx(expected, abs=1e-3)


def test_a_watcher_delivers_its_queue_and_goes_on_with_its_history(rig):
    before = rig.events()
    append(rig.live, lines(200, 300))
    events = rig.once()
    assert rig.health("gap", "history_lost", "history_changed") == []
    assert {event["id"] for event in events} == {event["id"] for event in before}
    for host in "10.0.0.7", "10.0.0.8":
        own = [event for event in events if event.get("host") == host]
        assert [event["revision"] for event in own] == list(range(1, len(own) + 1))
        assert own[-1]["flagged_flows"] > 100
    assert [sensor["flows"] for sensor in rig.status()["sensors"]] == [300, 100]


def test_a_correlator_keeps_its_campaigns(rig, run, write):
    options = "--state", rig.folder / "central", "--once", "--format", "jsonl"
    found = run("correlate", write("", "nothing.jsonl"), *options).stdout.splitlines()
    campaigns = {event["id"] for event in read_events(rig.out) if event["type"] == "campaign"}
    assert {json.loads(line)["id"] for line in found} == campaigns != set()


def test_allow_rules_and_labels_still_hold(rig, run):
    assert "our agent" in run("allow", "check", "192.0.2.7", "--state", rig.state).stdout
    assert " true " in run("incidents", "--host", "10.0.0.7", "--state", rig.state).stdout
