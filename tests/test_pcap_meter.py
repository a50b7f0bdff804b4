"""How packets become flows: roles, states, time-outs, saved state and bounds."""

import io
import random
from itertools import pairwise

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import botsieve
from botsieve import Wanted
from botsieve.archive import read_archive, write_archive
from botsieve.reading.logfile import LogFile
from botsieve.schema import FLOW_COLUMNS
from botsieve_plugins.sources.pcap import Pcap, meter
from packets import (
    HOST,
    PEER,
    START,
    Connection,
    beacon_packets,
    ethernet,
    icmp,
    long_connection_packets,
    pcap,
    pcapng,
    rough_connection,
    tcp,
    udp,
)


@pytest.fixture
def read(write):
    def read(packets, *names):
        flows = botsieve.read_flows(write(pcap(packets), "a.pcap")).select(names).to_pylist()
        return [tuple(row.values()) if names[1:] else row[names[0]] for row in flows]

    return read


def talk(script, call=None):
    """`>S <SA`: flags from the caller and from the called. `+` adds payload."""
    call = call or Connection()
    for word in script.split():
        call.send("><".index(word[0]), word[1:].rstrip("+"), 10 * word.endswith("+"))
    return call


def at(times, packet):
    return [(START + time, ethernet(packet)) for time in times]


OPEN = ">S <SA >A >A+ <A+"
STATES = {
    ">S": "S0", ">S <RA": "REJ", ">S >R": "RSTOS0", ">S >A >R": "OTH", ">S >FA": "SH",
    "<SA <RA": "RSTRH", "<SA <FA": "SHR", "<SA": "OTH", ">A+ <A": "OTH", ">A+ >FA <FA": "SF",
    ">S <SA >R": "RSTO", ">S <SA >R <R": "REJ", OPEN: "S1", f"{OPEN} >FA": "S2",
    f"{OPEN} <FA": "S3", f"{OPEN} >FA <FA >A": "SF", f"{OPEN} >RA": "RSTO", f"{OPEN} <RA": "RSTR",
    f"{OPEN} >FA <FA >R": "SF", f"{OPEN} >FA >R <FA": "SF", f"{OPEN} >FA <R": "RSTR",
    "<SA >A >A+": "S1",
}  # fmt: skip


@pytest.mark.parametrize("script", STATES)
def test_states_are_zeeks(read, script):
    assert read(talk(script).packets, "src_ip", "state") == [(HOST, STATES[script])]


def test_the_originator_is_found_when_the_start_is_missed_or_swapped(read):
    syn, *rest = talk(OPEN, Connection(dport=7777)).packets
    assert read(rest, "src_ip", "state") == [(HOST, "S1")]
    assert read([rest[0], syn, *rest[1:]], "src_ip", "state") == [(HOST, "S1")]
    assert read(at([0], udp(PEER, 53, HOST, 999)), "src_ip", "state") == [(HOST, "SHR")]
    assert read(at([0], udp(HOST, 67, "255.255.255.255", 68)), "src_ip") == [HOST]
    assert read(at([0], udp(PEER, 123, HOST, 123, b"\x24" + bytes(47))), "src_ip") == [HOST]


def test_icmp_requests_pair_with_their_replies_and_errors_do_not(read):
    messages = [(HOST, PEER, 8), (PEER, HOST, 0), (HOST, PEER, 3, 3), (PEER, HOST, 3, 3)]
    packets = [(START, ethernet(icmp(*message))) for message in messages]
    assert read(packets, "src_port", "dst_port", "dst_packets") == [(8, 0, 1), *[(3, 3, 0)] * 2]


@pytest.mark.parametrize(
    ("packet", "times", "expected"),
    [
        (tcp(HOST, 999, PEER, 80, "S"), [0, 1, 3, 7, 15], [3, 1, 1]),
        (tcp(HOST, 999, PEER, 80, "A"), [0, 299, 598, 899], [3, 1]),
        (udp(HOST, 999, PEER, 7), [0, 59, 118, 179], [3, 1]),
        (udp(HOST, 999, PEER, 53), [0, 9, 19, 41, 52], [3, 1, 1]),
        (icmp(HOST, PEER), [0, 7200, 14_400, 14_401], [1, 1, 2]),
    ],
    ids=["attempt", "tcp", "udp", "dns", "sparse"],
)
def test_time_outs_are_zeeks(read, packet, times, expected):
    assert read(at(times, packet), "src_packets") == expected


def test_ssh_may_be_silent_for_an_hour(read):
    for port, flows in ((22, 1), (80, 2)):
        assert (
            len(read(Connection(dport=port).open().exchange(after=3500).packets, "state")) == flows
        )


def test_a_closed_connection_waits_five_seconds_and_its_ports_can_be_used_again(read):
    call = Connection().open().close().send(1, "A", after=4).send(1, "A", after=2)
    assert read(call.packets, "dst_packets", "duration") == [(3, 0.04), (1, 0)]
    assert read(talk(">S <RA >S <RA").packets, "state") == ["REJ", "REJ"]
    again = Connection().open().packets + Connection(START + 1, seq=9).open().packets
    assert read(again, "state") == ["S1", "S1"]


@pytest.mark.parametrize("stray", [-(10**9), 10**9])
def test_one_wrong_time_ends_no_other_flow(read, stray):
    packets = long_connection_packets(4)
    packets[6:6] = at([stray], udp(HOST, 1, PEER, 2))
    assert sorted(read(packets, "state")) == ["S0", "SF"]


def test_a_clock_that_is_set_back_splits_no_later_flow(read):
    assert read(beacon_packets(3) + beacon_packets(3, start=10**6), "state") == ["SF"] * 6


def test_flows_go_on_in_the_next_file_whatever_its_name_and_format(write, tmp_path):
    packets = sorted(long_connection_packets(9, sport=999) + beacon_packets(3))
    whole = botsieve.read_flows(write(pcap(packets), "whole.pcap"))
    for name, writer, start in (("z.pcap", pcap, 0), ("b.pcapng", pcapng, 7), ("a0", pcap, 14)):
        write(writer(packets[start : start + 7 if start < 14 else None]), f"ring/{name}")
    write(pcap([]), "ring/just-opened.pcap")
    assert botsieve.read_flows(tmp_path / "ring") == whole


def test_a_second_copy_of_a_capture_is_left_out(write, tmp_path):
    write(pcap(beacon_packets(5)), "a.pcap"), write(pcapng(beacon_packets(5)), "a.pcapng")
    summary = botsieve.score(tmp_path).summary
    assert (summary.flows, summary.duplicates) == (5, 5)


WANTED = Wanted(("start", *sorted(Pcap.measures)), tuple(FLOW_COLUMNS))


def metered(folder, parts, **options):
    """Reads each part as a file, with a new source that starts from the last one's saved state."""
    source, batches = Pcap(**options), []
    for packets in parts:
        (path := folder / "part.pcap").write_bytes(pcap(packets))
        source.begin(b"", WANTED)
        batches += [batch for work in source.read(LogFile(str(path))) for batch in work().batches]
        write_archive(
            saved := io.BytesIO(), {"format": "x", "format_version": 1, "s": source.get_state()}
        )
        (source := Pcap(**options)).set_state(read_archive(saved, "x", 1)["s"])
    early = sum(map(len, batches))
    return pa.Table.from_batches(batches + list(iter(source.flush, None))), early, source


def busy_traffic():
    draw = random.Random(1)
    calls = [rough_connection(draw, start=START + n, sport=40_000 + n) for n in range(12)]
    return sorted([*(one for call in calls for one in call), *at(range(99), udp(HOST, 1, PEER, 2))])


BUSY = busy_traffic()


@settings(max_examples=15)
@given(st.lists(st.integers(0, len(BUSY)), max_size=2), st.sampled_from([8, 1000]))
def test_where_files_end_and_restarts_change_nothing(tmp_path, cuts, max_flows):
    edges = [0, *sorted(cuts), len(BUSY)]
    outcomes = []
    for parts in ([BUSY], [BUSY[start:stop] for start, stop in pairwise(edges)]):
        flows, early, source = metered(tmp_path, parts, max_flows=max_flows)
        outcomes.append((repr(flows.to_pydict()), early, source.notes()))  # NaN is no NaN's equal.
    assert outcomes[0] == outcomes[1]


def test_flows_come_out_by_packet_time_in_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(meter, "BATCH_FLOWS", 4)
    flows, early, _ = metered(tmp_path, [beacon_packets(10)])
    assert (early, flows["src_port"].to_pylist()) == (9, list(range(50_000, 50_010)))


def test_a_syn_flood_sheds_its_own_flows_and_loses_no_packet(tmp_path):
    flood = [(START + n / 1000, ethernet(tcp(PEER, n, HOST, 80, "S"))) for n in range(1, 2001)]
    call = long_connection_packets(3, period=0.5)
    flows, _, source = metered(tmp_path, [sorted(flood + call)], max_flows=400)
    assert flows["state"].to_pylist().count("SF") == 1
    assert flows["state"].to_pylist().count("S0") == 2000 == len(flows) - 1
    assert 1900 <= source.shed()["open flows"] <= 1901


def test_a_full_packet_log_cuts_the_longest_flows_statistics_and_says_so(tmp_path):
    packets = sorted(long_connection_packets(99, 1, sport=999) + beacon_packets(2, 90))
    flows, _, source = metered(tmp_path, [packets], max_flows=16)
    counts = flows.select(["src_packets", "total_packets_a_b"]).to_pylist()
    assert [tuple(row.values()) for row in counts] == [(6, 6), (6, 6), (202, 21)]
    assert source.notes()["took statistics from only the first packets of {n} flow{s}"] == 1


def test_statistics_can_be_asked_for_between_files(write):
    source, packets = Pcap(), beacon_packets(2)
    for wanted, part in ((Wanted(("start",)), packets[:4]), (WANTED, packets[4:])):
        source.begin(b"", wanted)
        works = list(source.read(LogFile(str(write(pcap(part), "a.pcap")))))
    flows = pa.Table.from_batches([*works[0]().batches, source.flush()]).to_pydict()
    assert flows["src_packets"] == [6, 6]
    assert repr(flows["total_packets_a_b"]) == "[nan, 6.0]"
