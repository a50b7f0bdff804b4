"""`incidents`, `explain` and `label`."""

import gzip
import json
import os
from itertools import count

import pytest

import botsieve
import namelogs
from logs import as_tsv, beacon, eve_log, json_lines, records, small_log
from namelogs import Lookup
from simulate import BEACON_HOST, CONTROLLER, ORPHAN_HOST, START, conn_log

HOST, PEER = "10.0.0.7", "203.0.113.9"


def incident(name, host, peer=PEER, port=443, kind="beacon", scope="channel", **changes):
    return {
        "type": "incident", "id": name, "revision": 1, "status": "open", "sensor": "hq",
        "host": host, "severity": "medium", "score": 0.6, "first_seen": "2026-01-05T08:00:00Z",
        "last_seen": "2026-01-05T09:00:00Z", "reasons": ["a reason"],
        "peers": [{"ip": peer, "port": port, "proto": "tcp", "flows": 9}],
        "evidence": [{"kind": kind, "peer": peer, "port": port, "weight": 0.625, "scope": scope}],
        "flows": [{"flow_id": "Csample", "start": "2026", "dst_ip": peer, "dst_port": port}],
    } | changes  # fmt: skip


EVENTS = [
    incident("a1", HOST, revision=2, severity="high"),
    incident("a1", HOST, severity="low"),
    {"type": "verdict", "id": "v"},
    incident("b2", "10.0.0.8", status="closed", last_seen="2026-02-01T00:00:00Z"),
    incident("c3", "10.0.1.9", port=25, kind="spam", scope="host"),
    incident("d4", "10.0.1.10", port=25, kind="spam", scope="host", score=0.5),
    incident("e5", HOST, "2001:db8::9", severity="low", sensor="lab"),
]


@pytest.fixture
def events(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return "--events", write(json_lines(EVENTS), "events.jsonl")


def parsed(result):
    return list(map(json.loads, result.stdout.splitlines()))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", "a1 c3 d4 b2 e5"),
        ("--severity medium", "a1 c3 d4 b2"),
        ("--status closed", "b2"),
        ("--sensor lab", "e5"),
        ("--host 10.0.1.0/24 --host 10.0.0.8", "c3 d4 b2"),
        ("--peer 2001:db8::/32", "e5"),
        ("--port 25 --host 10.0.1.9", "c3"),
        ("--kind Spam", "c3 d4"),
        ("--since 2026-01-06", "b2"),
        ("--until 2026-01-05T07:59:59Z", ""),
    ],
)
def test_incidents_are_last_revisions_worst_first(run, events, options, expected):
    found = parsed(run("incidents", *events, *options.split(), "--format", "jsonl"))
    assert [one["id"] for one in found] == expected.split()


def test_hosts_group_by_peer_and_behaviour_but_not_by_a_sample_peer(run, events):
    (group,) = parsed(run("incidents", *events, "--group", "--format", "jsonl"))
    assert (group["peer"], group["kinds"], group["incidents"]) == (PEER, ["beacon"], ["a1", "b2"])
    assert "hq/10.0.0.7, hq/10.0.0.8" in run("incidents", *events).stdout


def test_allowed_incidents_are_set_apart(run, events, write):
    rules = "--allow", write(f'[[rule]]\npeer = "{PEER}"', "allow.toml")
    assert "3 of 5 incidents; allow rules cover 2" in run("incidents", *events, *rules).stdout
    found = parsed(run("incidents", *events, *rules, "--status", "allowed", "--format", "jsonl"))
    assert [one["id"] for one in found] == ["a1", "b2"]


@pytest.mark.parametrize("form", ["ecs", "ocsf"])
def test_a_file_sink_may_be_in_a_siems_format(run, write, tmp_path, form):
    log, sink = write(small_log(60)), tmp_path / "events"
    scored = run("score", log, "--format=jsonl", "--emit=all", f"--sink=file:{sink}?format={form}")
    result = run("incidents", "--events", sink, "--format", "jsonl")
    assert parsed(result) == [one for one in parsed(scored) if one["type"] == "incident"] != []
    assert not result.stderr


def test_a_later_run_in_the_same_file_replaces_an_earlier_one_but_a_repeat_does_not(run, write):
    first = [incident("a", "10.0.0.1", revision=n, score=0.9) for n in (1, 2, 3)]
    again = [one | {"score": 0.6} for one in first[:2]]
    for events, last in (first + first[:1], first[-1]), (first + again, again[-1]):
        path = write(json_lines(events), "events.jsonl")
        assert parsed(run("incidents", "--events", path, "--format", "jsonl")) == [last]


def test_a_run_in_a_rotated_copy_is_the_earlier_one(run, write, tmp_path):
    old = [incident("a", "10.0.0.1", revision=n, score=0.9) for n in (1, 2)]
    write(json_lines([new := old[0] | {"score": 0.6}]), "out/events")
    os.utime(write(json_lines(old), "out/events.1"), (1e9, 1e9))
    assert parsed(run("incidents", "--events", tmp_path / "out", "--format", "jsonl")) == [new]


def test_events_may_be_piped_packed_or_damaged(run, write):
    text = "\ufeff" + json_lines(EVENTS).replace("\n", "\r\n\r\n") + '{"type": "incid'
    result = run("incidents", "--events", "-", stdin=gzip.compress(text.encode()))
    assert "5 incidents." in result.stdout
    assert "skipped 1 line (line 15" in result.stderr
    assert "not botsieve's" in run("incidents", "--events", write(small_log()), status=1).stderr


@pytest.mark.parametrize(
    "bad", [None, -1, 10**400, 1e400, "\x1b[2J\ud800", [], [1], {}, {"x": 1}, True], ids=count()
)
def test_no_field_of_an_event_crashes_a_command_or_reaches_the_terminal(run, write, bad):
    keys = *EVENTS[0], "withdrawn", "ecs", "class_uid"
    inner = "ip peer port proto kind weight flows dst_ip names logged_flows latest_flows".split()
    changes = [{key: bad} for key in keys] + [
        {key: [EVENTS[0][key][0] | {name: bad}]}
        for key in ("peers", "evidence", "flows")
        for name in inner
    ]
    for change in changes:
        events = "--events", write(json_lines([EVENTS[0], incident("z9", HOST) | change]), "events")
        for command in (["incidents"], ["explain", HOST], ["explain", HOST, "--format=jsonl"]):
            assert "\x1b" not in run(*command, *events).output


def test_explain_picks_a_sensor_by_name(run, write):
    both = [incident(name, "10.0.0.1", sensor=name) for name in ("hq", "lab")]
    command = "explain", "10.0.0.1", "--events", write(json_lines(both)), "--format", "jsonl"
    assert [one["sensor"] for one in parsed(run(*command, "--sensor", "lab"))] == ["lab"]
    assert "no incident at dmz has" in run(*command, "--sensor", "dmz", status=1).stderr


def test_explain_without_logs_shows_weights_and_sample_flows(run, events):
    output = run("explain", "A", *events).stdout
    assert all(text in output for text in ("a reason", "0.625", "Csample", "Give the log files"))
    assert "10.0.0.99" in run("explain", "10.0.0.99", *events, status=1).stderr


@pytest.mark.parametrize("dialect", ["zeek", "eve 7", "eve 8"])
def test_explain_shows_flows_and_names_by_where_they_come_from(run, write, dialect):
    flows = beacon() + beacon(3, port=22) + beacon(3, host="10.0.0.8")
    lookups = [Lookup("c2.example.com"), Lookup("theirs.example", client="10.0.0.8")]
    if dialect == "zeek":
        log = write(conn_log(flows))
        write(namelogs.zeek_dns(lookups), "dns.log")
        write(namelogs.zeek_ssl("bank\x1b.example"), "ssl.log")
        write(namelogs.zeek_http("bank\x1b.example"), "http.log")
    else:
        dns = namelogs.eve7_dns if dialect == "eve 7" else namelogs.eve8_dns
        text = eve_log(flows) + dns(lookups) + namelogs.eve_claims("bank\x1b.example")
        log = write(text, "eve.json")
    (found,) = parsed(run("explain", HOST, log, "--flows", 2, "--format", "jsonl"))
    peer, claimed = found["peers"][0], ["bank\x1b.example"]
    assert peer["names"] == {"dns": ["c2.example.com"], "tls": claimed, "http": claimed}
    assert peer["logged_flows"] == 60
    assert [flow["start"][11:19] for flow in peer["latest_flows"]] == ["09:56:00", "09:58:00"]
    assert "claimed in TLS SNI: bank\\x1b.example" in run("explain", HOST, log).stdout


def test_explain_sends_nothing_and_reads_a_pipe_once(run, write, tmp_path):
    config = write('sinks = ["file:out.jsonl"]', "botsieve.toml")
    assert PEER in run("explain", HOST, "-", "--config", config, stdin=small_log(60)).stdout
    assert not (tmp_path / "out.jsonl").exists()


def test_a_log_with_a_sensor_column_keeps_its_sites_apart_and_its_names(run, write, tmp_path):
    sites = {"hq": records(small_log(60))[0], "lab": records(small_log(45))[0]}
    rows = [row | {"sensor": name} for name, own in sites.items() for row in own]
    log = write(as_tsv(sorted(rows, key=lambda row: row["ts"])))
    write(namelogs.zeek_dns([Lookup("c2.example.com")]), "dns.log")
    found = parsed(run("explain", HOST, log, "--format", "jsonl"))
    counts = {one["sensor"]: one["peers"][0]["logged_flows"] for one in found}
    assert counts == {"hq": 60, "lab": 45}
    (whole,) = parsed(run("explain", HOST, "--sensor", f"all={log}", "--format", "jsonl"))
    assert whole["peers"][0]["logged_flows"] == 105
    run("score", log, "--report", page := tmp_path / "report.html")
    assert "c2.example.com" in page.read_text()
    rules = write('[[rule]]\ndomain = "c2.example.com"\nsensor = "hq"', "allow.toml")
    found = parsed(run("score", log, "--allow", rules, "--format", "jsonl"))
    assert [one["sensor"] for one in found] == ["lab"]


def test_explain_finds_names_in_real_logs(run, data, write):
    events = write(json_lines([incident("a1", "172.16.9.5", "47.52.62.55")]), "events.jsonl")
    logs = data / "sensors/zeek-dirs/trickbot"
    (found,) = parsed(run("explain", "a1", logs, "--events", events, "--format", "jsonl"))
    assert found["peers"][0]["names"] == {"dns": ["api.ip.sb"], "tls": ["api.ip.sb"]}
    assert found["peers"][0]["logged_flows"] == 96


def test_a_label_is_recorded_replaced_shown_and_taken_away(run, events, tmp_path):
    def labels():
        rows = [line.split() for line in run("incidents", *events).stdout.splitlines()[1:6]]
        return {row[2]: row[4] for row in rows if row[4] in ("true", "false")}

    assert "a1 at hq, e5 at lab" in run("label", HOST, "true", *events, status=1).stderr
    run("label", "e5", "true", *events, "--note", 'a "note"')
    run("label", "10.0.0.8", "TRUE", *events)
    run("label", "b2", "false", *events)
    assert labels() == {"e5": "true", "b2": "false"}
    assert (tmp_path / "labels.toml").read_text().startswith("version = 1\n")
    run("label", "e5", "none", *events)
    assert labels() == {"b2": "false"}


@pytest.mark.parametrize(("port", "taught"), [(23, 60), (443, 1)])
def test_a_label_on_a_scan_covers_its_port_unless_people_use_that(run, write, port, taught):
    calls = [beacon(1, HOST, f"203.0.113.{n}", start=START + n)[0] for n in range(60)]
    log = write(conn_log([call._replace(port=port) for call in calls]))
    scan = incident("s1", HOST, port=port, kind="scan", scope="host")
    labels = log.with_name("labels.toml")
    run("label", "s1", "true", "--events", write(json_lines([scan]), "events"), "--file", labels)
    clean = write(small_log(40, period=900), "clean/conn.log")
    model = log.with_name("site.model")
    training = botsieve.train(log, recipe="xgboost", output=model, labels=labels, clean=clean)
    assert training["captures"][0]["rows"]["malicious"] == taught


def test_train_learns_from_labels_and_clean_logs(run, office, write, tmp_path):
    events = "--events", write(run("score", office, "--format", "jsonl").stdout, "events.jsonl")
    labels, model = tmp_path / "labels.toml", tmp_path / "site.model"
    run("label", BEACON_HOST, "true", *events, "--file", labels)
    run("label", ORPHAN_HOST, "false", *events, "--file", labels)
    clean = write(small_log(40, period=900), "clean/conn.log")
    training = botsieve.train(office, recipe="xgboost", output=model, labels=labels, clean=clean)
    labelled, cleaned = (capture["rows"] for capture in training["captures"])
    assert 20 < labelled["malicious"] <= 120 < labelled["benign"] < 700
    assert cleaned == {"benign": 40}
    alerts = botsieve.score(office, models=model).alerts
    assert [(one["host"], one["peers"][0]["ip"]) for one in alerts] == [(BEACON_HOST, CONTROLLER)]


def test_score_says_what_share_of_flows_a_proxy_hides(run, write):
    log = write(conn_log(beacon(25, peer="10.0.0.3") + beacon(75, host="10.0.0.8")))
    config = write('[roles]\nproxies = ["10.0.0.3"]', "botsieve.toml")
    assert "25 flows (25.0%) went to a proxy" in run("score", log, "--config", config).stderr
    assert "proxy" not in run("score", write(small_log())).stderr
