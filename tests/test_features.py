import statistics
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

import botsieve
from botsieve.featurizer import Featurizer
from botsieve.inputs import Inputs
from botsieve.recipe import FeatureChoice
from botsieve.settings import Settings
from logs import beacon, split
from simulate import START, Flow, conn_log


def in_order(flows):
    """A log with the flows in the order given."""
    return conn_log([]) + "".join(split(conn_log([flow]))[1][0] for flow in flows)


@pytest.fixture
def features(write):
    def features(flows, **options):
        choice = FeatureChoice("behaviour", options)
        with Inputs(Settings()) as inputs:
            featurizer = Featurizer([choice], (), inputs.registry)
            batches, _ = inputs.open_sensor([write(in_order(flows))], featurizer.wanted())
            rows = [
                row for b in batches for row in featurizer.transform(b).matrix([choice]).tolist()
            ]
        features.shed = featurizer.shed()
        return [dict(zip(featurizer.names([choice]), row, strict=True)) for row in rows]

    return features


def test_flow_features(write):
    flows = [*beacon(1), *beacon(1, start=START + 9, state="S0", duration=0, sent=0, received=0)]
    answered, lone = botsieve.read_flows(write(conn_log(flows)), features="flow").to_pylist()
    assert (answered["sent_bytes"], answered["sent_packet_bytes"]) == (460, 115)
    assert (answered["is_tcp"], answered["is_complete"], answered["is_outbound"]) == (1, 1, 1)
    assert (lone["duration_seconds"], lone["received_packet_bytes"]) == (0, None)
    assert (answered["is_unanswered"], lone["is_unanswered"]) == (0, 1)


def test_a_beacon_is_regular_and_persistent(features):
    last = features(beacon(31))[-1]
    assert (last["channel_flows"], last["channel_age_seconds"], last["channel_periods"]) == (
        31,
        3600,
        7,
    )
    assert (last["gap_seconds"], last["gap_jitter"], last["size_change"]) == (120, 0, 0)


@given(st.lists(st.integers(0, 5000), min_size=4, max_size=30, unique=True))
def test_gaps_are_those_of_the_latest_starts_in_whatever_order_they_arrive(features, ticks):
    last = features([beacon(1, start=START + 3 * tick)[0] for tick in ticks])[-1]
    gaps = [3 * (b - a) for a, b in pairwise(sorted(ticks)[-9:])]
    median = statistics.median(gaps)
    assert last["gap_seconds"] == pytest.approx(median)
    assert last["gap_jitter"] == pytest.approx(
        statistics.median(abs(g - median) for g in gaps) / median
    )
    assert last["channel_age_seconds"] == 3 * (ticks[-1] - min(ticks))


def test_a_burst_is_one_beat(features):
    flows = [f._replace(start=f.start + retry / 2) for f in beacon(10) for retry in range(3)]
    assert features(flows)[-1]["gap_seconds"] == 120


@pytest.mark.parametrize("stray", [631_152_000, 4_000_000_000])
def test_a_stray_time_joins_no_history(features, stray):
    flows = beacon(20)
    assert features([*flows[:10], *beacon(1, start=stray), *flows[10:]])[-1] == features(flows)[-1]
    last = features([*beacon(1, start=stray), *flows])[-1]
    assert last["channel_age_seconds"] < 2400
    assert last["gap_seconds"] == 120


calls = st.lists(st.tuples(st.integers(1, 5), st.integers(1, 8), st.integers(1, 2), st.booleans()))


def as_flows(calls):
    return [
        Flow(START + n, f"10.0.0.{host}", f"192.0.2.{peer}", port, state="S0" if failed else "SF")
        for n, (host, peer, port, failed) in enumerate(calls)
    ]


@given(calls)
def test_counts_are_exact(features, calls):
    for at, row in enumerate(features(as_flows(calls))):
        seen, (host, peer, port, _) = calls[: at + 1], calls[at]
        channel = [call[3] for call in seen if call[:3] == (host, peer, port)]
        assert row["channel_flows"] == len(channel)
        assert row["channel_failed_share"] == pytest.approx(statistics.mean(channel))
        assert row["peer_hosts"] == len({call[0] for call in seen if call[1] == peer})
        assert row["host_peers"] == len({call[1] for call in seen if call[0] == host})


@given(calls, st.integers(1, 4), st.integers(1, 9), st.integers(1, 4))
def test_full_tables_stay_within_their_bounds(features, calls, hosts, channels, quota):
    rows = features(
        as_flows(calls), max_hosts=hosts, max_channels=channels, max_channels_per_host=quota
    )
    for row in rows:
        assert 1 <= row["host_peers"] <= min(quota, channels)
        assert 1 <= row["peer_hosts"] <= min(hosts, channels)
    made = sum(row["channel_flows"] == 1 for row in rows)
    assert 0 <= made - features.shed["behaviour channels"] <= min(channels, hosts * quota)


@pytest.mark.parametrize("bounds", [{"max_channels_per_host": 50}, {"max_channels": 60}])
def test_a_scan_pushes_out_neither_other_hosts_nor_its_own_beacon(features, bounds):
    hosts = [f"10.0.0.{n}" for n in range(1, 11)]
    before = [flow for host in hosts for flow in beacon(5, host=host)]
    scan = [Flow(START + 500, hosts[0], f"20.0.{n // 250}.{n % 250}", 445) for n in range(3000)]
    after = [beacon(1, host=host, start=START + 600)[0] for host in hosts]
    rows = features(before + scan + after, **bounds)
    assert [row["channel_flows"] for row in rows[-10:]] == [6] * 10
    assert features.shed["behaviour channels"] > 2900


def test_idle_channels_are_forgotten_and_that_is_not_shedding(features):
    calls = [
        Flow(START + 3600 * hour + n, "10.0.0.1", f"20.{hour // 250}.{hour % 250}.{n}", 443)
        for hour in range(24 * 30)
        for n in range(4)
    ]
    weekly = beacon(5, period=7 * 86400, host="10.0.0.1")
    rows = features(sorted(calls + weekly), max_channels=1200)
    assert features.shed["behaviour channels"] == 0
    assert 8 * 24 * 4 <= rows[-1]["host_peers"] < 1200
    assert max(row["channel_flows"] for row in rows) == 5


def test_features_do_not_depend_on_addresses_or_the_date(features):
    moved = beacon(20, host="10.9.9.9", peer="2001:db8::1", start=1234.5)
    assert features(moved)[5:] == features(beacon(20))[5:]
