"""The label-free detectors: each finds its sign, and not the ordinary traffic nearest to it."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import botsieve
from botsieve_plugins.detectors import COMPONENTS
from botsieve_plugins.detectors.signs.base import Seen
from logs import beacon, split
from simulate import START, Flow, conn_log, desktop

HOST = "10.0.0.7"
DEAD = {"state": "S0", "duration": 0, "sent": 0, "received": 0}


@pytest.fixture
def found(write):
    """For each host with an alert, the kinds of evidence that it rests on."""

    def found(flows, settings=""):
        found.result = botsieve.score(write(conn_log(flows)), config=write(settings, "site.toml"))
        return {
            alert["host"]: {seen["kind"] for seen in alert["evidence"]} - {"flagged"}
            for alert in found.result.alerts
        }

    return found


def jittered(count, period, jitter, seed=1, **changes):
    rng, now, flows = random.Random(seed), START, []
    for _ in range(count):
        flows += beacon(1, start=now, **{"port": 443} | changes)
        now += period * rng.uniform(1 - jitter, 1 + jitter)
    return flows


def peer(number):
    """Each in a network of its own."""
    return f"{20 + number % 70}.{number // 70 % 250}.{number % 199}.9"


def sweep(count, port, every=1.0, where=peer, host=HOST, **changes):
    return [Flow(START + n * every, host, where(n), port, **changes) for n in range(count)]


def clients(port, server=HOST, proto="tcp"):
    return [
        Flow(START - 99 + n, f"10.0.1.{n}", server, port, proto, "-", 1, 90, 90) for n in range(20)
    ]


@pytest.mark.parametrize("period", [5, 60, 300, 3600])
@pytest.mark.parametrize("jitter", [0, 0.3])
def test_a_beacon_is_found_on_a_browsing_host(found, period, jitter):
    browsing = list(desktop(random.Random(1), HOST))
    assert found(browsing) == {}
    calls = jittered(max(40, 3600 // period), period, jitter)
    assert found(browsing + calls) == {HOST: {"beacon"}}


def test_a_beat_survives_nights_and_several_calls_each_time(found):
    days = [
        f._replace(start=f.start + day * 86400) for day in range(4) for f in jittered(7, 1800, 0.2)
    ]
    assert found(days) == {HOST: {"beacon"}}
    runs = [f._replace(start=f.start + lag) for f in jittered(20, 200, 0.1) for lag in (0, 3, 12)]
    assert found(runs) == {HOST: {"beacon"}}
    assert found.result.alerts[0]["evidence"][0]["period_seconds"] == pytest.approx(200, rel=0.1)


def shuffled(flows, seed):
    """As Suricata logs the flows that it holds at shutdown."""
    head, lines = split(conn_log(flows))[:2]
    random.Random(seed).shuffle(lines)
    return "".join([*head, *lines])


@pytest.mark.parametrize("seed", range(5))
def test_a_beat_is_found_in_a_log_that_is_in_no_order(write, seed):
    (alert,) = botsieve.score(write(shuffled(jittered(50, 100, 0.03), seed))).alerts
    assert alert["evidence"][0]["period_seconds"] == pytest.approx(100, rel=0.05)
    starts = START + np.random.default_rng(seed).exponential(100, 300).cumsum()
    chance = [beacon(1, start=start, port=443)[0] for start in starts.tolist()]
    assert botsieve.score(write(shuffled(chance, seed))).alerts == []


@pytest.mark.parametrize(
    "changes",
    [
        {"received": 200_000},
        {"sent": 30_000},
        {"state": "OTH"},
        {"port": 993},
        {"port": 123, "proto": "udp"},
        {"peer": "10.0.0.99"},
    ],
    ids=["download", "backup", "keep-alive", "mail", "time", "monitoring"],
)
def test_ordinary_polling_is_no_beacon(found, changes):
    assert found(jittered(300, 100, 0.05, **changes)) == {}


@pytest.mark.parametrize("seed", range(5))
def test_random_arrivals_are_no_beat(found, seed):
    starts = START + np.random.default_rng(seed).exponential(100, 300).cumsum()
    assert found([beacon(1, start=start, port=443)[0] for start in starts.tolist()]) == {}


def test_a_peer_that_many_use_is_ordinary_but_five_bots_may_share_one(found):
    def fleet(count, **changes):
        return [
            f
            for n in range(count)
            for f in jittered(80, 100, 0.1, n, host=f"10.0.2.{n}", **changes)
        ]

    agents = fleet(40, peer="198.51.100.1")
    assert found(agents) == {}
    assert len(found(agents + fleet(5))) == 5


def test_a_controller_that_turns_out_to_be_common_is_no_longer_named_one(found):
    first = jittered(200, 100, 0.1)
    assert found(first) and found.result.alerts[0]["peers"][0]["control"]
    others = [beacon(1, host=f"10.0.2.{n}", start=START + 15_000, port=443)[0] for n in range(40)]
    assert found(first + others) and not found.result.alerts[0]["peers"][0]["control"]


def test_an_infected_hosts_slow_polling_is_not_named_a_controller(found):
    updater = jittered(100, 905, 0.1, peer="198.51.100.7")
    assert found(jittered(900, 100, 0.1) + updater) == {HOST: {"beacon"}}
    named = {peer["ip"]: peer["control"] for peer in found.result.alerts[0]["peers"]}
    assert named == {"203.0.113.9": True, "198.51.100.7": False}


def test_a_dead_peer_retried_is_found_but_not_an_outage(found):
    assert found(jittered(60, 20, 0.9, **DEAD)) == {HOST: {"dead-peer"}}
    before = [f._replace(start=f.start - 9000) for f in jittered(30, 200, 0.99, received=90_000)]
    assert found(before + jittered(60, 20, 0.9, **DEAD)) == {}


def test_walking_a_list_of_dead_peers_is_found_but_not_a_broken_page(found):
    assert found(sweep(25, 443, every=30, **DEAD)) == {HOST: {"dead-list"}}
    assert found(sweep(25, 443, every=0.5, **DEAD)) == {}


def test_a_beat_that_moves_between_networks_is_found_but_not_within_one(found):
    def moving(where):
        return [
            f for n in range(8) for f in beacon(5, peer=where(n), period=47, start=START + n * 235)
        ]

    assert "failover" in found(moving(peer))[HOST]
    assert found(moving(lambda n: f"198.51.100.{n}")) == {}


def test_guessing_passwords_is_found_but_not_a_busy_script(found):
    def logins(every, **changes):
        sizes = {"duration": 0.05, "sent": 500, "received": 400} | changes
        return sweep(900, 22, every, lambda n: "10.0.0.99", **sizes)

    assert found(logins(0.2)) == {HOST: {"guessing"}}
    assert not found.result.alerts[0]["peers"][0]["control"]
    assert found(logins(0.2), f'[roles]\nscanners = ["{HOST}"]') == {}
    assert found(logins(2)) == {}
    assert found(logins(0.2, received=40_000)) == {}
    assert found([flow._replace(port=5432) for flow in logins(0.2)]) == {}


def test_scans(found):
    assert found(sweep(300, 23, **DEAD)) == {HOST: {"scan"}}
    assert not found.result.alerts[0]["peers"][0]["control"]
    worm = sweep(250, 445, where=lambda n: f"10.5.0.{n}", **DEAD)
    assert found(worm) == {HOST: {"inside-scan"}}
    assert found(worm, f'[roles]\nscanners = ["{HOST}"]') == {}
    audit = [f._replace(port=port, start=f.start + port / 99) for f in worm for port in range(40)]
    assert found(audit) == {}


def test_file_sharing_is_no_alert(found):
    rng = random.Random(1)
    swarm = [f._replace(port=rng.randint(1024, 65000)) for f in sweep(600, 0, every=2, **DEAD)]
    retries = [f._replace(start=f.start + 60 * n) for f in swarm[100:130] for n in range(1, 60)]
    assert found(swarm + retries) == {}


def test_spam_is_found_unless_the_host_carries_mail(found):
    mail = sweep(60, 25, every=5, duration=2, sent=2000, received=400)
    assert found(mail) == {HOST: {"spam"}}
    assert found(clients(25) + mail) == found(mail, '[roles]\nmail_servers = ["10.0.0.0/29"]') == {}


def test_floods(found, write):
    calls = sweep(9000, 80, every=0.01, where=lambda n: "203.0.113.9", duration=1, received=90_000)
    assert found(calls) == {HOST: {"flood"}}
    shots = sweep(4, 7777, every=99, proto="udp", duration=30, sent=500_000_000)
    assert found(shots) == {}
    unanswered = write(conn_log(shots).replace("\t1\t28\t-\n", "\t0\t0\t-\n"))
    assert botsieve.score(unanswered).alerts[0]["evidence"][0]["kind"] == "packet-flood"


def test_peer_to_peer_control(found):
    rounds = [
        Flow(START + 1830 * turn + 2 * n, HOST, peer(n), 2000 + 37 * n, "udp", "-", 0.1, 140, 170)
        for turn in range(10)
        for n in range(60)
    ]
    assert "p2p" in found(rounds)[HOST]


def test_a_thin_lasting_connection_is_a_sighting_and_one_that_returns_an_alert(found):
    sessions = jittered(4, 40_000, 0.7, port=6667, duration=10_000, sent=9000, received=9000)
    assert found(sessions[:1]) == {}
    assert found.result.incidents[0]["evidence"][0]["kind"] == "long-lived"
    assert found(sessions) == {HOST: {"long-lived"}}
    assert found([flow._replace(port=5223) for flow in sessions]) == {}


values = st.floats(0, 2.0**40, width=32) | st.just(float("nan")) | st.sampled_from([0.0, 1.0])


@pytest.mark.parametrize("component", [c for c in COMPONENTS if ".signs." in c.target], ids=str)
@given(st.lists(st.tuples(*[values] * len(Seen._fields)), min_size=1, max_size=5))
def test_scores_are_chances_and_do_not_depend_on_other_rows(component, rows):
    detector = botsieve.Registry().get("detector", component.name).create()
    chances = detector.predict_proba(np.array(rows))
    assert ((chances >= 0) & (chances <= 1)).all()
    assert chances.tolist() == [detector.predict_proba(np.array([row]))[0].tolist() for row in rows]


def test_a_real_one_sided_sensor_is_recognised(data, caplog):
    assert not botsieve.score(data / "sensors/other/one-sided.eve.json.gz").alerts
    assert caplog.text.count("one direction only") == 1
