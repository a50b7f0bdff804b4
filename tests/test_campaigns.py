"""The rules by which incidents are linked."""

import json
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from botsieve.campaigns.correlator import Correlator
from botsieve.campaigns.events import MAX_INCIDENTS, MAX_MEMBERS
from botsieve.campaigns.rules import Linking
from botsieve.errors import SettingsError
from botsieve.formats import Format, render
from botsieve.health import health_event
from botsieve.settings import load_settings
from sightings import C2, DAY, HOUR, OTHER_C2, clue, final_campaigns, flow, iso, latest, seen

WEAK = clue(weight=0.3)


def linked(*events, **rules):
    """The sensors of each campaign."""
    correlator = Correlator(Linking(**rules))
    correlator.add(events)
    return sorted(one["sensors"] for one in correlator.standing("campaign"))


def beat(peer, period=191, size=4340, weight=0.9, **more):
    return clue(peer, weight, period_seconds=period, bytes=size, sent_bytes=size // 3, **more)


def test_a_shared_peer_makes_one_campaign_with_reasons():
    events = [seen("hq"), seen("lab", at=60), seen("shop", clue(OTHER_C2))]
    (campaign,) = Correlator(Linking()).add(events)
    assert campaign["sensors"] == ["hq", "lab"]
    assert campaign["incidents"] == ["hq/10.0.0.7", "lab/10.0.0.7"]
    assert (campaign["hosts"], campaign["severity"], campaign["revision"]) == (2, "high", 1)
    assert campaign["reasons"] == [f"{C2} is confirmed at hq and lab"]
    assert campaign["peers"] == [{"ip": C2, "port": 443, "proto": "tcp", "sensors": 2}]


def test_one_sensor_has_no_campaign():
    assert linked(seen("hq"), seen("hq", host="10.0.0.8")) == []


def test_an_address_links_however_it_is_spelled():
    assert linked(seen("a", clue("2001:DB8:0::9")), seen("b", clue("2001:db8::9"))) == [["a", "b"]]


@pytest.mark.parametrize(
    "peer",
    ["8.8.8.8", "2606:4700:4700::1111", "192.168.1.1", "fd00::1", "224.0.0.251", "192.0.2.9"],
)
def test_common_and_private_peers_link_nothing(peer):
    assert linked(seen("a", beat(peer)), seen("b", beat(peer)), common_peers=["192.0.2.0/24"]) == []


def test_a_resolver_links_nothing_but_a_controller_on_its_tcp_port_does():
    assert linked(*(seen(name, clue(port=53), proto="udp") for name in "ab")) == []
    assert linked(*(seen(name, clue(port=53)) for name in "ab")) == [["a", "b"]]


def test_the_victims_of_two_scans_link_nothing():
    assert linked(*(seen(name, clue(scope="host")) for name in "ab")) == []


def test_a_peer_that_many_hosts_use_links_nothing():
    crowded = clue(peer_hosts=40)
    assert linked(seen("a", crowded), seen("b", crowded)) == []
    assert linked(seen("a"), seen("b", WEAK), seen("c", crowded)) == []
    assert linked(seen("a"), seen("b"), seen("c", crowded)) == [["a", "b"]]


def test_one_false_alert_does_not_raise_an_update_service_everywhere():
    sites = [seen(f"site{number}", WEAK) for number in range(11)]
    assert linked(seen("hq"), *sites) == []
    assert len(linked(seen("hq"), *sites[:10])[0]) == 11


def test_an_infected_hosts_weak_clue_confirms_nothing():
    assert linked(seen("a", clue(OTHER_C2), WEAK), seen("b", WEAK)) == []
    assert linked(seen("a", clue(OTHER_C2), WEAK), seen("b", clue("192.0.2.1"), WEAK)) == []


def test_links_end_with_their_windows():
    assert linked(seen("a"), seen("b", at=30 * DAY)) == [["a", "b"]]
    assert linked(seen("a"), seen("b", at=31 * DAY)) == []
    first = seen("a", beat(C2))
    assert linked(first, seen("b", beat(OTHER_C2), at=25 * HOUR)) == [["a", "b"]]
    assert linked(first, seen("b", beat(OTHER_C2), at=26 * HOUR)) == []


@given(st.floats(4, 80_000), st.integers(3000, 10**6), st.floats(1, 1.0195), st.floats(1, 1.047))
def test_close_behaviour_always_links_and_distant_never(period, size, slower, larger):
    first = seen("a", beat(C2, period, size))
    assert linked(first, seen("b", beat(OTHER_C2, period * slower, int(size * larger))))
    assert not linked(first, seen("b", beat(OTHER_C2, period * 1.041, size)))
    assert not linked(first, seen("b", beat(OTHER_C2, period, int(size * 1.102))))


def test_behaviour_takes_the_port_the_sizes_and_two_alerts():
    first, alike = seen("a", beat(C2)), seen("b", beat(OTHER_C2))
    (campaign,) = Correlator(Linking()).add([first, alike])
    assert campaign["reasons"] == [
        "hosts at a and b exchange about 4,340 bytes every 191 s, on port 443/tcp"
    ]
    assert not linked(first, alike, behaviour_hours=0)
    assert not linked(first, seen("b", beat(OTHER_C2, port=8443)))
    assert not linked(first, seen("b", beat(OTHER_C2, weight=0.3)))
    assert not linked(*(seen(peer, clue(peer, period_seconds=60)) for peer in (C2, OTHER_C2)))


def test_a_family_links_on_one_port():
    first = seen("a", family="mirai")
    (campaign,) = Correlator(Linking()).add([first, seen("b", clue(OTHER_C2), family="mirai")])
    assert campaign["family"] == "mirai"
    assert not linked(first, seen("b", clue(OTHER_C2), family="gafgyt"))


@pytest.mark.parametrize(
    ("host", "flows", "is_one"),
    [
        ("10.0.0.7", [flow(50_001, 1)], True),
        ("10.0.0.7", [flow(50_001, 40), flow(50_002, 231)], True),  # A skewed clock.
        ("192.0.2.44", [flow(50_001, 0)], True),  # Beyond the NAT.
        ("10.0.0.7", [flow(50_001, 40), flow(50_002, 100)], False),
        ("10.0.0.7", [flow(61_000, 0)], False),
        ("10.0.0.8", [flow(50_001, 0)], False),
    ],
)
def test_a_connection_that_two_sensors_see_is_one_sighting(host, flows, is_one):
    inner = seen("core", flows=[flow(50_001, 0), flow(50_002, 191)])
    assert linked(inner, seen("edge", host=host, flows=flows)) == [["core", "edge"]] * (not is_one)
    assert bool(linked(inner, seen("edge", WEAK, host=host, flows=flows))) != is_one


def test_two_hosts_that_two_sensors_both_see_are_no_campaign_until_another_site_joins():
    events = [
        seen(sensor, host=host, flows=[flow(50_001, 0)])
        for sensor in ("core", "edge")
        for host in ("10.0.0.7", "10.0.0.8")
    ]
    correlator = Correlator(Linking())
    assert correlator.add(events) == []
    (campaign,) = correlator.add([seen("lab")])
    assert (campaign["sensors"], campaign["hosts"]) == (["core", "edge", "lab"], 3)


def test_a_public_address_is_one_host():
    assert linked(seen("a", host="192.0.2.44"), seen("b", host="192.0.2.44")) == []


def test_two_weak_sightings_do_not_confirm_each_other():
    printer = beat(C2, weight=0.45)
    assert Correlator(Linking()).add([seen(name, printer) for name in "abc"]) == []


def test_a_confirmed_peer_raises_a_weak_sighting_elsewhere():
    correlator, weak = Correlator(Linking()), seen("lab", WEAK)
    before = json.dumps(weak)
    assert correlator.add([weak, seen("hq", WEAK, host="10.0.0.9")]) == []
    raised, campaign = correlator.add([seen("hq")])
    assert json.dumps(weak) == before
    assert (raised["raises"], raised["severity"], raised["sensor"]) == (weak["id"], "medium", "lab")
    assert raised["id"] != weak["id"]
    assert raised["reasons"] == [
        f"raised by shared evidence: its peer {C2}:443/tcp is confirmed at hq, by the alert on "
        "10.0.0.7",
        "it beats",
    ]
    assert campaign["incidents"] == ["hq/10.0.0.7", "lab/10.0.0.7"]
    assert campaign["reasons"][-1] == "shared evidence raised 1 weak sighting at lab"
    assert correlator.add([raised, campaign]) == []
    *_, ended = correlator.add([seen("lab", revision=2)])
    assert (ended["id"], ended["revision"], ended["status"]) == (raised["id"], 2, "closed")
    assert "raised the alert itself" in ended["reasons"][0]


def test_allowing_the_confirmed_peer_withdraws_what_rested_on_it():
    correlator = Correlator(Linking())
    correlator.add([seen("hq"), seen("lab", WEAK)])
    ended = correlator.add([seen("hq", revision=2, status="closed", evidence=[], peers=[])])
    assert {one["type"]: one["status"] for one in ended} == {
        "campaign": "withdrawn",
        "incident": "closed",
    }
    assert correlator.standing("campaign") == correlator.standing("incident") == []


def test_a_campaign_keeps_its_id_as_it_grows_absorbs_and_closes():
    correlator = Correlator(Linking())
    (first,) = correlator.add([seen("a"), seen("b", at=10)])
    (second,) = correlator.add([seen(name, clue(OTHER_C2), at=20) for name in "cd"])
    grown, absorbed = correlator.add([seen("e", clue(), clue(OTHER_C2), at=30)])
    assert (grown["id"], grown["revision"], grown["absorbed"]) == (first["id"], 2, [second["id"]])
    assert (absorbed["id"], absorbed["revision"]) == (second["id"], 2)
    assert (absorbed["status"], absorbed["absorbed_by"]) == ("absorbed", first["id"])
    parted = latest(correlator.add([seen("e", clue(), at=30, revision=2)]))
    assert (parted[second["id"]]["revision"], parted[first["id"]]["absorbed"]) == (3, [])
    closing = [seen(name, clue(OTHER_C2), at=20, revision=2, status="closed") for name in "cd"]
    assert [(one["id"], one["status"]) for one in correlator.add(closing)] == [
        (second["id"], "closed")
    ]


def test_the_id_follows_when_an_incident_opened_and_not_its_drifting_first_seen():
    correlator = Correlator(Linking())
    (first,) = correlator.add([seen("a", opened=iso(0)), seen("b", at=10, opened=iso(10))])
    (later,) = correlator.add([seen("a", at=500, opened=iso(0), revision=2)])
    assert later["id"] == first["id"]


CLUES = st.builds(
    beat,
    st.sampled_from([C2, OTHER_C2, "192.0.2.1"]),
    st.sampled_from([60, 61, 62, 191]),
    weight=st.sampled_from([0.3, 0.9, 0.9]),
    peer_hosts=st.sampled_from([1, 1, 1, 50]),
)
EVENTS = st.builds(
    lambda sensor, clues, **changes: seen(sensor, *clues, **changes),
    st.sampled_from("abcd"),
    st.lists(CLUES, min_size=1, max_size=2),
    host=st.sampled_from(["10.0.0.7", "192.0.2.44"]),
    at=st.sampled_from([0, 60, 2 * DAY, 40 * DAY]),
    revision=st.integers(1, 3),
    status=st.sampled_from(["open", "closed"]),
    flows=st.sampled_from([[], [], [flow(50_001, 0)]]),
)


@given(st.lists(EVENTS, min_size=6, max_size=24), st.randoms())
def test_order_repeats_and_restarts_change_nothing_that_stands(events, random):
    whole = Correlator(Linking())
    expected = final_campaigns(whole.add(events))
    shuffled, sent, correlator = events * 2, [], Correlator(Linking())
    random.shuffle(shuffled)
    for event in shuffled:
        if random.random() < 0.2:
            state, correlator = json.dumps(correlator.get_state()), Correlator(Linking())
            correlator.set_state(json.loads(state))
            assert correlator.add([]) == []
        sent += correlator.add([event])
    assert final_campaigns(sent) == expected
    assert [one | {"revision": 1} for one in correlator.standing("incident")] == whole.standing(
        "incident"
    )


def test_new_rules_revise_what_was_saved():
    correlator, stricter = Correlator(Linking()), Correlator(Linking(common_peers=[C2]))
    correlator.add([seen("a"), seen("b")])
    stricter.set_state(correlator.get_state())
    assert [one["status"] for one in stricter.add([])] == ["withdrawn"]


def test_a_full_correlator_forgets_weak_sightings_first_and_says_so():
    correlator = Correlator(Linking(max_incidents=20))
    correlator.add([seen("a"), seen("b")])
    noise = [seen("c", clue(OTHER_C2, 0.3), host=f"10.0.1.{number}") for number in range(30)]
    (health,) = correlator.add(noise)
    assert (health["kind"], correlator.shed, len(correlator)) == ("correlator_full", 14, 18)
    assert len(correlator.standing("campaign")) == 1


def test_a_large_campaign_is_bounded_in_every_format():
    (campaign,) = Correlator(Linking()).add(seen(f"s{number}") for number in range(1500))
    assert campaign["hosts"] == len(campaign["sensors"]) == 1500
    assert (len(campaign["incidents"]), len(campaign["members"])) == (MAX_INCIDENTS, MAX_MEMBERS)
    for format in get_args(Format):
        line = render(campaign, format)
        assert len(line) < 100_000
        assert b"and 1,496 others" in line


def test_two_watchers_with_one_name_are_reported_once():
    def started(watcher, *names):
        return health_event("started", "", watcher=watcher, sensors=list(names))

    correlator = Correlator(Linking())
    assert correlator.add([started("w1", "hq"), started("w1", "hq"), started("w2", "lab")]) == []
    (health,) = correlator.add([started("w3", "shop", "hq")] * 2)
    assert (health["kind"], health["sensor"]) == ("shared_name", "hq")
    (health,) = correlator.add([seen("lab"), seen("lab", WEAK), seen("lab", clue(OTHER_C2))])
    assert "came in two versions" in health["message"]


@pytest.mark.parametrize("line", ["peer_days = 0", 'common_peers = ["dns"]', "max_incidents = 1"])
def test_wrong_settings_are_named(write, line):
    with pytest.raises(SettingsError, match=line.split()[0]):
        load_settings(write(f"[campaigns]\n{line}\n", "botsieve.toml"))
