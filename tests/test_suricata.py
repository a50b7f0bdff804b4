import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import botsieve
from logs import beacon, eve_events, eve_log, json_lines
from simulate import START

FLOWS = beacon(30) + beacon(10, peer="203.0.113.1", state="S0", start=START + 4000)
EVENT = next(eve_events(FLOWS[0], 1))


@pytest.fixture
def read(write):
    return lambda text: botsieve.read_flows(write(text, "eve.json")).to_pylist()


def test_a_flow_has_its_own_times_and_ip_layer_bytes(read):
    (flow,) = read(json.dumps(EVENT | {"timestamp": "2001-01-01T00:00:00.000000+0000"}))
    assert (flow["start"].timestamp(), flow["duration"]) == (START, 0.5)
    assert (flow["src_bytes"], flow["dst_bytes"], flow["state"]) == (460, 340, "SF")
    (tagged,) = read(json.dumps(EVENT | {"vlan": [13, 10]}))
    assert tagged["src_bytes"] == 460 - 4 * 8


@pytest.mark.parametrize("kinds", [["netflow"], ["flow", "netflow"], ["netflow", "flow"]])
def test_netflow_records_give_each_flow_once(read, kinds):
    assert read(eve_log(FLOWS, kinds)) == read(eve_log(FLOWS))


@given(
    st.lists(st.sampled_from([["flow"], ["netflow"], ["netflow", "flow"]]), min_size=1),
    st.randoms(),
)
def test_threads_may_interleave_their_records(read, kinds, random):
    flows = beacon(len(kinds), period=0.01)
    queues = [list(eve_events(flow, n, kinds[n])) for n, flow in enumerate(flows)]
    events = []
    while queues := [queue for queue in queues if queue]:
        events.append(random.choice(queues).pop(0))
    assert sorted(read(json_lines(events)), key=lambda f: f["start"]) == read(eve_log(flows))


def test_a_pair_cut_by_rotation_is_still_one_flow(write):
    lines = eve_log(FLOWS, ["netflow"]).splitlines(True)
    write("".join(lines[:21]), "logs/eve.json.1")
    folder = write("".join(lines[21:]), "logs/eve.json").parent
    assert botsieve.read_flows(folder) == botsieve.read_flows(write(eve_log(FLOWS)))


def test_alerts_with_a_flow_object_are_passed_over(write):
    events = [EVENT | {"event_type": "alert"}, {"event_type": "stats"}, EVENT]
    summary = botsieve.score(write(json_lines(events), "eve.json")).summary
    assert (summary.flows, summary.other, summary.skipped) == (1, 2, 0)


def test_a_log_without_flow_records_says_how_to_get_them(write, run):
    path = write(json_lines([EVENT | {"event_type": "alert"}]), "eve.json")
    assert "suricata.yaml" in run("score", path, status=1).stderr


@pytest.mark.parametrize(
    ("sent", "received", "state"),
    [("02", "00", "S0"), ("02", "14", "REJ"), ("1a", "1a", "S1"), ("1e", "1a", "RSTO"),
     ("1a", "1e", "RSTR"), ("1b", "1a", "S2"), ("00", "00", "OTH"), ("06", "00", "RSTOS0")],
)  # fmt: skip
def test_tcp_flags_give_zeeks_state(read, sent, received, state):
    event = EVENT | {"tcp": {"tcp_flags_ts": sent, "tcp_flags_tc": received}}
    assert read(json.dumps(event))[0]["state"] == state


def test_icmp_and_other_protocols(read):
    portless = {key: value for key, value in EVENT.items() if "port" not in key and key != "tcp"}
    events = [
        portless | {"proto": "IPv6-ICMP", "icmp_type": 128, "icmp_code": 0},
        portless | {"proto": "ICMP", "icmp_type": 3, "icmp_code": 1},
        portless | {"proto": "047"},
        portless | {"proto": "IPv6-NoNxt"},
    ]
    found = [(f["proto"], f["src_port"], f["dst_port"]) for f in read(json_lines(events))]
    assert found == [("icmp", 128, 129), ("icmp", 3, 1), ("gre", 0, 0), ("unknown", 0, 0)]


def test_a_beacon_in_eve_raises_an_alert(write):
    (alert,) = botsieve.score(write(eve_log(beacon()), "eve.json")).alerts
    assert (alert["host"], alert["peers"][0]["ip"]) == ("10.0.0.7", "203.0.113.9")
