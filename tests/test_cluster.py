"""Jobs on Dask workers, which are processes of ours on loopback."""

import json
import os
import random
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from unittest import mock
from urllib.parse import urlsplit

import pytest
from distributed import Client, LocalCluster

import botsieve
from botsieve.cluster import session, spread
from botsieve.errors import ClusterError
from botsieve.inputs import Inputs
from botsieve.settings import Settings
from brokers import Broker, refusing_address
from logs import as_json, beacon
from receivers import read_events, wait_for
from simulate import conn_log

GRID = 'features = ["columns"]\ndetectors = [{ name = "xgboost", grid = { max_depth = [1, 3] } }]'


def start(workers):
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    return LocalCluster(
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
        scheduler_kwargs=quiet, processes=True,
    )  # fmt: skip


@pytest.fixture(scope="module")
def client():
    # Dask sets its workers' variables in this process too.
    with mock.patch.dict(os.environ), start(2) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def scheduler(client):
    return client.scheduler.address


@pytest.fixture
def sites(write):
    """One botnet at three of them."""
    logs = {
        name: conn_log(beacon(300, f"10.0.0.{n}", start=1_767_600_000 + 17 * n), n)
        for n, name in enumerate(["hq", "lab", "shop"], 1)
    }
    logs["depot"] = conn_log(beacon(3, peer="198.51.100.1")) + "bad\tline\n"
    return {name: write(log, f"{name}/conn.log") for name, log in logs.items()}


def final(campaigns):
    """Only these tell of the order in which incidents came."""
    return [event | {"revision": 0, "absorbed": []} for event in campaigns]


def test_workers_give_what_one_process_does(sites, scheduler, tmp_path, monkeypatch, caplog, write):
    monkeypatch.chdir(tmp_path)
    write('[[rule]]\npeer = "198.51.100.1"\nnote = "ours"\n', "allow.toml")
    relative = {name: path.relative_to(tmp_path) for name, path in sites.items()}
    here, there = (
        botsieve.score(
            relative, scheduler=address, sinks=f"file:{name}.jsonl", emit="all",
            verdicts=f"{name}.csv", report=f"{name}.html", allow="allow.toml",
        )
        for name, address in (("here", None), ("there", scheduler))
    )  # fmt: skip
    assert [one["sensors"] for one in there.campaigns] == [["hq", "lab", "shop"]]
    assert final(there.campaigns) == final(here.campaigns)
    assert (there.incidents, there.summary) == (here.incidents, here.summary)
    assert there.hidden.total() == here.hidden.total() == 3
    assert (tmp_path / "there.csv").read_bytes() == (tmp_path / "here.csv").read_bytes()
    sent = [read_events(tmp_path / f"{name}.jsonl") for name in ("here", "there")]
    for name in sites:
        first, second = ([e for e in events if e.get("sensor") == name] for events in sent)
        assert first == second != []
    assert caplog.text.count("depot/conn.log:") == 2


def test_the_trickbot_captures_give_the_same_campaign(data, scheduler):
    names = "botnet-238-1", "botnet-240-1", "botnet-244-1", "botnet-140-1", "normal-20"
    logs = {name: [*data.glob(f"captures/train/ctu-{name}[-.]*")] for name in names}
    there = botsieve.score(logs, scheduler=scheduler)
    assert [one["sensors"] for one in there.campaigns] == [list(names[:3])]
    assert final(there.campaigns) == final(botsieve.score(logs).campaigns)


def when_read(pipe, job):
    def opened():
        assert not job.done(), job.result()
        with suppress(OSError):
            return os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)

    os.set_blocking(number := wait_for(opened, 200), True)
    return os.fdopen(number, "wb", 0)


def test_a_worker_that_is_killed_in_mid_log_and_mid_topic_loses_nothing(
    sites, client, scheduler, tmp_path
):
    broker, log = Broker(), sites["hq"].read_bytes()
    sites["lab"].write_text(as_json(sites["lab"].read_text()))
    broker.send("lab", sites["lab"].read_bytes().splitlines())
    os.mkfifo(pipe := tmp_path / "pipe")
    out, pids = tmp_path / "events", client.run(os.getpid)
    given = sites | {"hq": pipe, "lab": broker.url("lab")}
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(
            botsieve.score, given, scheduler=scheduler, sinks=f"file:{out}", emit="all"
        )
        with when_read(pipe, job) as first_attempt:
            first_attempt.write(log[: len(log) // 2])
            for pid in pids.values():
                os.kill(pid, signal.SIGKILL)
            wait_for(lambda: not pids.keys() & client.nthreads().keys())
        with when_read(pipe, job) as second_attempt:
            second_attempt.write(log)
        there = job.result(300)
    here = botsieve.score(sites)
    assert (there.incidents, final(there.campaigns)) == (here.incidents, final(here.campaigns))
    verdicts = [event["id"] for event in read_events(out) if event["type"] == "verdict"]
    assert len(set(verdicts)) == len(verdicts) == here.summary.flows


def test_one_missing_input_stops_no_other_and_a_pipe_is_refused(sites, scheduler, run):
    both = "--sensor", f"hq={sites['hq']}", "--sensor", "lab=/no/such/folder"
    result = run("score", *both, "--scheduler", scheduler, status=1)
    assert "10.0.0.1" in result.stdout
    assert "sensor 'lab': /no/such/folder: no such file" in result.stderr
    assert "standard input" in run("score", "-", "--scheduler", scheduler, status=1).stderr


def test_folds_and_candidates_give_what_they_do_here(scheduler, run, write, tmp_path):
    chance = random.Random(1)
    points = [(chance.random(), chance.random()) for _ in range(400)]
    rows = [f"{a},{b},{'bot' if (a > 0.5) != (b > 0.4) else 'benign'}\n" for a, b in points]
    data = write("".join(["a,b,label\n", *rows]), "rows.csv"), "--label", "label"
    options = "--recipe", write(GRID, "grid.toml"), "--split", "random", "--format", "json"

    def outcome(*more):
        report = json.loads(run("evaluate", *data, *options, *more).stdout)
        run("tune", *data, *options, *more, "--output", tmp_path / "tuned.toml")
        return report | {"times": None}, (tmp_path / "tuned.toml").read_text()

    assert outcome("--scheduler", scheduler) == outcome()


def where(shared, item, inputs):
    from distributed import get_worker

    return shared + item, get_worker().address


def test_a_local_cluster_is_on_loopback_behind_tls():
    before = dict(os.environ)
    with Inputs(Settings(scheduler="local", threads=1)) as inputs:
        sums, addresses = zip(*spread(where, 10, range(5), inputs), strict=True)
    assert sums == (10, 11, 12, 13, 14)
    assert {(url.scheme, url.hostname) for url in map(urlsplit, addresses)} == {
        ("tls", "127.0.0.1")
    }
    assert dict(os.environ) == before


def test_an_unreachable_scheduler_or_a_missing_extra_ends_the_job(sites, run, monkeypatch):
    monkeypatch.setattr(session, "CONNECT_SECONDS", 0.3)
    with refusing_address() as address:
        for given in address, "nosuch://127.0.0.1:1":
            said = run("score", sites["hq"], "--scheduler", given, status=1).stderr
            assert f"cannot reach a Dask scheduler at {given}" in said
    monkeypatch.delitem(sys.modules, session.__name__)
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "botsieve[cluster]" in run("score", sites["hq"], "--scheduler", "local", status=1).stderr


def test_a_scheduler_with_no_worker_or_that_goes_away_ends_the_job(sites, monkeypatch, caplog):
    monkeypatch.setattr(session, "_LOOK_SECONDS", 0.05)
    monkeypatch.setattr(session, "CONNECT_SECONDS", 2)
    with start(0) as cluster, ThreadPoolExecutor(1) as pool:
        job = pool.submit(botsieve.score, sites, scheduler=cluster.scheduler_address)
        wait_for(lambda: "has no worker; waiting" in caplog.text)
        with monkeypatch.context() as patch, pytest.raises(ClusterError, match="had no worker"):
            patch.setattr(session, "WORKER_SECONDS", 0)
            job.result(60)
        caplog.clear()
        job = pool.submit(botsieve.score, sites, scheduler=cluster.scheduler_address)
        wait_for(lambda: "has no worker; waiting" in caplog.text)
        cluster.close()
        with pytest.raises(ClusterError, match="lost the Dask scheduler"):
            job.result(60)
