"""PATHs that are URLs."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import botsieve
from buckets import bucket
from rig import HEADER, LINES, Rig, put, tsv


@pytest.fixture
def logs(tmp_path):
    folder = tmp_path / "bucket"
    put(folder / "hq/2026-01-05/conn.08:00:00-09:00:00.log.gz", tsv(0, 100))
    put(folder / "hq/2026-01-06/conn é.log", tsv(100, 300))
    put(folder / "hq/.conn.log.partial", b"half")
    put(folder / "hq/notes.txt", b"not a log")
    return folder


@pytest.fixture(params=["s3", "file"])
def url(request, logs, monkeypatch):
    with bucket(logs, monkeypatch) as in_bucket:
        yield in_bucket if request.param == "s3" else lambda key: f"file://{logs}/{key}"


@pytest.mark.parametrize(
    "key",
    ["", "hq", "hq/", "hq/2026-01-06/conn é.log", "hq/*-0[!6]", "**/conn*", "hq/2026-01-0?/*.log"],
)
def test_a_url_gives_what_the_same_local_path_does(logs, url, key):
    here, there = botsieve.score(f"{logs}/{key}"), botsieve.score(url(key))
    assert there.incidents == here.incidents != []
    assert str(there.summary) == str(here.summary)


def test_parquet_is_read_in_place(logs, url, run):
    run("flows", logs, "--output", logs / "flows.parquet")
    assert botsieve.read_flows(url("flows.parquet")) == botsieve.read_flows(logs / "hq")


@pytest.mark.parametrize(
    ("key", "words"),
    [("nope", "no such file"), ("hq/*.pcap", "no such file"), ("hq/*.txt", "no flow log")],
)
def test_a_message_repeats_no_login(url, run, key, words):
    said = run("score", url(key), status=1).stderr
    assert words in said
    assert "hunter2" not in said


def test_an_unknown_scheme_is_refused(run):
    assert "nosuch://x/y: " in run("score", "nosuch://x/y", status=1).stderr


def test_a_strangers_transport_feeds_score_and_watch(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "examples/plugin")
    rig = Rig(tmp_path)
    rig.plugins = [__import__("botsieve_example")]
    rig.sensors = {"hq": [url := f"table://{tmp_path}/log.db"]}
    with closing(sqlite3.connect(tmp_path / "log.db", isolation_level=None)) as database:
        database.execute("CREATE TABLE log (line)")
        for lines in HEADER + LINES[:100], LINES[100:]:
            database.executemany("INSERT INTO log VALUES (?)", [[x.decode()[:-1]] for x in lines])
            events = rig.once()
    assert events == rig.scored(tsv(0, 300))
    assert botsieve.score(url, registry=botsieve.Registry(rig.plugins)).summary.flows == 300
