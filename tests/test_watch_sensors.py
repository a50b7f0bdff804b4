"""Many sensors in one watcher: their turns, a column that names them, and their campaigns."""

import sqlite3
from itertools import count

import pytest

import botsieve
from botsieve.watching import histories, linking, watcher
from botsieve.watching.incidents import read_paths
from brokers import Broker
from logs import as_json, beacon, eve_log
from receivers import read_events
from rig import LINES, Rig, append, lines, put, tsv
from simulate import START, conn_log

SITES = "hq", "lab", "shop"


@pytest.fixture
def rig(tmp_path, monkeypatch):
    monkeypatch.setattr(watcher, "_ONCE_SECONDS", 0.3)
    rig = Rig(tmp_path)
    yield rig
    rig.kill()


def site_log(name):
    """One botnet, on the same private address at each."""
    number = SITES.index(name) + 1
    return conn_log(beacon(200, start=START + 17 * number), number)


def shared_log(names=SITES):
    own = [
        as_json(site_log(site), sensor=name).splitlines(True)
        for site, name in zip(SITES, names, strict=True)
    ]
    return [line.encode() for row in zip(*own, strict=True) for line in row]


def final(events):
    latest = {e["id"]: e for e in events if e["type"] == "campaign"}
    return [e | {"revision": 0, "absorbed": []} for e in latest.values() if e["status"] == "open"]


def of(sensor, events):
    return [event for event in events if event.get("sensor") == sensor]


def watch_sites(rig):
    rig.sensors = {name: [put(rig.folder / name / "conn.log", b"")] for name in SITES}
    whole = {name: put(rig.folder / f"{name}.log", site_log(name).encode()) for name in SITES}
    return {name: path.read_bytes() for name, path in whole.items()}, botsieve.score(whole)


def test_campaigns_survive_kills_and_end_as_scores_do(rig):
    logs, scored = watch_sites(rig)
    for half in 0, 1:
        for name, log in logs.items():
            append(rig.sensors[name][0], log[len(log) // 2 :] if half else log[: len(log) // 2])
            rig.catch_up()
            rig.kill()
    events = rig.once()
    assert [one["sensors"] for one in final(events)] == [list(SITES)]
    assert final(events) == final(scored.campaigns)
    keys = [(event["id"], event.get("revision")) for event in events]
    assert len(set(keys)) == len(keys)
    assert rig.once() == events


@pytest.mark.parametrize("killed", [False, True])
def test_revisions_that_were_put_off_are_made_at_the_end_or_after_a_kill(rig, monkeypatch, killed):
    monkeypatch.setattr(linking, "_QUICK_SECONDS", 0)
    monkeypatch.setattr(linking, "_REVISING_SHARE", 1e-12)
    logs, scored = watch_sites(rig)
    for name, log in logs.items():
        append(rig.sensors[name][0], log)
    rig.catch_up()
    if killed:
        rig.kill()
    assert final(rig.once()) == final(scored.campaigns)
    assert [len(e["sensors"]) for e in rig.events() if e["type"] == "campaign"] == [2, 3]


def test_a_campaign_waits_with_its_incidents_through_a_failed_commit(rig, monkeypatch):
    logs, scored = watch_sites(rig)
    outbox, calls = rig.start()._outbox, count()

    def enqueue(connection, events, real=outbox.enqueue):
        if b'"campaign"' in events.text and next(calls) < 2:
            raise sqlite3.OperationalError("database or disk is full")
        real(connection, events)

    monkeypatch.setattr(outbox, "enqueue", enqueue)
    for name, log in logs.items():
        append(rig.sensors[name][0], log)
    rig.catch_up()
    rig.catch_up()
    assert next(calls) > 2
    rig.kill()
    events = rig.once()
    assert final(events) == final(scored.campaigns) != []
    assert len({(event["id"], event.get("revision")) for event in events}) == len(events)


def test_a_column_splits_a_log_that_nobody_named(rig, run):
    log, rig.sensors = shared_log(), {"": [rig.live]}
    for start in range(0, len(log), 250):
        append(rig.live, b"".join(log[start : start + 250]))
        rig.catch_up()
        rig.kill()
    events, scored = rig.once(), rig.scored(b"".join(log), sensor="default")
    for name in SITES:
        assert of(name, events) == of(name, scored) != []
    assert final(events) == final(scored) != []
    assert read_paths(rig.state)["lab"] == [str(rig.live)]
    assert "name the sensor lab: 200 flows" in run("status", "--state", rig.state).stdout


def test_a_name_that_was_given_covers_the_column(rig):
    put(rig.live, b"".join(shared_log()))
    assert {event["sensor"] for event in rig.once()} == {"hq"}


def test_a_columns_sensors_keep_apart_from_named_ones_within_a_bound(rig, monkeypatch):
    monkeypatch.setattr(histories, "MAX_SENSORS", 2)
    monkeypatch.setattr("socket.gethostname", lambda: "here")
    rig.sensors = {"": [put(rig.live, b"".join(shared_log()))]}
    rig.sensors["lab"] = [put(rig.folder / "lab.log", tsv(0, 10))]
    verdicts = [event["sensor"] for event in rig.once() if event["type"] == "verdict"]
    counts = {name: verdicts.count(name) for name in set(verdicts)}
    assert counts == {"hq": 200, "here/lab": 200, "here": 200, "lab": 10}
    assert len(rig.health("too_many_sensors")) == 1


def test_a_columns_sensor_has_its_own_networks_and_allow_rules(rig, write):
    log = b"".join(shared_log()).replace(b"10.0.0.7", b"198.18.0.7").replace(b"true", b"false")
    allow = write('[[rule]]\nsensor = "lab"\npeer = "203.0.113.9"\n', "allow.toml")
    tables = "".join(f'[sensors.{name}]\nlocal_nets = ["198.18.0.0/24"]\n' for name in SITES[:2])
    rig.settings = {"path": write(tables, "botsieve.toml"), "allow": [str(allow)]}
    rig.sensors = {"": [put(rig.live, log)]}
    assert {event["sensor"] for event in rig.once()} == {"hq"}
    assert [rig.status()["sensors"][0][key] for key in ("hidden", "not_judged")] == [200, 200]


def test_a_flooding_a_stalled_and_a_broken_sensor_hold_up_no_other(rig, monkeypatch):
    monkeypatch.setattr(watcher, "_STEP_SECONDS", 0)
    rig.settings = {}
    put(rig.live, tsv(0, 300) + lines(0, 300) * 400)
    rig.sensors |= {
        "stalled": [put(rig.folder / "stalled" / "conn.log", tsv(0, 1)[:-9])],
        "broken": [put(rig.folder / "broken" / "conn.log", tsv(0, 9).replace(b"orig_pkts", b"x"))],
        "small": [put(rig.folder / "eve.json", eve_log(beacon(60)).encode())],
    }
    sensors = rig.start().sensors
    assert rig.watcher.turn()
    assert sensors["small"].intake.totals["flows"] == 60
    assert 0 < sensors["hq"].intake.totals["flows"] < 400 * len(LINES)
    failures = {sensor["name"]: sensor["failure"] for sensor in rig.status()["sensors"]}
    assert "no 'orig_pkts' column" in failures.pop("broken")
    assert not any(failures.values())


def test_watchers_reach_correlate_through_kafka(tmp_path, run):
    broker, logs = Broker(), {n: put(tmp_path / f"{n}.log", site_log(n).encode()) for n in SITES}
    topic, out = broker.url("events"), tmp_path / "out"

    def report(name, log, state):
        run(
            "watch",
            "--once",
            f"--sensor={name}={log}",
            "--state",
            tmp_path / state,
            "--sink",
            topic,
        )
        return run(
            "correlate", topic, "--once", "--state", tmp_path / "soc", "--sink", f"file:{out}"
        )

    for name, log in logs.items():
        assert "two watchers" not in report(name, log, name).stderr
    assert final(read_events(out)) == final(botsieve.score(logs).campaigns) != []
    other = put(tmp_path / "other.log", conn_log(beacon(200, "10.0.0.9")).encode())
    assert "two watchers call their sensor 'hq'" in report("hq", other, "twin").stderr
