import json
from datetime import datetime

import pytest

import botsieve
import toys
from logs import beacon, records
from simulate import BEACON_HOST, CONTROLLER, ORPHAN_HOST, START, Flow, conn_log


@pytest.fixture
def revisions(write):
    """Every revision that comes of a detector which flags all flows to port 8080."""
    recipe = write('features = ["flow"]\ndetectors = ["port"]', "port.toml")

    def revisions(flows, **options):
        toys.DELIVERED.clear()
        log = write(conn_log(flows))
        botsieve.score(
            log, models=recipe, sinks="memory", registry=botsieve.Registry([toys]), **options
        )
        return list(toys.DELIVERED)

    return revisions


def test_the_simulated_office_has_two_alerts_whose_reasons_match_the_log(office):
    result = botsieve.score(office)
    assert [incident["host"] for incident in result.incidents] == [BEACON_HOST, ORPHAN_HOST]
    alert = result.alerts[0]
    (peer,), (evidence, support) = alert["peers"], alert["evidence"]
    first, last = (
        datetime.fromisoformat(alert[k]).timestamp() for k in ("first_seen", "last_seen")
    )
    logged = [
        row["uid"]
        for row in records(office.read_text())[0]
        if row["id.resp_h"] == CONTROLLER and first <= int(float(row["ts"])) <= last
    ]
    assert peer == {
        "ip": CONTROLLER,
        "port": 8080,
        "proto": "tcp",
        "flows": len(logged),
        "control": True,
    }
    assert alert["reasons"][0].startswith(f"{len(logged)} connections to {CONTROLLER}:8080/tcp")
    assert alert["flow_ids"] == [flow["flow_id"] for flow in alert["flows"]]
    assert len(set(alert["flow_ids"]) & set(logged)) == 2
    combined = 1 - (1 - evidence["weight"]) * (1 - support["weight"])
    assert alert["score"] == pytest.approx(combined, abs=0.01)
    assert (evidence["kind"], evidence["model"], evidence["peer"]) == (
        "beacon",
        "bundled",
        CONTROLLER,
    )
    assert evidence["period_seconds"] == pytest.approx(120, rel=0.02)


def test_one_flow_or_one_burst_is_no_incident(revisions):
    assert revisions(beacon(1)) == revisions(beacon(500, period=0.01)) == []


def test_an_incident_escalates_under_one_id_and_is_seldom_revised(revisions):
    events = revisions(beacon(2000, period=30))
    assert [event["severity"] for event in events[:3]] == ["low", "medium", "high"]
    assert events[-1]["severity"] == "high"
    assert [event["revision"] for event in events] == list(range(1, len(events) + 1))
    assert len({event["id"] for event in events}) == 1
    assert len(events) < 15
    assert events[-1]["reasons"][0].endswith(": sending 460 bytes")


def test_the_end_of_input_revises_nothing(revisions):
    whole = revisions(beacon(100))
    for count in (5, 12, 30, 70):
        assert (part := revisions(beacon(count))) == whole[: len(part)]
    assert revisions(beacon(12)) == revisions(beacon(13))


def test_time_does_not_lower_an_incident(revisions):
    later = beacon(40, peer="203.0.113.1", start=START + 90 * 86400)
    events = revisions(beacon(60) + later)
    assert events[-1]["severity"] == "high"
    assert {peer["ip"] for peer in events[-1]["peers"]} == {"203.0.113.9", "203.0.113.1"}


def test_rare_flags_fade_instead_of_adding_up(revisions):
    assert revisions(beacon(200, period=2 * 86400)) == []


def test_being_scanned_or_called_from_outside_is_no_incident(revisions):
    inbound = beacon(200, host="203.0.113.9", peer="10.0.0.7")
    assert revisions(inbound) == []


def test_answers_to_a_scan_that_are_logged_as_calls_are_no_incident(write):
    probes = conn_log(beacon(200, state="S0", sent=0, received=0))
    assert botsieve.score(write(probes)).alerts
    assert not botsieve.score(write(probes.replace("\tS0\t", "\tOTH\t"))).incidents


def test_many_flagged_peers_add_up_and_do_not_hide_a_beacon(revisions):
    scan = [
        Flow(START + n / 2, "10.0.0.7", f"20.0.{n // 250}.{n % 250}", 8080) for n in range(6000)
    ]
    assert revisions(scan)[-1]["severity"] == "medium"
    assert "peers or ports within an hour" in revisions(scan)[-1]["reasons"][0]
    assert (
        revisions(scan + beacon(40, period=60, start=START + 99))[-1]["peers"][0]["ip"]
        == "203.0.113.9"
    )


def test_peers_are_a_bounded_sample_worst_first(revisions):
    flows = [
        f
        for n in range(30)
        for f in beacon(20 + 3 * n, peer=f"203.0.113.{n}", start=START + n * 9000)
    ]
    peers = revisions(flows)[-1]["peers"]
    assert len(peers) == 10
    assert peers[0]["flows"] > peers[-1]["flows"]


def test_a_full_ledger_keeps_its_alerts(revisions, write):
    config = write("[incidents]\nmax_hosts = 4", "settings.toml")
    crowd = [beacon(1, host=f"10.1.0.{n}", start=START + 3000 + n)[0] for n in range(200)]
    assert revisions(beacon(60) + crowd, config=config) == revisions(beacon(60))


def test_each_sensor_has_its_own_incident(write, run):
    path = write(conn_log(beacon()))
    output = run("score", "--sensor", f"a={path}", "--sensor", f"b={path}", "--format", "jsonl")
    one, other = map(json.loads, output.stdout.splitlines())
    assert (one["sensor"], other["sensor"]) == ("a", "b")
    assert one["id"] != other["id"]
    assert one["reasons"] == other["reasons"]


def test_a_quiet_incident_closes_as_it_stood_and_reopens(revisions):
    others = beacon(80, host="10.0.0.8", port=443, period=1800)
    back = beacon(30, start=START + 2 * 86400)
    events = revisions(beacon(30) + others + back)
    closing = [event["status"] for event in events].index("closed")
    before, closed, *_, last = events[closing - 1 :]
    assert (closed["severity"], closed["peers"][0]["flows"]) == (before["severity"], 30)
    assert 24 <= (datetime.fromisoformat(closed["time"]).timestamp() - START) / 3600 - 1 <= 25
    assert (last["status"], last["id"]) == ("open", before["id"])
    assert [event["revision"] for event in events] == list(range(1, len(events) + 1))


def test_more_incidents_close_at_once_than_one_call_holds(revisions):
    crowd = [f for n in range(600) for f in beacon(6, host=f"10.1.{n // 250}.{n % 250}")]
    events = revisions(crowd + beacon(60, host="10.0.0.8", port=443, period=1800))
    assert len({event["host"] for event in events if event["status"] == "closed"}) == 600


def test_an_incident_that_a_full_ledger_forgets_is_closed(revisions, write):
    config = write("[incidents]\nmax_hosts = 1", "settings.toml")
    events = revisions(beacon(12) + beacon(1, host="10.0.0.8", start=START + 9999), config=config)
    assert (events[-1]["host"], events[-1]["status"]) == ("10.0.0.7", "closed")


def test_one_detector_in_two_models_is_one_witness(office):
    alone, twice = (botsieve.score(office, models=m) for m in ("bundled", ["bundled", "signs"]))
    assert [a["score"] for a in twice.alerts] == [a["score"] for a in alone.alerts]
