"""`botsieve correlate`, and campaigns in the public captures."""

import gzip
import json
import random
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest

import botsieve
from botsieve.campaigns.central import Central
from botsieve.formats import render_lines
from botsieve.settings import load_settings
from botsieve.watching.signals import Signals
from logs import json_lines, text_of
from rig import append, read_events
from sightings import clue, final_campaigns, latest, seen

TRICKBOT = ["botnet-238-1-trickbot", "botnet-240-1-trickbot", "botnet-244-1-trickbot"]
OTHERS = ["botnet-128-1-miuref", "botnet-169-1-miuref", "botnet-140-1-bunitu", "botnet-4-pushdo"]
OTHERS += ["botnet-91-conficker", "njrat", "sality", "simda", "sme-remcos"]
CLEAN = [f"normal-{name}" for name in ("7", "20", "21", "40", "42a", "42b", "43")] + ["sme-ubuntu"]


def captures(data, names):
    return {name: next((data / "captures/train").glob(f"ctu-{name}.*")) for name in names}


def lines(*events):
    return json_lines(events).encode()


@pytest.fixture
def correlate(run, tmp_path):
    """Run once, and give the events that are new."""
    out = tmp_path / "out" / "events"
    out.parent.mkdir()

    def correlate(*arguments, **options):
        before, places = len(read_events(out)), [f"--state={tmp_path}/state", f"--sink=file:{out}"]
        correlate.result = run("correlate", "--once", *places, *arguments, **options)
        return read_events(out)[before:]

    return correlate


def test_trickbot_is_one_campaign_beside_other_families_and_clean_sites(data, write):
    sensors = captures(data, TRICKBOT + OTHERS + CLEAN)
    # Simda's host has the address of the first Trickbot's already.
    moved = text_of(sensors["normal-21"]).replace("192.168.1.191", "192.168.1.118")
    result = botsieve.score(sensors | {"moved": write(moved)}, local_nets="147.32.0.0/16")
    (campaign,) = result.campaigns
    assert (campaign["sensors"], campaign["hosts"]) == (TRICKBOT, 3)
    assert [one for one in result.incidents if "raises" in one] == []


def test_the_clean_captures_give_no_campaign(data):
    result = botsieve.score(captures(data, CLEAN), local_nets="147.32.0.0/16")
    assert (result.campaigns, result.alerts) == ([], [])


def test_one_capture_at_two_sensors_is_no_campaign(data):
    (path,) = captures(data, TRICKBOT[:1]).values()
    result = botsieve.score({"core": path, "edge": path})
    assert (len(result.alerts), result.campaigns) == (2, [])


def test_separate_watchers_give_the_campaigns_of_one_process(data, run, write, correlate, tmp_path):
    sensors = captures(data, [*TRICKBOT, "botnet-140-1-bunitu", "botnet-141-1-bunitu", "normal-7"])
    expected = final_campaigns(botsieve.score(sensors).campaigns)
    assert len(expected) == 2
    events = []
    for name, path in sensors.items():
        log, out = write(text_of(path), f"{name}/conn.log"), tmp_path / f"{name}.jsonl"
        places = f"--sensor={name}={log}", f"--state={tmp_path}/{name}.state", f"--sink=file:{out}"
        run("watch", "--once", *places)
        events += read_events(out)
    (shuffler := random.Random(7)).shuffle(events := events + shuffler.sample(events, 100))
    sent = []
    for start in range(0, len(events), 60):
        append(tmp_path / "all.jsonl", lines(*events[start : start + 60]))
        sent += correlate(tmp_path / "all.jsonl")
    assert final_campaigns(sent) == expected
    assert [one for one in sent if one["type"] == "health"] == []


def test_a_restart_reads_only_what_is_new(write, correlate):
    path = write(lines(seen("a"), seen("b")), "events.jsonl")
    (first,) = correlate(path)
    assert correlate(path) == []
    assert correlate.result.stderr.startswith("Read 0 incident events")
    half = lines(seen("c", at=5))
    append(path, half[:50])
    assert correlate(path) == []
    append(path, half[50:])
    (second,) = correlate(path)
    assert (second["id"], second["revision"], second["hosts"]) == (first["id"], 2, 3)
    assert correlate.result.stderr.startswith("Read 1 incident event; passed over 0 other")


@pytest.mark.parametrize("rotated", ["events.jsonl.1", "events.jsonl-20310314.gz"])
def test_what_was_rotated_away_unread_is_found(write, correlate, rotated):
    path = write(lines(seen("a")), "events.jsonl")
    assert correlate(path) == []
    old = path.read_bytes() + lines(seen("b"))
    write(gzip.compress(old) if rotated.endswith("gz") else old, rotated)
    path.write_bytes(lines(seen("c"), seen("d")))
    assert [one["sensors"] for one in correlate(path)] == [["a", "b", "c", "d"]]


def test_a_folder_may_mix_formats_and_hold_the_state_and_the_output(write, correlate, tmp_path):
    for format in ("json", "ecs", "ocsf"):
        write(render_lines([seen(format)], format).rstrip(), f"{format}/events")
    write(lines(seen("weak", clue(weight=0.3))), "weak")
    assert [one["type"] for one in correlate(tmp_path)] == ["incident", "campaign"]
    assert correlate(tmp_path) == []
    assert "skipped 0 bad lines" in correlate.result.stderr


def test_status_counts_the_open_campaigns(write, correlate, run, tmp_path):
    correlate(write(lines(seen("hq"), seen("lab")), "events"))
    assert "and 1 open campaign." in run("status", f"--state={tmp_path}/state").stdout


def test_it_prints_what_stands_and_reads_a_pipe(run, tmp_path):
    command = "correlate", "-", "--once", f"--state={tmp_path}"
    table = run(*command, "--format=table", stdin=lines(seen("hq"), seen("lab"))).stdout
    assert "hq,lab   203.0.113.9 is confirmed at hq and lab" in table
    assert json.loads(run(*command, "--format=jsonl", stdin=b"").stdout)["hosts"] == 2
    assert "needs --once" in run("correlate", "-", f"--state={tmp_path}", status=1).stderr


BAD = [
    b"{", b"[]", b"null", b"\xff\0", b"[" * 100_000, b"x" * (4 << 20), b'{"ecs":1}',
    b'{"type":"incident"}', *(
        json.dumps(seen("x") | change).encode()
        for change in (
            {"host": "nowhere"}, {"time": None}, {"opened": "soon"}, {"revision": 1 << 70},
            {"id": "\ud800"}, {"severity": "none"}, {"score": float("nan")}, {"peers": [1]},
        )
    ),
]  # fmt: skip


def test_bad_lines_are_reported_and_spare_their_neighbours(write, correlate):
    odd = clue(period_seconds="soon", bytes=float("inf"), peer_hosts=[], detector={})
    flows = [{"dst_ip": "?", "src_port": 1, "start": "never"}]
    others = lines(*(seen(name, odd, flows=flows, family=[]) for name in "bc"))
    others += b'{"type":"health","details":{"watcher":"w","sensors":[[]]}}\n'
    path = write(lines(seen("a")) + b"\n".join(BAD) + b"\n" + others, "events.jsonl")
    assert [one["sensors"] for one in correlate(path)] == [["a", "b", "c"]]
    assert f"{path}:2: skipped" in correlate.result.stderr
    assert correlate.result.stderr.count("Warning") == 5


def test_unusable_input_and_state_are_refused(write, correlate, run, tmp_path, office):
    correlate(tmp_path / "absent", status=1)
    assert "no such file" in correlate.result.stderr
    correlate(write("CEF:0|botsieve\n", "cef"), status=1)
    assert "holds none of botsieve's events" in correlate.result.stderr
    path = write(lines(seen("a")), "events.jsonl")
    correlate(path)
    for change, message in (
        ("UPDATE campaigns SET record = '{'", "is damaged"),
        ("UPDATE facts SET value = 99 WHERE name = 'campaigns_format'", "format version 99"),
    ):
        with closing(sqlite3.connect(tmp_path / "state/state.db")) as connection, connection:
            connection.execute(change)
        correlate(path, status=1)
        assert message in correlate.result.stderr
    run("watch", office, "--once", f"--state={tmp_path}/watcher", f"--sink=file:{tmp_path}/w")
    refused = run("correlate", path, "--once", f"--state={tmp_path}/watcher", status=1)
    assert "is a watcher's" in refused.stderr


def test_a_failed_commit_loses_nothing(write, correlate, tmp_path, monkeypatch):
    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    path = write(lines(seen("a"), seen("b")), "events.jsonl")
    settings = load_settings(sinks=[f"file:{tmp_path}/out/events"])
    with closing(Central([str(path)], settings, tmp_path / "state", Signals(), True)) as central:
        monkeypatch.setattr(central._outbox, "enqueue", full)
        with pytest.raises(botsieve.errors.BotsieveError, match="disk is full"):
            central.run()
    assert [(one["sensors"], one["revision"]) for one in correlate(path)] == [(["a", "b"], 1)]


def test_it_follows_a_file_through_a_kill(tmp_path):
    path, out = tmp_path / "events.jsonl", tmp_path / "out.jsonl"
    command = [sys.executable, "-m", "botsieve", "correlate", path, f"--sink=file:{out}"]
    for names, number in (("ab", signal.SIGKILL), ("cd", signal.SIGTERM)):
        with subprocess.Popen([*command, f"--state={tmp_path}/state"]) as process:
            try:
                for name in names:
                    append(path, lines(seen(name, at=ord(name))))
                    while name != "a" and f'"{name}"]' not in (
                        text_of(out) if out.exists() else ""
                    ):
                        assert process.poll() is None
                        time.sleep(0.05)
            finally:
                process.send_signal(number)
    assert process.returncode == 0
    (campaign,) = latest(read_events(out)).values()
    assert (campaign["sensors"], campaign["revision"]) == (["a", "b", "c", "d"], 3)
