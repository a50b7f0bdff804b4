"""The published recipes, from labelled flows, packets and tables to verdicts."""

import json
import random
import shutil

import pandas as pd
import pytest

import botsieve
from botsieve.errors import SettingsError, SourceError
from botsieve.modelfile import load_model
from logs import as_tsv, beacon, records
from packets import HOST, START, Connection, beacon_packets, pcap
from quick import quick_recipe
from simulate import conn_log, desktop

RECIPES = [
    "ae-trbsmote-gbdt",
    "smote-pca-grid",
    "lstm-ae-xgboost",
    "gan-catboost",
    "sequential-cfs",
]
DESK = "10.0.0.8"


def site(seed):
    return conn_log(beacon(120) + list(desktop(random.Random(seed), DESK)), seed)


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_trained_on_flows_gives_under_watch_what_score_gives(name, write, run, tmp_path):
    hosts, model = write(f"host,truth\n{HOST},infected", "hosts.csv"), tmp_path / "my.model"
    recipe = quick_recipe(name, tmp_path)
    run("train", write(site(1), "first.log"), "--hosts", hosts, "--recipe", recipe, "-o", model)
    lines = site(2).splitlines(keepends=True)
    log, options = write("".join(lines[:300]), "live/conn.log"), ("--model", model, "--emit=all")
    for rest in ([], lines[300:]):
        with log.open("a") as file:
            file.writelines(rest)
        state, sink = f"--state={tmp_path}/state", f"--sink=file:{tmp_path}/watched"
        run("watch", f"--sensor=hq={log}", "--once", state, sink, *options)
    run("score", f"--sensor=hq={log}", f"--sink=file:{tmp_path}/scored", *options)
    watched, scored = (
        [e for line in (tmp_path / file).open() if (e := json.loads(line))["type"] != "health"]
        for file in ("watched", "scored")
    )
    assert watched == scored
    assert {e["host"] for e in watched if e.get("severity") in ("medium", "high")} == {HOST}


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_trains_saves_loads_and_scores_on_cicids2017(name, data, tmp_path):
    folder, model = data / "papers/cicids2017-relabelled", tmp_path / "my.model"
    paths = [next(folder.glob(f"{start}*")) for start in ("BENIGN", "Botnet", "Heartbleed")]
    botsieve.train(paths, recipe=quick_recipe(name, tmp_path), label="Label", output=model)
    verdicts = botsieve.score(paths[1], models=model, verdicts=True).verdicts
    assert verdicts["family"].to_pylist().count("botnet") > 700


@pytest.fixture
def capture(write):
    """90 calls of a bot, and 90 larger ones of a clean host."""
    packets = beacon_packets(90)
    for n in range(90):
        call = Connection(START + 97 * n, DESK, 40_000 + n, "198.51.100.7", 443).open()
        packets += call.send(0, "PA", 400 + 9 * n).send(1, "PA", 1400).close().packets
    return write(pcap(sorted(packets, key=lambda packet: packet[0])), "packets/lab.pcap")


def companion(capture, **changes):
    """As a sensor would log it, with the first ten connections left out."""
    flows = botsieve.read_flows(capture).to_pylist()[10:]
    template = records(conn_log(beacon(1)))[0][0]
    names = {"id.orig_h": "src_ip", "id.orig_p": "src_port", "id.resp_h": "dst_ip"}
    rows = [
        template
        | {name: str(flow[column]) for name, column in (names | {"id.resp_p": "dst_port"}).items()}
        | {"ts": f"{flow['start'].timestamp():.6f}"}
        | {"label": "Rbot" if flow["src_ip"] == HOST else "Benign"}
        | changes
        for flow in flows
    ]
    return as_tsv(rows)


def test_packets_labelled_by_a_host_list_get_moores_features(capture, write, tmp_path):
    hosts, model = write(f"Host;Truth\n{HOST};infected", "hosts.csv"), tmp_path / "my.model"
    recipe = quick_recipe("ae-trbsmote-gbdt", tmp_path)
    about = botsieve.train(capture, recipe=recipe, hosts=hosts, output=model)
    assert about["captures"][0]["rows"] == {"benign": 90, "malicious": 90}
    assert [f.name for f in load_model(model, botsieve.Registry()).recipe.features] == ["moore"]
    assert [alert["host"] for alert in botsieve.score(capture, models=model).alerts] == [HOST]
    report = botsieve.evaluate(capture, recipe=recipe, hosts=hosts, by="row")
    assert (report["split"], report["rows"], report["accuracy"]) == ("time", 54, 1)


def test_packets_take_their_labels_from_the_log_beside_them(capture, write, tmp_path, caplog):
    def rows(data, **options):
        output = tmp_path / "my.model"
        about = botsieve.train(data, recipe="xgboost", label="label", output=output, **options)
        return [one["rows"] for one in about["captures"]]

    with pytest.raises(SettingsError, match=r"beside them as lab\.conn\.log\.labeled"):
        rows(capture)
    elsewhere = write(companion(capture), "elsewhere.log")
    assert rows(capture, companion=elsewhere) == (expected := [{"benign": 85, "rbot": 85}])
    assert "left out 10 rows" in caplog.text
    shutil.copy(elsewhere, capture.with_name("lab.conn.log.labeled"))
    assert rows(capture) == rows(capture.parent) == expected
    with pytest.raises(SourceError, match="is that the log of these packets"):
        rows(capture, companion=write(companion(capture, ts=str(START - 9000))))
    with pytest.raises(SourceError, match="no 'label'"):
        rows(capture, companion=write(site(1)))


def test_a_real_capture_gets_the_labels_of_zeeks_log_of_it(data, tmp_path):
    folder, model = data / "sensors/same-traffic", tmp_path / "my.model"
    recipe = quick_recipe("ae-trbsmote-gbdt", tmp_path)
    (capture,) = botsieve.train(folder, recipe=recipe, label="label", output=model)["captures"]
    assert capture["name"] == "test7.pcap"
    # That Zeek kept a SYN's retries in one record, so several flows can have one record's label.
    flows, log = (
        botsieve.read_flows(folder / name).to_pandas()
        for name in ("test7.pcap", "test7.conn.log.labeled")
    )
    ends = ["proto", "src_ip", "src_port", "dst_ip", "dst_port"]
    labelled = pd.merge_asof(flows.sort_values("start"), log.sort_values("start"), "start", by=ends)
    assert capture["rows"]["malicious"] == pytest.approx(sum(labelled.label == "Malicious"), abs=3)
    assert 40 <= capture["rows"]["benign"] <= sum(labelled.label != "Malicious")
