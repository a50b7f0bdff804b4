"""Capture files: their formats, what packets come wrapped in, and damage."""

import gzip
import struct
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet
import pytest

import botsieve
from botsieve.errors import SourceError
from packets import (
    HOST,
    PEER,
    START,
    Connection,
    beacon_packets,
    block,
    ethernet,
    fragments,
    icmp,
    ip,
    pcap,
    pcapng,
    tcp,
    udp,
)
from wrappings import COLLECTOR, LINKS, SWITCH, TUNNELS, VLAN, gre, rewrapped, vxlan

SIX = {"src": "fd00::7", "dst": "2001:db8::9"}
TRAFFIC = sorted(
    beacon_packets(3, start=START + 0.25)
    + Connection(START + 1, **SIX).open().exchange().close().packets
    + [(START + 2, ethernet(udp(HOST, 999, PEER, 53))), (START + 3, ethernet(icmp(HOST, PEER)))]
)
TOTALS = ["src_ip", "dst_ip", "dst_port", "src_packets", "src_bytes", "dst_packets", "dst_bytes"]


@pytest.fixture
def read(write):
    return lambda content, **options: botsieve.read_flows(write(content, "a.pcap"), **options)


@pytest.fixture
def summary(write):
    return lambda content: botsieve.score(write(content, "a.pcap")).summary


def totals(table):
    return [tuple(row.values()) for row in table.select(TOTALS).to_pylist()]


def timed(*packets):
    return pcap([(START + n / 100, ethernet(packet)) for n, packet in enumerate(packets)])


def test_flows_have_ip_bytes_each_way(read):
    flows = read(pcap(TRAFFIC))
    assert totals(flows) == [
        (HOST, PEER, 8080, 6, 540, 3, 300),
        (*SIX.values(), 8080, 6, 660, 3, 360),
        (HOST, PEER, 53, 1, 48, 0, 0),
        (HOST, PEER, 0, 1, 44, 0, 0),
        *[(HOST, PEER, 8080, 6, 540, 3, 300)] * 2,
    ]
    first = flows.to_pylist()[0]
    assert (first["start"].timestamp(), first["duration"]) == (START + 0.25, 0.07)
    assert flows["proto"].to_pylist()[1:4] == ["tcp", "udp", "icmp"]


SPELLINGS = {
    "big-endian": lambda p: pcap(p, order=">"),
    "nanoseconds": lambda p: pcap(p, nano=True),
    "short snap length": lambda p: pcap(p, snap=68),
    "gzip": lambda p: gzip.compress(pcap(p)),
    "pcapng": pcapng,
    "big-endian pcapng": lambda p: pcapng(p, order=">", resolution=9),
    "binary ticks": lambda p: pcapng(p, resolution=128 + 30),
    "joined with cat": lambda p: pcap(p[:4]) + pcap(p[4:], order=">", nano=True),
    "two sections": lambda p: (
        pcapng(p[:4]) + block(5, bytes(99)) + pcapng(rewrapped(p[4:], bytes), 101, ">", 9)
    ),
    "a VLAN one way": lambda p: pcap(
        [(t, f[:12] + VLAN * (n % 2) + f[12:]) for n, (t, f) in enumerate(p)]
    ),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_each_file_format_gives_the_same_flows(read, name):
    assert read(SPELLINGS[name](TRAFFIC)) == read(pcap(TRAFFIC))


@pytest.mark.parametrize("name", LINKS | TUNNELS)
def test_each_wrapping_gives_the_same_flows(read, name):
    link, wrap = (LINKS | TUNNELS)[name]
    assert read(pcap(rewrapped(TRAFFIC, wrap), link)) == read(pcap(TRAFFIC))


def test_a_capture_may_be_piped(run, read, tmp_path):
    run("flows", "-", "-o", tmp_path / "f.parquet", stdin=gzip.compress(pcapng(TRAFFIC)))
    assert totals(pyarrow.parquet.read_table(tmp_path / "f.parquet")) == totals(read(pcap(TRAFFIC)))


def test_tunnels_can_be_left_wrapped(read, write):
    config = write("[sources.pcap]\nunwrap = false\n", "botsieve.toml")
    flows = read(timed(vxlan(ethernet(icmp(HOST, PEER)))), config=config)
    assert totals(flows) == [(SWITCH, COLLECTOR, 4789, 1, 94, 0, 0)]


def test_a_tunnel_that_holds_rubbish_is_a_flow_itself(read):
    flows = read(pcap([(START, gre(b"\x08\x00", b"\x11" * 40))]))
    assert totals(flows) == [(SWITCH, COLLECTOR, 0, 1, 64, 0, 0)]


@pytest.mark.parametrize(("ends", "at"), [((HOST, PEER), 2), (SIX.values(), 4)])
def test_an_offloaded_length_of_zero_is_taken_from_the_frame(read, ends, at):
    source, target = ends
    packet = tcp(source, 50_000, target, 80, "A", size=9000)
    offloaded = ethernet(packet[:at] + bytes(2) + packet[at + 2 :])
    assert read(pcap([(START, offloaded)], snap=96))["src_bytes"].to_pylist() == [len(packet)]


def test_ipv6_extension_headers_are_stepped_over(read):
    packet = ip(*SIX.values(), 0, b"\x11" + bytes(7) + udp(SIX["src"], 9, SIX["dst"], 7)[40:])
    assert totals(read(timed(packet))) == [(*SIX.values(), 7, 1, 76, 0, 0)]


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 2, 1, 0), (2, 0, 3, 1)])
@pytest.mark.parametrize(("ends", "size"), [((HOST, PEER), 108), (SIX.values(), 136)])
def test_fragments_count_as_one_packet(read, summary, order, ends, size):
    source, target = ends
    parts = fragments(udp(source, 999, target, 7, bytes(80)))
    capture = timed(*[parts[n] for n in order] * 2)
    assert totals(read(capture)) == [(source, target, 7, 2, 2 * size, 0, 0)]
    assert "joined 6 IP fragments to the first" in str(summary(capture))


def test_a_fragmented_tunnel_counts_the_packet_inside_once(read):
    parts = fragments(vxlan(ethernet(udp(HOST, 999, PEER, 7, bytes(200)))), 96)
    assert totals(read(timed(*parts))) == [(HOST, PEER, 7, 1, 228, 0, 0)]


def test_the_summary_says_why_each_packet_joined_no_flow(summary, caplog):
    syn = tcp(HOST, 1, PEER, 2, "S")
    frames = [ethernet(syn), ethernet(bytes(28), b"\x08\x06"), ethernet(syn)[:40]]
    frames += [ethernet(b"\x41" + syn[1:]), ethernet(fragments(udp(HOST, 1, PEER, 2))[1])]
    capture = pcap([(START, frame) for frame in [*frames, gre(b"\x08\x00", syn), frames[0]]])
    assert summary(capture[:-1]).reading() == (
        "Read 1 flow from 1 file; skipped 3 bad records (1 with too short a snap length, "
        "1 with a malformed header, 1 cut off); passed over 1 other record (1 not IP); "
        "took 1 packet out of tunnels; passed over 1 IP fragment with no first"
    )
    assert "a.pcap:4: skipped: its headers are malformed" in caplog.text


@pytest.mark.parametrize(("writer", "at"), [(pcap, 8), (pcapng, 4)])
@pytest.mark.parametrize("length", [0xFFFFFFF0, 0x00F00000, 0x8000])
def test_reading_goes_on_after_a_damaged_length(read, summary, writer, at, length):
    at += len(writer(TRAFFIC[:5]))
    damaged = writer(TRAFFIC)[:at] + struct.pack("<I", length) + writer(TRAFFIC)[at + 4 :]
    assert read(damaged) == read(writer(TRAFFIC[:5] + TRAFFIC[6:]))
    assert summary(damaged).skipped == 1


@pytest.mark.parametrize("writer", [pcap, pcapng])
@pytest.mark.parametrize("tail", [b"\1", bytes(5000)], ids=["cut", "zeros"])
def test_a_broken_end_costs_one_record(read, summary, writer, tail):
    assert read(writer(TRAFFIC) + tail) == read(writer(TRAFFIC))
    assert summary(writer(TRAFFIC) + tail).skipped == 1


def test_a_capture_of_no_packets_has_no_flows(read):
    assert len(read(pcap([]))) == len(read(pcapng([]))) == 0


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pcap(TRAFFIC, 189), r"its link type, 189, is not one that botsieve reads \(Ethernet"),
        (pcapng(TRAFFIC, 189), r"no flow among its 38 records \(38 of link type 189\)"),
        (pcap(TRAFFIC, snap=30), "no record is usable .* not captured whole"),
        (pcap(TRAFFIC)[:20], "cut off within its header"),
        (pcapng([]) + block(1, bytes(8)) * 4096, "more than 4,096 interfaces"),
    ],
    ids=range(5),
)
def test_an_unusable_capture_fails_with_the_cause(read, content, message):
    with pytest.raises(SourceError, match=message):
        read(content)


def test_logs_do_not_import_the_meter(office):
    code = "import sys, botsieve; botsieve.read_flows(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, office], text=True).split()
    assert "botsieve_plugins.sources.pcap" in modules
    assert not [name for name in modules if ".pcap." in name or name.endswith("moore.measure")]


def test_fuzzing_with_bounds_checks_finds_no_fault(pytestconfig):
    cache = pytestconfig.cache.mkdir("bounds-checked")
    command = [sys.executable, Path(__file__).with_name("fuzz_packets.py"), cache, "1"]
    assert subprocess.check_output([*command, "--cases", "500"]) == b"500 cases, no fault\n"
