"""The `moore` features on constructed captures. test_moore_tcptrace.py checks the TCP ones too."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import botsieve
from botsieve.errors import SourceError
from botsieve_plugins.features.moore.columns import FEATURES, NAMES
from logs import small_log
from packets import HOST, PEER, START, Connection, beacon_packets, ethernet, pcap, udp
from wrappings import TUNNELS, rewrapped


@pytest.fixture
def moore(write):
    def moore(packets, **options):
        path = write(pcap(packets, **options), "a.pcap")
        return botsieve.read_flows(path, features="moore").select(NAMES).to_pylist()

    return moore


def datagrams(steps):
    """A UDP flow from each packet's (is a reply, milliseconds since the last, payload bytes)."""
    ends, time = [(HOST, 999, PEER, 7), (PEER, 7, HOST, 999)], START
    return [
        (time := time + pause / 1000, ethernet(udp(*ends[way], bytes(size))))
        for way, pause, size in steps
    ]


def has(flow, **expected):
    assert {name: flow[name] for name in expected} == pytest.approx(expected, rel=1e-5)


def test_there_are_248_in_the_reports_order_and_the_docs_list_them():
    assert len(set(NAMES)) == len(FEATURES) == 248
    known = {
        3: "min_iat",
        31: "total_packets_a_b",
        62: "fin_pkts_sent_a_b",
        153: "min_data_wire_a_b",
    }
    known |= {195: "min_iat_a_b", 210: "bulk_transitions", 219: "fft_1", 248: "fft_b_a_10"}
    assert {number: NAMES[number - 1] for number in known} == known
    page = (Path(__file__).parents[1] / "docs/moore.md").read_text()
    listed = re.findall(r"^\| (\d+) \| `(\w+)`", page, re.MULTILINE)
    assert listed == [(str(number), name) for number, name in enumerate(NAMES, 1)]


STEP = st.tuples(st.booleans(), st.integers(0, 3000), st.integers(0, 1400))


@given(st.lists(STEP, max_size=120))
def test_sizes_and_times_are_described_as_numpy_does(moore, steps):
    steps = [(False, 0, 5), *steps]
    (flow,) = moore(datagrams(steps))
    replies, pauses, sizes = map(np.array, zip(*steps, strict=True))
    times = np.cumsum(pauses) / 1000
    for way, rows in (("", replies | True), ("_a_b", ~replies), ("_b_a", replies)):
        series = {"data_wire": sizes[rows] + 42, "data_ip": sizes[rows] + 28}
        series |= {"data_control": sizes[rows] * 0 + 8, "iat": np.diff(times[rows])}
        for name, values in series.items():
            found = [flow[f"{s}_{name}{way}"] for s in "min q1 med q3 max mean var".split()]
            if len(values):
                expected = [*np.percentile(values, range(0, 101, 25)), values.mean(), values.var()]
                assert found == pytest.approx(expected, rel=1e-5, abs=1e-9)
            else:
                assert found == [None] * 7

        gaps = series["iat"][:64]
        ranked = [flow[f"fft{way}_{rank}"] for rank in range(1, 11)]
        cycles = [round(math.tan(one) * len(gaps)) for one in ranked if one is not None]
        assert len(set(cycles)) == min(len(gaps) // 2, 10)
        if cycles:
            strengths = np.abs(np.fft.rfft(gaps))
            assert strengths[cycles] == pytest.approx(sorted(strengths[1:])[::-1][:10], abs=1e-5)

        loads = np.bincount(
            np.cumsum(pauses)[rows] // 1000, 8 * series["data_ip"], int(times[-1]) + 1
        )
        rate = loads.max() and loads.max() * np.log(np.exp(loads / loads.max()).mean())
        assert flow[f"effective_bandwidth{way}"] == pytest.approx(rate, rel=1e-5)


def test_udp_has_counts_and_ports_but_no_tcp_figures(moore):
    (flow,) = moore(datagrams([(0, 0, 5), (1, 10, 5), (0, 10, 5)]))
    has(flow, server_port=7, client_port=999, total_packets_a_b=2, total_packets_b_a=1)
    assert {flow[name] for name in NAMES[32:152]} == {None}


def test_bulk_and_idle_time(moore):
    steps = [(0, 0, 9), *[(1, 100, 9)] * 3, (0, 100, 0), *[(1, 100, 9)] * 2, (0, 2400, 9)]
    (flow,) = moore(datagrams([*steps, *[(0, 250, 9)] * 4]))
    has(flow, connection_duration=4, bulk_transitions=3, time_spent_in_bulk=1.5, percent_bulk=37.5)
    has(flow, time_spent_idle=2.4, percent_idle=60)


def test_time_since_the_last_connection_is_for_each_pair_of_hosts(moore):
    packets = beacon_packets(2) + beacon_packets(1, start=START + 150, src=PEER, dst=HOST)
    flows = moore(packets + beacon_packets(1, start=START + 160, dst="203.0.113.10"))
    assert [flow["time_since_last_connection"] for flow in flows] == [None, 120, 30, None]


def test_a_plain_connection(moore):
    options = b"\x02\x04\x05\xb4\x03\x03\x02\x04\x02"
    (flow,) = moore(
        Connection(seq=2**32 - 99).open(options=options).exchange().close().packets, snap=96
    )
    has(flow, total_packets_a_b=6, ack_pkts_sent_a_b=5, pure_acks_sent_a_b=3, min_data_control=20)
    has(flow, unique_bytes_sent_a_b=300, ttl_stream_length_a_b=300, missed_data_a_b=0)
    has(flow, mss_requested_b_a=1460, adv_wind_scale_b_a=2, req_sack_a_b=1, req_1323_ts_a_b=0)
    has(flow, max_win_adv_a_b=32768, initial_window_bytes_b_a=180, truncated_data_a_b=258)
    has(flow, rtt_samples_a_b=3, rtt_avg_a_b=10, rtt_from_3whs_b_a=10, throughput_a_b=3750)
    has(flow, max_data_control=32, rexmt_data_pkts_a_b=0)
    assert flow["min_retr_time_a_b"] is None


def test_a_loss_and_its_repair(moore):
    call = Connection().open()
    for _ in range(4):
        call.send(0, "A", 100)
    for _ in range(3):
        call.send(1, "A", ack=1001)
    (flow,) = moore(call.send(0, "A", 100, seq=1001).send(1, "A").packets)
    has(flow, rexmt_data_pkts_a_b=1, rexmt_data_bytes_a_b=100, unique_bytes_sent_a_b=400)
    has(flow, duplicate_acks_a_b=3, triple_dupacks_a_b=1, segs_cum_acked_a_b=3)
    has(flow, post_loss_acks_a_b=1, max_retrans_a_b=1, min_retr_time_a_b=70)
    assert flow["ttl_stream_length_a_b"] is None


def test_a_mirror_ports_tunnel_changes_nothing(moore):
    packets = beacon_packets(2)
    assert moore(rewrapped(packets, TUNNELS["ERSPAN II"][1])) == moore(packets)


def test_segments_in_reverse_order_are_counted_however_many(moore):
    call = Connection().open()
    for number in reversed(range(5000)):
        call.send(0, "A", 1, after=0, seq=1001 + 2 * number)
    has(moore(call.packets)[0], outoforder_pkts_a_b=4999, unique_bytes_sent_a_b=5000)


def test_a_model_of_them_scores_captures_and_exports_and_refuses_logs(write, tmp_path, run):
    quiet = [one for n in range(40) for one in datagrams([(0, 70_000 * n, n)])]
    capture = write(pcap(sorted(beacon_packets(40, src="10.0.0.8") + quiet)), "a.pcap")
    run("flows", capture, "--features", "moore", "-o", export := tmp_path / "flows.csv")
    head, *rows = export.read_text().splitlines()
    labelled = [
        f"{head},label",
        *(f"{r},{'Malicious' if '10.0.0.8' in r else 'Benign'}" for r in rows),
    ]
    recipe = write('features = ["moore"]\ndetectors = ["xgboost"]\n', "recipe.toml")
    model = tmp_path / "moore.model"
    table = write("\n".join(labelled), "labelled.csv")
    run("train", table, "--label", "label", "--recipe", recipe, "--output", model)
    scores = [
        botsieve.score(one, models=model, verdicts=True).verdicts["score"]
        for one in (capture, export)
    ]
    assert scores[0] == scores[1]
    assert sum(score > 0.5 for score in scores[0].to_pylist()) == 40
    with pytest.raises(SourceError, match="the model or its features need packets"):
        botsieve.score(write(small_log()), models=model)


def test_very_long_flows_are_described_by_their_first_packets(write):
    calls = [pcap(datagrams([(0, 0, 5)]))[24:], pcap(Connection().send(0, "A", 5).packets)[24:]]
    path = write(pcap([]) + b"".join(calls) * 270_000, "a.pcap")
    flows = botsieve.read_flows(path, features="moore").to_pydict()
    assert (flows["src_packets"], flows["total_packets_a_b"]) == ([270_000] * 2, [262_144] * 2)
    assert flows["rexmt_data_pkts_a_b"] == [None, 262_143]
