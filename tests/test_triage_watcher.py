"""The triage commands beside a running watcher."""

import json

import pytest

from botsieve.triage import live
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
