"""The watcher's state, its reloads and failures, and the commands around it."""

import errno
import io
import json
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import urllib.request
from contextlib import closing, nullcontext
from pathlib import Path

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

import sensors
import toys
from botsieve import Registry
from botsieve.errors import BotsieveError, OutputError, SourceError
from botsieve.settings import Settings
from botsieve.watching import history, store, watcher
from botsieve.watching.database import StateError
from botsieve.watching.incidents import read_incidents, read_paths
from botsieve.watching.plan import Plan
from botsieve.watching.setup import Setup
from logs import beacon, eve_log, json_lines, text_of
from packets import beacon_packets, pcap
from receivers import wait_for
from rig import LINES, Rig, append, lines, put, read_events, tsv
from simulate import conn_log

PORT_RECIPE = 'name = "{name}"\nfeatures = ["flow"]\ndetectors = [{{ name = "{detector}" }}]\n'


@pytest.fixture
def rig(tmp_path, monkeypatch):
    monkeypatch.setattr(watcher, "_ONCE_SECONDS", 0.3)
    rig = Rig(tmp_path)
    rig.plugins = [toys]
    yield rig
    rig.kill()


def recipe(rig, detector):
    text = PORT_RECIPE.format(name=detector, detector=detector)
    return str(put(rig.folder / f"{detector}.toml", text.encode()))


def of_type(kind, events):
    return [event for event in events if event["type"] == kind]


def journal_rows(rig):
    with closing(sqlite3.connect(rig.state / "state.db")) as connection:
        return connection.execute("SELECT count(*) FROM journal").fetchone()[0]


def test_a_real_log_in_pieces_gives_scores_events(rig, office):
    log = office.read_bytes()
    for start in range(0, len(log), len(log) // 5):
        append(rig.live, log[start : start + len(log) // 5])
        rig.catch_up()
        rig.kill()
    assert journal_rows(rig)
    events = rig.once()
    assert events == rig.scored(log)
    assert not journal_rows(rig)
    last = {event["id"]: event for event in of_type("incident", events)}
    assert read_incidents(rig.state) == list(last.values()) != []
    assert read_paths(rig.state) == {"hq": [str(rig.live.parent)]}


def test_snapshots_replace_the_journal_and_each_other(rig, monkeypatch):
    monkeypatch.setattr(history, "_SMALL_BYTES", 0)
    monkeypatch.setattr(history, "_MAX_UNSAVED_BYTES", 8000)
    put(rig.live, tsv(0, 0))
    for start, stop in (0, 10), (10, 200), (200, 210):
        append(rig.live, lines(start, stop))
        rig.catch_up()
        assert journal_rows(rig) == (stop != 200)
        rig.kill()
    assert len(list(rig.state.glob("snapshots/*"))) == 1
    append(rig.live, lines(210, 300))
    assert rig.once() == rig.scored(tsv(0, 300))


def test_open_flows_stay_in_the_state_with_once(rig):
    halves = eve_log(beacon(60), ["netflow"]).encode().splitlines(keepends=True)
    live = put(rig.live.with_name("eve.json"), b"".join(halves[:61]))
    assert len(of_type("verdict", rig.once())) == 30
    append(live, b"".join(halves[61:]))
    events = rig.once()
    assert len(of_type("verdict", events)) == 59
    assert events == rig.scored(b"".join(halves))[: len(events)]


def test_sensors_keep_apart(rig):
    rig.sensors["lab"] = [put(rig.folder / "lab" / "conn.log", tsv(0, 200))]
    put(rig.live, tsv(0, 300))
    events = rig.once()
    for name, log in ("hq", tsv(0, 300)), ("lab", tsv(0, 200)):
        assert [e for e in events if e["sensor"] == name] == rig.scored(log, sensor=name)


def test_a_second_watcher_is_refused(rig):
    rig.start()
    with pytest.raises(StateError, match="another watcher"):
        store.Store(rig.state)


def test_a_newer_or_damaged_state_is_refused_and_left_as_it_is(rig, run):
    rig.once()
    with closing(sqlite3.connect(database := rig.state / "state.db")) as connection:
        connection.execute("PRAGMA user_version = 2")
    for content, words in (database.read_bytes(), "upgrade botsieve"), (b"x" * 9000, "database"):
        database.write_bytes(content)
        with pytest.raises(StateError, match=words):
            rig.start()
        assert words in run("status", "--state", rig.state, status=1).stderr
        assert database.read_bytes() == content


def test_a_damaged_snapshot_is_refused_and_its_remedy_works(rig):
    put(rig.live, tsv(0, 200))
    rig.once()
    [snapshot] = rig.state.glob("snapshots/*")
    snapshot.write_bytes(snapshot.read_bytes()[:-100])
    with pytest.raises(StateError, match="delete that file"):
        rig.start()
    snapshot.unlink()
    append(rig.live, lines(200, 300))
    assert len(of_type("verdict", rig.once())) == 300
    assert [event["kind"] for event in rig.health()] == ["history_lost"]


def test_a_killed_watchers_state_goes_on_in_another_place(rig):
    old = Rig(rig.folder / "old")
    put(old.live, tsv(0, 100))
    old.once()
    append(old.live, lines(100, 150))
    old.catch_up()
    old.kill()
    shutil.copytree(old.state, rig.state)
    before = read_incidents(rig.state)
    put(rig.live, tsv(0, 300))
    events = rig.once()
    assert len(of_type("verdict", events)) == 200  # 50 of them were still queued.
    assert of_type("verdict", events)[50:] == of_type("verdict", rig.scored(tsv(0, 300)))[150:]
    assert [e["id"] for e in read_incidents(rig.state)] == [e["id"] for e in before] != []


def test_a_full_disk_pauses_reading_and_loses_nothing(rig, monkeypatch):
    put(rig.live, tsv(0, 100))
    rig.catch_up()
    connection = rig.watcher._store.connection
    connection.execute("PRAGMA max_page_count = 1")  # As many as it has.
    append(rig.live, lines(100, 200))
    rig.catch_up()
    append(rig.live, lines(200, 300))
    rig.catch_up()
    assert rig.status()["sensors"][0]["flows"] == 100
    connection.execute("PRAGMA max_page_count = 1000000")

    def full(file, document, real=store._write):
        real(file, document)
        if not isinstance(file, io.BytesIO):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(history, "_SMALL_BYTES", 0)
        patch.setattr(store, "_write", full)
        rig.catch_up()
        assert len(list(rig.state.glob("snapshots/*"))) == 1
    assert rig.once() == rig.scored(tsv(0, 300))
    assert [event["kind"] for event in rig.health()][-2:] == ["disk", "resumed"]


def test_free_disk_is_left_to_others(rig):
    put(rig.live, tsv(0, 300))
    rig.settings["watch"] = {"free_disk_mb": 10**9}
    with pytest.raises(StateError, match="left to others"):
        rig.once()
    assert not rig.events() and rig.health("disk")
    del rig.settings["watch"]
    assert rig.once() == rig.scored(tsv(0, 300))


def test_a_dead_sink_holds_up_neither_reading_nor_another_sink(rig, monkeypatch):
    monkeypatch.setattr(watcher, "_DELIVER_SECONDS", 1)
    dead = rig.folder / "later" / "events"
    rig.settings["sinks"] = [f"file:{dead}", f"file:{rig.out}"]
    put(rig.live, tsv(0, 300))
    with pytest.raises(OutputError, match="the next run delivers them"):
        rig.once()
    assert rig.events() == rig.scored(tsv(0, 300))
    dead.parent.mkdir()
    rig.once()
    assert [event for event in read_events(dead) if event["type"] != "health"] == rig.events()


@pytest.mark.parametrize("how", ["reload", "kill", "stop"])
def test_history_survives_a_change_of_model(rig, how):
    put(rig.live, tsv(0, 150))
    rig.catch_up()
    rig.settings["models"] = ["bundled", recipe(rig, "port")]
    {"reload": rig.watcher.reload, "kill": rig.kill, "stop": rig.once}[how]()
    rig.catch_up()
    rig.settings["models"] = ["bundled"]
    {"reload": rig.watcher.reload, "kill": rig.kill, "stop": rig.once}[how]()
    append(rig.live, lines(150, 300))
    assert rig.once() == rig.scored(tsv(0, 300))


def test_the_journal_is_replayed_with_the_model_that_judged_it(rig):
    rig.settings["models"] = [old := recipe(rig, "port")]
    put(rig.live, tsv(0, 100))
    rig.catch_up()
    rig.kill()
    before = read_incidents(rig.state)
    Path(old).write_text(Path(old).read_text().replace('"port" }', '"port", options.port = 1 }'))
    rig.catch_up()
    rig.kill()
    recipe(rig, "port")
    append(rig.live, lines(100, 300))
    assert before and rig.once() == rig.scored(tsv(0, 300))


@pytest.mark.parametrize(
    "bad",
    [
        {"models": ["no-such.model"]},
        {"models": "crashing"},
        {"sinks": ["nonsense:x"]},
        {"local_nets": ["10.0.0.0/99"]},
        {"incidents": {"max_hosts": 1}},
    ],
)
def test_a_bad_reload_keeps_what_was_in_force(rig, bad):
    put(rig.live, tsv(0, 150))
    rig.catch_up()
    good = rig.settings
    rig.settings = good | bad
    if bad == {"models": "crashing"}:
        rig.settings["models"] = ["bundled", recipe(rig, "crashing")]
    rig.watcher.reload()
    append(rig.live, lines(150, 300))
    events, rig.settings = rig.once(), good
    assert events == rig.scored(tsv(0, 300))
    assert [event["kind"] for event in rig.health()] == ["reload_failed"]


@pytest.mark.parametrize(
    "change",
    [
        {"roles": {"proxies": ["203.0.113.9"], "gateways": ["10.0.0.8"]}},
        {"local_nets": ["203.0.113.9"]},
    ],
)
def test_a_reload_takes_up_the_settings_that_judge(rig, change):
    rig.start()
    rig.settings |= change
    rig.watcher.reload()
    put(rig.live, tsv(0, 150))
    rig.catch_up()
    rig.kill()
    append(rig.live, lines(150, 300))
    assert rig.once() == rig.scored(tsv(0, 300))
    assert rig.events() != rig.scored(
        tsv(0, 300), **{name: type(v)() for name, v in change.items()}
    )


def test_a_reload_adds_and_removes_sensors(rig):
    put(rig.live, tsv(0, 100))
    rig.catch_up()
    rig.sensors = {"lab": [put(rig.folder / "lab" / "conn.log", tsv(0, 50))]}
    rig.watcher.reload()
    append(rig.live, lines(100, 300))
    rig.once()
    assert [(one["name"], one["flows"]) for one in rig.status()["sensors"]] == [("lab", 50)]
    rig.sensors = {"hq": [rig.live.parent]}
    assert [event for event in rig.once() if event["sensor"] == "hq"] == rig.scored(tsv(0, 300))


def test_a_model_that_fails_stops_no_other(rig):
    put(rig.live, tsv(0, 300))
    rig.settings["models"] = [recipe(rig, "crashing"), "bundled"]
    with pytest.raises(BotsieveError, match="without model crashing"):
        rig.once()
    assert rig.events() == rig.scored(tsv(0, 300), models=["bundled"])


def test_a_plugin_that_fails_at_one_sensor_stops_no_other_and_loses_nothing(rig, monkeypatch):
    real = toys.Port.predict_proba

    def picky(self, X):
        return 1 / 0 if np.any(X[:, 0] == 666) else real(self, X)

    rig.settings["models"] = [recipe(rig, "port")]
    poison = lines(100, 101).replace(b"\t8080\t", b"\t666\t")
    rig.sensors["lab"] = [lab := put(rig.folder / "lab" / "conn.log", tsv(0, 100))]
    with monkeypatch.context() as patch:
        patch.setattr(toys.Port, "predict_proba", picky)
        rig.catch_up()
        append(lab, poison + lines(101, 300))
        put(rig.live, tsv(0, 300))
        rig.catch_up()
        assert [one["flows"] for one in rig.status()["sensors"]] == [300, 100]
        assert "ZeroDivisionError" in rig.status()["sensors"][1]["failure"]
    rig.watcher.reload()
    with pytest.raises(BotsieveError, match="detector 'port'"):
        rig.once()
    assert [e for e in rig.events() if e["sensor"] == "lab"] == rig.scored(
        lab.read_bytes(), sensor="lab"
    )
    assert [event["sensor"] for event in rig.health("plugin_failed")] == ["lab"]


def test_a_source_that_fails_on_one_file_stops_no_other(rig):
    put(rig.live.with_name("knocks.txt"), b"knock 1767600000 22\n")
    rig.catch_up()
    append(rig.live.with_name("knocks.txt"), b"knock twice 22\n")
    put(rig.live, tsv(0, 300))
    rig.settings["models"] = ["bundled"]
    with pytest.raises(BotsieveError, match="source 'knocks'"):
        rig.once()
    assert len(of_type("verdict", rig.events())) == 301


def test_a_log_that_lacks_a_column_stops_a_first_start_and_is_reported_later(rig):
    put(rig.live, lacking := tsv(50, 99).replace(b"id.resp_h", b"elsewhere"))
    with pytest.raises(SourceError, match=r"conn\.log"):
        rig.start()
    put(rig.live, tsv(0, 50))
    rig.once()
    rig.live.rename(f"{rig.live}.1")
    put(rig.live, lacking)
    with pytest.raises(SourceError, match=r"conn\.log"):
        rig.once()
    assert [event["kind"] for event in rig.health()] == ["unreadable"]


@pytest.mark.parametrize(
    ("name", "log", "words"),
    [
        ("conn.log", tsv(0, 5) + b"1767600000.0\tbroken\n" * 50, "50 could not be read"),
        ("conn.log", conn_log(beacon(60, "198.51.100.7")).encode(), "--local-net 198.51.100.7"),
        (
            "eve.json",
            json_lines([{"timestamp": "2026", "event_type": "dns"}] * 30).encode(),
            "no flow",
        ),
    ],
    ids=["rejected", "foreign", "no flows"],
)
def test_a_log_that_grows_without_being_judged_is_reported(rig, name, log, words):
    put(rig.live.with_name(name), log)
    with pytest.raises(SourceError, match="nothing was") if "local" in words else nullcontext():
        rig.once()
    [event] = rig.health()
    assert event["kind"] == "not_judged" and words in event["message"]


def test_silence_its_end_and_heartbeats_are_reported(rig):
    rig.settings["watch"] = {"silent_seconds": 0.3, "heartbeat_seconds": 1000}
    put(rig.live, tsv(0, 10))
    rig.catch_up()
    wait_for(lambda: rig.watcher.turn() or rig.status()["health"])
    append(rig.live, lines(10, 20))
    rig.once()
    assert [event["kind"] for event in rig.health()][:3] == ["heartbeat", "silent", "resumed"]


def test_an_allow_rule_closes_an_incident_and_holds_through_a_kill(rig):
    put(rig.live, tsv(0, 150))
    rig.catch_up()
    put(rig.state / "allow.toml", b'[[rule]]\npeer = "203.0.113.9"\n')
    rig.catch_up()
    append(rig.live, lines(150, 200))
    rig.catch_up()
    rig.kill()
    append(rig.live, lines(200, 300))
    rig.once()
    assert {e["host"]: e["status"] for e in read_incidents(rig.state)} == {
        "10.0.0.7": "closed",
        "10.0.0.8": "open",
    }
    hidden = sum(b"203.0.113.9\t" in line for line in LINES[150:])
    assert rig.status()["sensors"][0]["hidden"] == hidden


@pytest.mark.parametrize("stop", ["catch_up", "kill", "once"])
def test_rotating_captures_are_read_once_with_flows_carried_over(rig, stop):
    def pause():
        rig.catch_up()
        getattr(rig, stop)()

    packets, folder = list(beacon_packets()), rig.live.parent
    cuts = [0, 103, 104, 207, len(packets)]
    for number in range(4):
        own, path = packets[cuts[number] : cuts[number + 1]], folder / f"dump.pcap{number % 3}"
        put(path, pcap(own[: 1 + len(own) // 4])[:-3], age=9)  # It stood still for a while.
        pause()
        put(path, pcap(own), age=9)
        pause()
    put(folder / "dump.pcap0.gz", path.read_bytes(), age=9)
    path.unlink()
    events = rig.once()
    assert len(of_type("verdict", events)) == 59  # The last is still open.
    assert events == rig.scored(pcap(packets))[: len(events)]
    assert not rig.health()


def test_a_capture_is_resumed_in_its_middle(rig, monkeypatch):
    capture = pcap(beacon_packets())
    put(rig.live.with_name("a.pcap"), capture, age=9)
    monkeypatch.setattr(watcher, "_STEP_SECONDS", 0)
    sensor = rig.start().sensors["hq"]
    while not sensor.intake.totals["flows"]:
        sensor.step(0)
    rig.watcher._commit(sensor)
    assert all(feed.is_midway for feed in sensor.intake.feeds.values())
    rig.kill()
    events = rig.once()
    assert len(events) >= 59 and events == rig.scored(capture)[: len(events)]


def test_a_capture_that_is_being_written_waits(rig):
    put(rig.live.with_name("a.pcap"), pcap(beacon_packets()))
    put(rig.live.with_name("nfcapd.current.123"), tsv(0, 10), age=9)
    rig.catch_up()
    assert rig.status()["sensors"][0]["flows"] == 0


@pytest.mark.integration
def test_a_folder_of_real_nfcapd_files(rig):
    made = sensors.nfpcapd(put(rig.folder / "beacon.pcap", pcap(beacon_packets())))
    files = sorted(made.iterdir())
    for number, file in enumerate(files):
        current = put(rig.live.with_name("nfcapd.current.77"), file.read_bytes(), age=9)
        if number % 5 == 0:
            rig.catch_up()
            rig.kill()
        current.rename(current.with_name(file.name))
    events = rig.once()
    assert len(files) > 20 and len(of_type("verdict", events)) > 50
    assert events == rig.scored(*map(Path.read_bytes, files))[: len(events)]
    assert not rig.health()


def test_argus_text_is_followed(rig, data):
    log = text_of(min((data / "captures" / "train").glob("*.binetflow*")))[:400_000].encode()
    log = log[: log.rindex(b"\n") + 1]
    rig.settings["local_nets"] = ["147.32.0.0/16"]
    for start in range(0, len(log), 150_001):
        append(rig.live.with_name("argus.csv"), log[start : start + 150_001])
        rig.catch_up()
        rig.kill()
    events = rig.once()
    assert events and events == rig.scored(log)[: len(events)]


def botsieve(*arguments):
    command = [sys.executable, "-m", "botsieve", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_the_service_from_start_to_sigterm(rig, run):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    text = f'sinks = ["file:{rig.out}"]\n[watch]\nstate = "state"\nmetrics = "{port}"\n'
    config = put(rig.folder / "botsieve.toml", text.encode())
    put(rig.live, tsv(0, 150))
    with botsieve("watch", rig.live.parent, "--config", config) as service:
        try:
            wait_for(rig.events, 120)
            assert os.getpriority(os.PRIO_PROCESS, service.pid) >= 10
            put(config, b'emit = "all"\n' + config.read_bytes())
            service.send_signal(signal.SIGHUP)
            wait_for(lambda: rig.health("reloaded"), 60)
            rig.live.rename(f"{rig.live}.1")
            put(rig.live, tsv(150, 300) + b"1767600000.0\tbroken\n")
            wait_for(lambda: len(of_type("verdict", rig.events())) == 150, 60)
            with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as answer:
                families = text_string_to_metric_families(answer.read().decode())
            shown = run("status", "--config", config).stdout
        finally:
            service.terminate()
            _, errors = service.communicate(timeout=60)
    assert service.returncode == 0 and "Read 300 flows; skipped 1 bad record" in errors
    metrics = {sample.name: sample for family in families for sample in family.samples}
    assert metrics["botsieve_flows_total"][1:3] == ({"sensor": socket.gethostname()}, 300)
    assert metrics["botsieve_file_rejected_total"].value == 1
    assert metrics["botsieve_sink_shed_total"].value == 0
    assert shown.startswith("Running, with 2 open incidents")
    assert f"{rig.live}: 150 flows, 1 rejected, 0 bytes unread" in shown
    status = json.loads(run("status", "--state", rig.state, "--format", "json").stdout)
    assert not status["running"] and status["sinks"][0]["depth"] == 0


def test_with_no_sink_events_are_printed_under_the_first_host_name(rig, run, monkeypatch, capfd):
    monkeypatch.setattr(os, "nice", lambda _: 0)
    for host, part in ("first", tsv(0, 150)), ("renamed", lines(150, 300)):
        monkeypatch.setattr(socket, "gethostname", lambda: host)  # noqa: B023
        append(rig.live, part)
        run("watch", rig.live, "--once", "--state", rig.state)
    expected = rig.scored(tsv(0, 300), sensor="first", emit="incidents")
    assert list(map(json.loads, capfd.readouterr().out.splitlines())) == expected


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ([], 2, "give a log file or folder"),
        (["-"], 1, "score reads pipes"),
        (["no/such/conn.log"], 1, "no such file or folder"),
        ([".", "--metrics", "http"], 2, "ADDRESS:PORT"),
    ],
)
def test_wrong_usage(rig, run, monkeypatch, arguments, status, words):
    monkeypatch.setattr(os, "nice", lambda _: 0)
    assert words in run("watch", *arguments, "--once", "--state", rig.state, status=status).stderr


def test_a_start_while_zeek_replaces_its_folder(tmp_path, monkeypatch):
    (spool := tmp_path / "spool").mkdir()
    (link := tmp_path / "current").symlink_to(spool)
    real = os.stat

    def stat(path, **options):
        status = real(path, **options)
        if str(path) == str(link):
            spool.rmdir()
        return status

    monkeypatch.setattr(os, "stat", stat)
    setup = Setup.load(settings := Settings(), Registry())
    assert Plan(settings, {"hq": [str(link)]}).paths("", {}, setup) == {"hq": [str(link)]}


def test_status_of_no_watcher(run, tmp_path):
    assert "no watcher" in run("status", "--state", tmp_path, status=1).stderr


def run_soak(*arguments):
    tests = Path(__file__).parent
    path = os.pathsep.join([str(tests.parent / "examples"), os.environ.get("PYTHONPATH", "")])
    command = [sys.executable, tests / "soak.py", *arguments]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[-5000:]
    return done.stdout.decode()


def test_a_short_soak():
    assert "25 kills" in run_soak("25")


@pytest.mark.integration
def test_a_short_soak_into_opensearch():
    assert "in OpenSearch" in run_soak("25", "2", "opensearch")


def test_a_run_that_forgot_its_sink_leaves_the_queue_alone(run, write, tmp_path):
    watch = "watch", "--once", write(tsv(0, 200)), "--state", tmp_path / "state"
    sink = f"--sink=file:{tmp_path}/later/events"
    assert "waiting" in run(*watch, sink, status=1).stderr
    assert '"incident"' not in run(*watch).stdout
    (tmp_path / "later").mkdir()
    run(*watch, sink)
    assert of_type("incident", read_events(tmp_path / "later/events"))


def test_once_fails_when_its_folder_is_gone_and_says_that_archives_comes_too_late(run, write):
    folder = write(tsv(0, 20), "share/conn.log").parent
    watch = "watch", "--once", folder, "--state", folder.with_name("state")
    run(*watch)
    assert "--archives has no effect" in run(*watch, "--archives").stderr
    shutil.rmtree(folder)
    assert "share is gone" in run(*watch, status=1).stderr


def test_once_fails_when_no_flow_has_a_local_end(run, write, tmp_path):
    log = write(conn_log(beacon(30, "198.18.0.7")))
    result = run("watch", "--once", log, "--state", tmp_path / "state", status=1)
    assert "nothing was judged" in result.stderr
