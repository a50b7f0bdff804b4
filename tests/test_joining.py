"""How slices and one-way halves become flows."""

import io
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from botsieve import Block, Wanted
from botsieve.archive import read_archive, write_archive
from botsieve.schema import FLOW_COLUMNS
from botsieve_plugins.sources.argus import Argus
from botsieve_plugins.sources.netflow import Netflow
from botsieve_plugins.sources.records import assembly, joiner
from sensors import HOST, PEER, START, Half, argus_log, argus_record, nfdump_csv

WANTED = Wanted(tuple(name for name in FLOW_COLUMNS if "local" not in name), ("label",))
HOUR = 3600


def begun(log):
    source = Argus() if log.startswith("StartTime") else Netflow()
    source.begin(log.encode(), WANTED)
    return source


def feed(source, text):
    parsed = source.parse(Block.of(text.encode()))()
    assert not parsed.skipped
    return [source.join(batch) for batch in parsed.batches]


def rows(batches):
    return [row for batch in batches for row in batch.to_pylist()]


def joined(log, *columns):
    source = begun(log)
    flows = rows([*feed(source, log), *iter(source.flush, None)])
    return [tuple(flow[name] for name in columns) for flow in flows] if columns else flows


def both(halves):
    return [half for call in halves for half in (call, call.reply())]


def slices(count, every, lasts):
    """One connection's halves."""
    flags = ["...AP.S.", *["...AP..."] * (count - 2), "...AP..F"]
    return both(Half(n * every, lasts, flags=flags[n]) for n in range(count))


@pytest.mark.parametrize("flags", [True, False])
@pytest.mark.parametrize(("every", "lasts"), [(60, 59), (1800, 1790)])
def test_slices_of_a_busy_connection_are_one_flow(flags, every, lasts):
    log = nfdump_csv(slices(10, every, lasts), flags)
    assert joined(log, "duration", "src_packets", "dst_bytes") == [(9 * every + lasts, 50, 5000)]


@pytest.mark.parametrize("flags", [True, False])
def test_keep_alives_cut_by_the_idle_time_out_are_one_flow(flags):
    idle = (Half(120 * n, 0, flags="...A....", packets=1, size=52) for n in range(1, 30))
    assert len(joined(nfdump_csv(both([Half(flags="...AP.S."), *idle]), flags))) == 1


def test_slices_that_repeat_earlier_flags_are_one_flow():
    halves = both(Half(60 * n, 59, flags="...AP.S.") for n in range(10))
    assert joined(nfdump_csv(halves), "state") == [("S1",)]


@pytest.mark.parametrize(
    "states", [("SPA_SPA", "PA_PA", "FPA_FPA"), ("CON", "CON", "FIN"), ("sSE", "E", "EfF")]
)
@pytest.mark.parametrize("every", [5, 120])
def test_argus_status_records_are_one_flow(states, every):
    middle = [states[1]] * 20
    lines = [argus_record(n * every, 4, s) for n, s in enumerate([states[0], *middle, states[2]])]
    assert joined(argus_log(lines), "src_packets", "state") == [(110, "SF")]


@pytest.mark.parametrize("period", [7, 60, 400, 3 * HOUR])
@pytest.mark.parametrize(
    "log",
    [
        lambda times: nfdump_csv(both(map(Half, times))),
        lambda times: nfdump_csv(both(map(Half, times)), flags=False),
        lambda times: nfdump_csv(h for t in times for h in (Half(t).reply(), Half(t))),
        lambda times: nfdump_csv(Half(t, 0, flags="......S.", packets=1, size=60) for t in times),
        lambda times: nfdump_csv((Half(t, 0, packets=1, size=60) for t in times), flags=False),
        lambda times: argus_log(map(argus_record, times)),
        lambda times: argus_log(argus_record(t, state="FIN") for t in times),
        lambda times: argus_log(argus_record(t, 0, "RST", counts=(2, 134, 74)) for t in times),
        lambda times: argus_log(argus_record(t, 0, "REQ", counts=(1, 74, 74)) for t in times),
    ],
)
def test_a_beacon_from_one_port_stays_many_flows(log, period):
    times = range(0, 20 * period, period)
    flows = joined(log(times))
    assert [flow["start"].timestamp() - START for flow in flows] == list(times)
    assert len({(flow["src_ip"], flow["dst_packets"], flow["state"]) for flow in flows}) == 1


def test_replies_that_come_several_calls_late_find_their_own():
    calls = [Half(10 * n, packets=5 + n) for n in range(5)]
    flows = joined(nfdump_csv(calls + [c.reply() for c in calls]), "src_packets", "dst_packets")
    assert sorted(flows) == [(n, n) for n in range(5, 10)]


@pytest.mark.parametrize(("period", "count"), [(30, 1), (61, 20)])
def test_udp_is_cut_at_zeeks_minute(period, count):
    assert len(joined(nfdump_csv(both(Half(period * n, proto=17) for n in range(20))))) == count


def test_an_endless_connection_comes_out_in_pieces_that_double():
    log = nfdump_csv(slices(200, 1800, 1799)[:-2])
    pieces = rows(feed(begun(log), log))
    assert [round(piece["duration"] / HOUR) for piece in pieces] == [6, 12, 24, 48]
    assert sum(flow["dst_packets"] for flow in joined(log)) == 5 * 199


def test_flows_come_out_once_the_log_has_moved_past_them():
    log = nfdump_csv(both([Half(), Half(1, proto=17), Half(2, src=(HOST, 2000), flags="...AP.S.")]))
    source = begun(log)
    assert not rows(feed(source, log))
    for at, expected in (
        (30, ["tcp SF"]),
        (70, []),
        (90, ["udp SF"]),
        (310, []),
        (330, ["tcp S1"]),
    ):
        flows = rows(feed(source, nfdump_csv([Half(at, dst=(PEER, 80))])))
        assert [f"{f['proto']} {f['state']}" for f in flows if f["dst_port"] == 8080] == expected


@pytest.mark.parametrize("jump", [-(10**8), 10**4, 10**8])
def test_a_stray_time_or_a_reset_clock_parts_no_halves(jump):
    call, stray = Half(), Half(jump, src=(HOST, 1))
    assert len(joined(nfdump_csv([call, stray, call.reply()]))) == 2
    after = [Half(jump, src=(HOST, port)) for port in range(2000, 2006)]
    assert len(joined(nfdump_csv([*both([call]), *after, *(h.reply() for h in after)]))) == 7


@pytest.fixture
def small_table(monkeypatch):
    monkeypatch.setattr(joiner, "MAX_OPEN_FLOWS", 8)
    monkeypatch.setattr(assembly, "_SPARE_TEXT_ROWS", 0)


def test_a_flood_loses_no_record_and_spares_open_connections(small_table):
    flood = [Half(1, 0, (PEER, port), (HOST, 80), "......S.", 1, 44) for port in range(2000, 2100)]
    first, *rest = both(slices(2, 5, 4)[::2])
    log = nfdump_csv([first, rest[0], *flood, *rest[1:]])
    source = begun(log)
    flows = rows([*feed(source, log), *iter(source.flush, None)])
    assert [flow["src_packets"] for flow in flows if flow["dst_port"] == 8080] == [10]
    assert len(flows) == 101
    assert source.shed() == {"open flows": 94}


HALVES = st.tuples(
    st.sampled_from([0, 0, 1, 1, 6, 50, 290, -20, 5000, 30_000, 10**7, -(10**7)]),
    st.sampled_from([0, 4, 300]),
    st.integers(50_000, 50_005),
    st.booleans(),
    st.sampled_from(["......S.", "...AP.S.", "...AP...", "...AP.SF", "...A.R..", "........"]),
    st.sampled_from([6, 6, 17]),
)


@given(st.lists(HALVES, min_size=1, max_size=60), st.sets(st.integers(1, 60)))
def test_cuts_and_restarts_change_nothing_and_every_packet_is_kept(small_table, drawn, cuts):
    now, halves = 0, []
    for step, lasts, port, back, flags, proto in drawn:
        now += step
        half = Half(now, lasts, (HOST, port), flags=flags, proto=proto)
        halves.append(half.reply() if back else half)
    header, *lines = nfdump_csv(halves).splitlines()
    lines = [f"{header},label\n", *(f"{line},{n}\n" for n, line in enumerate(lines))]
    log = "".join(lines)
    source, batches = begun(log), []
    for first, stop in pairwise([0, *sorted(cuts), 100]):
        batches += feed(source, "".join(lines[first:stop]))
        stored = io.BytesIO()
        write_archive(stored, {"format": "test", "format_version": 1, "state": source.get_state()})
        source = begun(log)
        source.set_state(read_archive(stored, "test", 1)["state"])
    flows = rows([*batches, *iter(source.flush, None)])
    assert flows == joined(log)
    assert sum(flow["src_packets"] + flow["dst_packets"] for flow in flows) == 5 * len(halves)
    for flow in flows:
        assert halves[int(flow["label"])].proto == {"tcp": 6, "udp": 17}[flow["proto"]]
