import ipaddress
import re

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import botsieve
from botsieve.clock import Clock
from botsieve.placement import ALWAYS_LOCAL, COLUMNS, NOT_HOSTS, Placer
from botsieve.schema import ADDRESS, TIME, flow_batch
from logs import beacon, small_log
from simulate import START, conn_log
from test_values import packed

networks = st.builds(
    lambda address, share: ipaddress.ip_network(
        (address, int(share * address.max_prefixlen)), False
    ),
    st.ip_addresses(v=4) | st.ip_addresses(network="2000::/3"),
    st.floats(0.1, 1),
)


@given(st.lists(networks, max_size=20), st.lists(st.ip_addresses(v=4)))
def test_local_means_inside_a_local_network(added, addresses):
    local = [*added, *map(ipaddress.ip_network, ALWAYS_LOCAL)]
    for net in local:
        just_below = type(net[0])((int(net[0]) - 1) % 2**net.max_prefixlen)
        addresses += [net[0], net[-1], just_below]
    column = pa.array(map(packed, addresses), ADDRESS)
    names = ("src_ip", "dst_ip", "proto", *COLUMNS)
    flows = flow_batch({"src_ip": column, "dst_ip": column}, names, len(column))
    wide = [net for net in added if net.prefixlen < {4: 8, 6: 16}[net.version]]
    wide = [net for net in wide if not net.is_private]

    def direction(address):
        holding = [net for net in local if address in net]
        if not holding or any(address in ipaddress.ip_network(net) for net in NOT_HOSTS):
            return "foreign"
        return "outbound" if all(net in wide for net in holding) else "internal"

    found = Placer(map(str, added)).directions(flows).to_pylist()
    assert found == list(map(direction, addresses))


def test_zeeks_mark_adds_local_hosts_and_removes_none(write):
    marked = small_log(60, host="192.0.2.7").replace("\tF\tF\t", "\tT\tF\t")
    unmarked = small_log(60).replace("\tT\tF\t", "\tF\tF\t")
    assert botsieve.score(write(marked)).alerts[0]["host"] == "192.0.2.7"
    assert botsieve.score(write(unmarked)).alerts[0]["host"] == "10.0.0.7"


@pytest.mark.parametrize(
    ("host", "peer", "wide"),
    [
        ("198.51.100.7", "203.0.113.9", ["0.0.0.0/0"]),
        ("198.51.100.7", "203.0.113.9", ["0.0.0.0/1", "128.0.0.0/1"]),
        ("198.51.100.7", "203.0.113.9", ["198.51.100.0/2"]),
        ("198.51.100.7", "203.0.113.9", ["::ffff:0:0/96"]),
        ("2001:db8::7", "2a00::1", ["::/0"]),
        ("2001:db8::7", "2a00::1", ["2000::/3"]),
    ],
)
def test_a_network_too_wide_for_a_site_hides_no_bot_and_blocks_no_peer(write, host, peer, wide):
    caller = beacon(60, "192.0.2.1", "10.0.0.80")
    flows = sorted(beacon(60, host, peer) + beacon(60, peer="20.1.1.1") + caller)
    named = botsieve.score(path := write(conn_log(flows)), local_nets=host)
    assert len(named.alerts) == 2
    for incident in named.incidents:
        assert incident["peers"][0]["control"]
        incident["peers"][0]["control"] = False
    assert botsieve.score(path, local_nets=wide).incidents == named.incidents


def site(hosts, peer):
    return [f for n, host in enumerate(hosts) for f in beacon(host=host, peer=peer.format(n + 1))]


@pytest.mark.parametrize(
    ("flows", "network"),
    [
        (site(["198.51.100.7"], "203.0.113.{}"), "198.51.100.7/32"),
        (site([f"198.51.100.{n}" for n in range(9)], "20.{}.0.1"), "198.51.100.0/24"),
        (site([f"198.18.{n}.1" for n in range(9)], "2{}.0.0.1"), "198.18.0.0/16"),
        (site([f"2001:db8:1:2::{n}" for n in range(1, 10)], "2a0{}::1"), "2001:db8:1:2::/64"),
        (site([f"2001:db8:1:{n}00::1" for n in range(1, 10)], "2a0{}::1"), "2001:db8:1::/48"),
    ],
)
def test_a_log_with_no_local_end_fails_and_suggests_the_network(write, run, flows, network):
    path = write(conn_log(flows))
    result = run("score", path, status=1)
    assert not result.stdout
    assert re.findall(r"--local-net (\S+)", result.stderr) == [network]
    assert flows[0].src in run("score", path, "--local-net", network).stdout
    assert len(botsieve.read_flows(path)) == len(flows)


def test_partly_unjudged_traffic_is_given_as_a_share(write, run):
    path = write(conn_log(beacon(3) + beacon(1, host="2001:db8::1", peer="2a00::1")))
    result = run("score", path)
    assert "1 not judged (25.0%" in result.stderr
    assert "--local-net 2001:db8::/64" in result.stderr
    assert "3 judged flows" in result.stdout
    assert botsieve.score(path, verdicts=True).verdicts["score"].null_count == 1


def ticks(times):
    starts = pa.array([int(time * 1e6) for time in times], TIME)
    clock, stray = Clock().advance(flow_batch({"start": starts}, ("start", "duration"), len(times)))
    return [value.value / 1e6 for value in clock], stray.to_pylist()


@pytest.mark.parametrize("outlier", [0, START + 1e9])
def test_the_clock_ignores_a_lone_outlier(outlier):
    clock, stray = ticks([START, START + 9, outlier, START + 5, START + 20])
    assert clock == [START, START + 9, START + 9, START + 9, START + 20]
    assert stray == [False, False, True, False, False]


@pytest.mark.parametrize("first", [0, START + 1e9])
def test_the_clock_follows_a_lasting_jump(first):
    clock, stray = ticks([first, *range(START, START + 5)])
    assert (clock[-1], stray[-1]) == (START + 4, False)
