"""The triage commands beside a running watcher."""

import gzip
import json
import os
import re
import tomllib

import pytest

from botsieve.triage import live
from logs import json_lines
from namelogs import Lookup, zeek_dns
from rig import Rig, append, lines, put, tsv

HOST, OTHER, PEER = "10.0.0.7", "10.0.0.8", "203.0.113.9"


@pytest.fixture
def rig(tmp_path, monkeypatch):
    monkeypatch.setattr(live, "_DNS_SECONDS", 0)
    monkeypatch.setattr(live, "_DNS_SHARE", float("inf"))
    rig = Rig(tmp_path)
    rig.settings = {}
    put(rig.live, tsv(0, 200))
    rig.catch_up()
    yield rig
    rig.kill()


@pytest.fixture
def ask(run, rig):
    def ask(*arguments):
        output = run(*arguments, "--state", rig.state, "--format", "jsonl").stdout
        return list(map(json.loads, output.splitlines()))

    return ask


def statuses(rig):
    return {event["host"]: event["status"] for event in rig.events()}


def test_a_rule_closes_an_open_incident_and_counts_what_it_hides(run, rig, ask):
    assert {one["host"] for one in ask("incidents")} == {HOST, OTHER}
    added = run("allow", "add", "--peer", PEER, "--state", rig.state)
    assert "covers all the evidence of 1 open incident" in added.stdout
    assert [one["host"] for one in ask("incidents")] == [OTHER]
    append(rig.live, lines(200, 300))
    rig.once()
    assert statuses(rig) == {HOST: "closed", OTHER: "open"}
    assert [one["host"] for one in ask("incidents", "--status", "allowed")] == [HOST]
    hidden = lines(200, 300).count(f"\t{PEER}\t".encode())
    assert [rule["hidden_flows"] for rule in ask("allow", "list")] == [hidden] != [0]
    rig.once()
    assert [rule["hidden_flows"] for rule in ask("allow", "list")] == [hidden]


def test_a_domain_rule_applies_once_the_answer_is_logged(run, rig):
    run("allow", "add", "--domain", "agent.example.com", "--state", rig.state)
    rig.catch_up()
    assert "No rule matches" in run("allow", "check", PEER, "--state", rig.state).stdout
    rig.live.with_name("dns.log").write_text(zeek_dns([Lookup("agent.example.com")]))
    rig.catch_up()
    assert "agent.example.com" in run("allow", "check", PEER, "--state", rig.state).stdout
    rig.once()
    assert statuses(rig) == {HOST: "closed", OTHER: "open"}


def test_explain_and_label_find_the_logs_and_files_by_themselves(run, rig, ask):
    rig.live.with_name("dns.log").write_text(zeek_dns([Lookup("c2.example.com")]))
    (found,) = ask("explain", HOST)
    assert found["peers"][0]["names"] == {"dns": ["c2.example.com"]}
    assert found["peers"][0]["logged_flows"] == lines(0, 200).count(f"\t{PEER}\t".encode())
    run("label", HOST, "true", "--state", rig.state)
    assert found["id"] in (rig.state / "labels.toml").read_text()
    assert " true " in run("incidents", "--state", rig.state).stdout
    rig.live.parent.rename(rig.logs / "moved")
    result = run("explain", HOST, "--state", rig.state)
    assert PEER in result.stdout
    assert "no flows or names from the logs" in result.stderr


def test_explain_follows_the_flows_and_names_into_the_archives(rig, ask):
    (day := rig.logs / "2026-01-05").mkdir()
    hour = "08:00:00-09:00:00.log.gz"
    (day / f"conn.{hour}").write_bytes(gzip.compress(rig.live.read_bytes()))
    (day / f"conn-summary.{hour}").write_bytes(gzip.compress(b">== Total ===\n"))
    (day / f"dns.{hour}").write_bytes(gzip.compress(zeek_dns([Lookup("c2.example.com")]).encode()))
    rig.live.unlink()
    put(rig.live, tsv(200, 220))
    (found,) = ask("explain", HOST)
    assert found["peers"][0]["names"] == {"dns": ["c2.example.com"]}
    assert found["peers"][0]["logged_flows"] == lines(0, 220).count(f"\t{PEER}\t".encode())


def test_an_allowed_incident_can_still_be_reviewed_and_labelled(run, rig, ask, write):
    (before,) = ask("incidents", "--host", HOST)
    run("allow", "add", "--peer", PEER, "--state", rig.state)
    rig.once()
    assert [one["peers"] for one in rig.events() if one["status"] == "closed"] == [[]]
    for origin in ("--state", rig.state), ("--events", write(json_lines(rig.events()), "events")):
        listed = run("incidents", *origin, "--status", "allowed", "--peer", PEER).stdout
        assert re.search(rf"allowed +{HOST} .* {PEER}:\d+/tcp +beacon", listed)
        assert "is now allowed" in run("explain", HOST, *origin).stdout
        run("label", HOST, "false", *origin, "--file", labels := rig.state / "labels.toml")
        (label,) = tomllib.loads(labels.read_text())["label"]
        assert label["peers"][0].startswith(PEER)
        assert f"{label['last_seen']:%FT%T}" == before["last_seen"][:19]


def test_a_rule_for_an_unknown_sensor_is_pointed_out(run, rig):
    added = run("allow", "add", "--port", 25, "--sensor", "hw", "--state", rig.state)
    assert "has no sensor 'hw'" in added.stdout


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can write to another user's folder")
def test_rules_that_root_adds_belong_to_the_watchers_user(run, rig):
    os.chown(rig.state, 65534, 65533)
    for port in 25, 26:
        run("allow", "add", "--port", port, "--state", rig.state)
        status = (rig.state / "allow.toml").stat()
        assert (status.st_uid, status.st_gid) == (65534, 65533)
