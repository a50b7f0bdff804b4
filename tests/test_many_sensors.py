"""`score` with many sensors."""

import json
import os
import subprocess
import sys
import threading
import time
from itertools import count, islice

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

import botsieve
from botsieve import turns
from botsieve.errors import SourceError
from botsieve.reading import sensors as splitting
from logs import as_json, as_tsv, beacon, eve_log, records
from rig import read_events
from simulate import START, conn_log


def site(number, flows=60, **changes):
    return conn_log(beacon(flows, period=121, start=START + 7 * number, **changes), seed=number)


@pytest.fixture
def sites(write):
    """Two infected sites, in two formats, and one that has only begun to call the same peer."""
    found = {"hq": write(site(1), "hq.log"), "shop": write(eve_log(beacon(period=121)), "eve.json")}
    for flows in range(3, 60):
        found["lab"] = write(site(3, flows), "lab.log")
        if incidents := botsieve.score(found["lab"]).incidents:
            assert incidents[0]["severity"] == "low"
            return found
    pytest.fail("no weak sighting")


def options(sensors):
    return [f"--sensor={name}={path}" for name, path in sensors.items()]


def with_column(logs):
    rows = [row | {"sensor": name} for name, log in logs.items() for row in records(log)[0]]
    return as_tsv(sorted(rows, key=lambda row: float(row["ts"])))


def test_a_campaign_reaches_the_table_the_report_and_every_format(sites, run, tmp_path):
    formats = "json", "ecs", "ocsf", "cef"
    sinks = [f"--sink=file:{tmp_path}/{name}?format={name}" for name in formats]
    table = run("score", *options(sites), *sinks, f"--report={tmp_path}/page.html").stdout
    reason = "203.0.113.9 is confirmed at hq and shop, and seen weakly at lab"
    raised = "raised by shared evidence: its peer 203.0.113.9:8080/tcp is confirmed at"
    for text in (table, *((tmp_path / name).read_text() for name in (*formats, "page.html"))):
        assert reason in text
        assert raised in text
    assert "3 alerts and 0 weak sightings" in table
    assert table.endswith("1 campaign.\n")
    printed = run("score", *options(sites), "--format=jsonl").stdout.splitlines()
    assert json.loads(printed[-1]) == read_events(tmp_path / "json")[-1]


def test_shared_evidence_changes_no_sensors_results(sites):
    together = botsieve.score(sites, verdicts=True)
    alone = [botsieve.score({name: path}, verdicts=True) for name, path in sites.items()]
    assert together.verdicts == pa.concat_tables(one.verdicts for one in alone)
    own = [one for one in together.incidents if "raises" not in one]
    assert sorted(own, key=lambda one: one["sensor"]) == sorted(
        (one.incidents[0] for one in alone), key=lambda one: one["sensor"]
    )
    assert [one["sensor"] for one in together.alerts if "raises" in one] == ["lab"]


@pytest.mark.parametrize("name", ["verdicts.csv", "verdicts.parquet"])
def test_verdict_files_hold_the_sensors_in_the_order_given(write, tmp_path, name):
    sensors = {f"s{n}": write(site(n, 90 - n), f"{n}.log") for n in range(12)}
    botsieve.score(sensors, verdicts=tmp_path / name, threads=3)
    read = pyarrow.csv.read_csv if name.endswith("csv") else pyarrow.parquet.read_table
    expected = [f"s{n}" for n in range(12) for _ in range(90 - n)]
    assert read(tmp_path / name)["sensor"].to_pylist() == expected


def test_a_broken_sensor_stops_no_other(sites, run, write, tmp_path):
    broken = {"gone": tmp_path / "absent", "junk": write("hello\n", "junk.log")}
    result = run("score", *options(broken | sites), status=1)
    assert "1 campaign" in result.stdout
    assert "sensor 'gone'" in result.stderr
    assert "sensor 'junk'" in result.stderr


def test_each_sensor_has_its_own_local_networks(write):
    log = write(site(1, host="198.18.0.7"))
    config = write('[sensors.a]\nlocal_nets = ["198.18.0.0/24"]\n', "botsieve.toml")
    with pytest.raises(SourceError, match="sensor 'b': nothing was judged") as caught:
        botsieve.score({"a": log, "b": log}, config=config)
    assert [one["sensor"] for one in caught.value.result.alerts] == ["a"]


@pytest.mark.parametrize("ending", ["data", "signal"])
def test_a_stalled_pipe_holds_up_neither_the_others_nor_their_campaign(sites, tmp_path, ending):
    out, command = tmp_path / "out", [sys.executable, "-m", "botsieve", "score", "--threads=1"]
    command += ["--sensor=slow=-", *options(sites), f"--sink=file:{out}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            while not (out.exists() and b'"campaign"' in out.read_bytes()):
                assert process.poll() is None
                time.sleep(0.05)
            if ending == "signal":
                process.terminate()
                assert (process.wait(), process.stderr.read()) == (143, b"")
                return
            process.communicate(site(9).encode())
        finally:
            process.kill()
    assert process.returncode == 0
    assert read_events(out)[-1]["sensors"] == ["hq", "lab", "shop", "slow"]


def test_floods_take_turns_and_only_a_few_streams_are_open():
    def stream(name):
        yield from ((name, number) for number in count())

    taken = list(islice(turns.take_turns([stream(n) for n in range(20)], [], 1), 1000))
    assert {name for name, _ in taken} == set(range(turns.MAX_OPEN))
    for name in range(turns.MAX_OPEN):
        own = [number for one, number in taken if one == name]
        assert own == list(range(len(own)))
        assert len(own) >= 1000 // turns.MAX_OPEN - turns.TURN_STEPS


def test_a_stalled_file_gives_up_its_turn(monkeypatch):
    monkeypatch.setattr(turns, "STALL_SECONDS", 0.01)
    released = threading.Event()

    def stalled():
        released.wait()
        yield "late"

    items = turns.take_turns([stalled(), iter("ab")], [], 1)
    assert [next(items), next(items)] == ["a", "b"]
    released.set()
    assert list(items) == ["late"]


@pytest.mark.parametrize("kind", ["tsv", "json", "pipe"])
def test_a_log_is_split_by_its_sensor_column(write, tmp_path, kind):
    logs = {"hq": site(1), "lab": site(2), "-": site(3, peer="198.51.100.7", port=81)}
    text = with_column(logs)
    if kind == "json":
        parts = (as_json(log, sensor=None if n == "-" else n) for n, log in logs.items())
        text = "".join(sorted("".join(parts).splitlines(True), key=lambda x: json.loads(x)["ts"]))
    path = write(text, "all.log")
    if kind == "pipe":
        os.mkfifo(path := tmp_path / "pipe")
        threading.Thread(target=path.write_text, args=[text], daemon=True).start()
    apart = {"default" if n == "-" else n: write(log, f"{n}.log") for n, log in logs.items()}
    result, expected = botsieve.score(path), botsieve.score(apart)
    assert (result.incidents, result.campaigns) == (expected.incidents, expected.campaigns)
    assert [one["sensors"] for one in result.campaigns] == [["hq", "lab"]]


def test_a_given_name_overrides_the_column_and_an_export_keeps_it(write):
    path = write(with_column({"hq": site(1), "lab": site(2, host="10.0.0.8")}))
    assert {one["sensor"] for one in botsieve.score({"all": path}).incidents} == {"all"}
    both = botsieve.score({"default": path, "hq": write(site(4), "hq.log")})
    assert {one["sensor"] for one in both.incidents} == {"default/hq", "lab", "hq"}
    assert botsieve.score(botsieve.read_flows(path)).incidents == botsieve.score(path).incidents


def test_too_many_sensors_in_a_column_are_refused(write, monkeypatch):
    monkeypatch.setattr(splitting, "MAX_SENSORS", 2)
    with pytest.raises(SourceError, match="names over 2 sensors"):
        botsieve.score(write(with_column({name: site(1, 5) for name in "abc"})))


def test_one_sensor_loads_no_correlator(office):
    code = "import sys, botsieve; botsieve.score(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, office], text=True).split()
    assert not {"botsieve.campaigns.correlator", "botsieve.turns"} & set(loaded)
