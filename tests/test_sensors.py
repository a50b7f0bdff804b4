"""The same traffic leads to the same flows and findings, whichever program recorded it."""

import gzip
from collections import Counter

import pytest

import botsieve
import sensors
from packets import (
    HOST,
    PEER,
    START,
    Connection,
    beacon_packets,
    ethernet,
    long_connection_packets,
    pcap,
    udp,
)
from sensors import flows_of, saved

integration = pytest.mark.integration
ENDS = "proto", "src_ip", "src_port", "dst_ip", "dst_port"
COUNTS = "src_packets", "dst_packets", "src_bytes", "dst_bytes"


def one_port_beacon():
    """Further apart than softflowd waits after a FIN, or it would merge the calls itself."""
    calls = (Connection(START + 400 * n, seq=1000 + 7919 * n) for n in range(60))
    return [packet for call in calls for packet in call.open().exchange().close().packets]


BEACONS = {"beacon": 300, "one-port": 60}
"""Their calls. With 60, the first would score just at the bound of high; see docs/sensors.md."""
TRAFFIC = {
    "beacon": lambda: beacon_packets(BEACONS["beacon"]),
    "one-port": one_port_beacon,
    "long": long_connection_packets,
    "keep-alive": lambda: long_connection_packets(60, 120),
}


def call(time, n, peer=PEER, port=8080):
    return Connection(START + time, sport=40_000 + n, dst=peer, dport=port, seq=1000 + 7919 * n)


def retried(refused):
    """Three SYNs a call, as Windows sends them, at uneven times."""
    for n in range(100):
        one = call(100 * n + n * n % 60, n)
        for pause in (0, 0.5, 0.5) if refused else (0, 3, 6):
            one.send(0, "S", after=pause, seq=1000, options=b"\x02\x04\x05\xb4" * 2)
            if refused:
                one.send(1, "RA", seq=0, ack=1001)
        yield from one.packets


def far_peer(n):
    return f"{20 + n % 70}.{n * 37 % 256}.{n % 251}.9"


def udp_beacon():
    for n in range(80):
        yield START + 90 * n, ethernet(udp(HOST, 40_000 + n, PEER, 8080))
        yield START + 90 * n + 0.05, ethernet(udp(PEER, 8080, HOST, 40_000 + n))


MISCHIEF = {
    "udp": udp_beacon,
    "ipv6": lambda: beacon_packets(src="fd00::7", dst="2001:db8::9"),
    "dead": lambda: retried(False),
    "refused": lambda: retried(True),
    "scan": lambda: [call(0.7 * n, n, far_peer(n), 23).send(0, "S").packets[0] for n in range(900)],
    "spam": lambda: [
        packet
        for n in range(150)
        for packet in call(9 * n, n, far_peer(n), 25).open().exchange(900).close().packets
    ],
}


def capture_of(traffic, write):
    """With stray packets from outside, since the meters look at their clocks only on a packet."""
    packets = list((TRAFFIC | MISCHIEF)[traffic]())
    for n, time in enumerate(range(START - 7, int(packets[-1][0]) + 20, 20)):
        stray = udp(f"198.51.{n // 250}.{1 + n % 250}", 40_000, "10.0.0.1", 30_000 + n)
        packets.append((time, ethernet(stray)))
    return write(pcap(sorted(packets)), "capture.pcap")


def ra(options):
    def printed(capture):
        binary = capture.with_suffix(".argus")
        binary = binary if binary.exists() else sensors.argus(capture)
        text = sensors.run("ra", "-r", binary, *options.split())
        return saved(capture.with_suffix(".ra"), text)

    return printed


def nfdump(form):
    def printed(capture):
        folder = capture.with_suffix(".nfpcapd")
        folder = folder if folder.exists() else sensors.nfpcapd(capture)
        return saved(
            capture.with_suffix(".txt"), sensors.run("nfdump", "-R", folder, *form.split())
        )

    return printed


RECORDERS = {
    "suricata": sensors.suricata,
    "argus": sensors.argus,
    "ra flags": ra("-n -u -Z b -c , -s +dur +spkts +sbytes"),
    "ra padded": ra("-s +dur +spkts +sbytes"),
    "netflow v5": lambda capture: sensors.softflowd(capture, 5),
    "netflow v9": lambda capture: sensors.softflowd(capture, 9),
    "ipfix": lambda capture: sensors.softflowd(capture, 10),
    "nfpcapd": sensors.nfpcapd,
    "nfdump json": nfdump("-o json"),
    "nfdump csv": nfdump("-o csv"),
}


def findings(path):
    return [
        (alert["host"], alert["severity"], [(p["ip"], p["port"]) for p in alert["peers"]])
        for alert in botsieve.score(path).alerts
    ]


@integration
@pytest.mark.parametrize("recorder", RECORDERS)
@pytest.mark.parametrize("traffic", TRAFFIC)
def test_real_sensors_give_the_captures_flows_and_alerts(write, traffic, recorder):
    capture = capture_of(traffic, write)
    recorded = RECORDERS[recorder](capture)
    columns = *ENDS, *COUNTS, "state"
    assert flows_of(recorded, *columns) == flows_of(capture, *columns)
    expected = findings(capture)
    is_beacon = traffic in BEACONS
    assert [(host, peers) for host, _, peers in expected] == [(HOST, [(PEER, 8080)])] * is_beacon
    assert findings(recorded) == expected


@integration
@pytest.mark.parametrize("traffic", MISCHIEF)
def test_other_mischief_names_the_same_host_and_port_from_each_sensor(write, traffic):
    def named(path):
        return [(host, {port for _, port in peers}) for host, _, peers in findings(path)]

    capture = capture_of(traffic, write)
    assert len(expected := named(capture)) == 1
    for recorder in "suricata", "argus", "netflow v9":
        assert named(RECORDERS[recorder](capture)) == expected, recorder


@integration
@pytest.mark.parametrize(
    "printed",
    [ra(""), nfdump("-q -N -6 -o fmt:%ts,%td,%pr,%sa,%sp,%da,%dp,%pkt,%byt,%fl")],
    ids=["ra's default columns", "nfdump without flags"],
)
@pytest.mark.parametrize("traffic", TRAFFIC)
def test_logs_with_fewer_columns_still_tell_a_beacon_from_one_connection(write, traffic, printed):
    capture = capture_of(traffic, write)
    path = printed(capture)
    if path.suffix == ".txt":
        path.write_text(sensors.nfdump_csv([], flags=False) + path.read_text())
    calls = flows_of(path, "src_ip", "dst_ip").count((HOST, PEER))
    # Without flags, a close that follows a pause looks like a short connection of its own.
    assert calls == BEACONS[traffic] if traffic in BEACONS else 1 <= calls <= 2
    assert [host for host, *_ in findings(path)] == [host for host, *_ in findings(capture)]


@pytest.fixture(params=["argus", "nfcapd"])
def binary(request, write):
    """A binary file of 5 connections."""
    capture = write(pcap(beacon_packets(5, period=10, start=START + 110)), "capture.pcap")
    if request.param == "argus":
        return sensors.argus(capture)
    (path,) = sensors.nfpcapd(capture).iterdir()
    return path


@integration
def test_binary_files_may_have_any_name_and_be_packed_or_piped(binary, write, run):
    expected = flows_of(binary)
    assert len(expected) == 5
    for name in ("-w x", "a b;$(c)'.gz", "cisco:x::0:9", "a:b"):
        assert flows_of(write(binary.read_bytes(), f"in/{name}")) == expected
    packed = gzip.compress(binary.read_bytes())
    assert flows_of(write(packed, "packed")) == expected
    assert "Read 5 flows" in run("score", "-", stdin=packed).stderr


@integration
def test_a_cut_binary_file_gives_what_it_holds(binary, write, run):
    result = run("score", write(binary.read_bytes()[: -200 if "argus" in binary.name else -100]))
    assert "Read 4 flows" in result.stderr or "Read 5 flows" in result.stderr


@integration
def test_a_damaged_binary_file_fails_with_the_programs_words(binary, write, run):
    result = run("score", write(binary.read_bytes()[:40] + b"\xff" * 3000), status=1)
    assert "could not read" in result.stderr


@pytest.mark.parametrize(
    ("start", "package"),
    [(b"\x83\x10\0\x20\0\0\0\0\xe5\x71\x2d\xcb", "argus-client"), (b"\x0c\xa5\x02\0", "nfdump")],
)
def test_without_its_program_a_binary_file_says_what_to_install(
    write, run, monkeypatch, start, package
):
    monkeypatch.setenv("PATH", "")
    result = run("score", write(start + bytes(200), "flows"), status=1)
    assert f"install the package {package}" in " ".join(result.stderr.split())


def totals(flows):
    """Packets and bytes from each end to each other, however they were cut into flows."""
    packets, sizes = Counter(), Counter()
    for flow in flows:
        for src, dst in (("src", "dst"), ("dst", "src")):
            ports = (flow[f"{src}_port"], flow[f"{dst}_port"]) * (flow["proto"] != "icmp")
            key = flow["proto"], flow[f"{src}_ip"], flow[f"{dst}_ip"], ports
            packets[key] += flow[f"{src}_packets"]
            sizes[key] += flow[f"{src}_bytes"]
    return +packets, +sizes


# docs/sensors.md explains each of these.
OTHER_FLOWS = {
    ("icmp", "eve.json"), ("icmp6", "argus.csv"), ("wikipedia", "eve.json"),
    *(("pop3-basic", name) for name in ("argus.csv", "eve.json", "nfdump.csv", "nfdump.json")),
}  # fmt: skip
LINK_BYTES = {("irc-starttls", "argus.csv"): -14, ("irc-starttls", "eve.json"): 2}
LINK_BYTES["q-in-q", "argus.csv"] = 8
CASES = "ftp-cwd-navigation ftp-ftp-ipv6 icmp icmp6 irc-starttls pop3-basic q-in-q ssh-basic"


@pytest.mark.parametrize("name", ["argus.csv", "eve.json", "nfdump.csv", "nfdump.json"])
@pytest.mark.parametrize("case", [*CASES.split(), "tcp-padding", "wikipedia"])
def test_each_tools_records_agree_with_their_capture(data, case, name):
    capture = data / f"formats/zeek-pairs/{case}/capture.pcap"
    capture = capture if capture.exists() else data / f"formats/community-id/{case}.pcap"
    log = data / "formats/cross-tool" / case / name
    if (case, name) not in OTHER_FLOWS:
        assert Counter(flows_of(log, *ENDS)) == Counter(flows_of(capture, *ENDS))
    (packets, sizes), (true_packets, true_sizes) = totals(flows_of(log)), totals(flows_of(capture))
    if (case, name) == ("icmp", "eve.json"):
        del true_packets["icmp", "10.0.0.1", "10.0.0.2", ()]
    assert packets == true_packets
    padding = 0 if "nfdump" in name else 6
    for key, count in packets.items():
        assert (
            0 <= (sizes[key] - true_sizes[key]) / count - LINK_BYTES.get((case, name), 0) <= padding
        )


def test_every_public_argus_nfdump_and_eve_file_is_read(data):
    patterns = "**/*binetflow*", "**/argus.csv", "**/nfdump.*", "nfdump/*.out", "**/*eve.json*"
    folders = data / "sensors", data / "formats", data / "papers"
    paths = [path for folder in folders for glob in patterns for path in folder.glob(glob)]
    assert len(paths) >= 52
    for path in paths:
        summary = botsieve.score(path, local_nets=["0.0.0.0/0", "::/0"]).summary
        assert summary.flows, path
        assert not summary.skipped, path
