import json

import pytest

import botsieve
from botsieve.errors import SourceError
from sensors import HOST, PEER, START, Half, clock, flows_of, nfdump_csv

CALL = Half()
ECHO = Half(10, 0, (HOST, 0), (PEER, "8.0"), "........", 1, 84, 1)
HALVES = [
    CALL.reply(packets=4, size=340),
    CALL,
    ECHO,
    Half(10.01, 0, (PEER, 0), (HOST, "0.0"), "........", 1, 84, 1),
    Half(20, 0, ("2001:db8::1", 0), ("fd00::7", "1.4"), "........", 1, 108, 58),
    Half(30, 3, (HOST, 50_001), flags="......S.", packets=2, size=120),
]
COLUMNS = "at proto src_ip src_port dst_port src_packets dst_packets src_bytes dst_bytes state"
FLOWS = [
    (0, "tcp", HOST, 50_000, 8080, 5, 4, 500, 340, "SF"),
    (10, "icmp", HOST, 8, 0, 1, 1, 84, 84, "OTH"),
    (20, "icmp", "2001:db8::1", 1, 4, 1, 0, 108, 0, "OTH"),
    (30, "tcp", HOST, 50_001, 8080, 2, 0, 120, 0, "S0"),
]
SUMMARY = "Summary\nflows,bytes,packets,avg_bps,avg_pps,avg_bpp\n6,1236,14,0,0,88\n"
OLD_HEADER = "ts,te,td,sa,da,sp,dp,pr,flg,fwd,stos,ipkt,ibyt,opkt,obyt,in,out,cl\n"


def icmp_of(half):
    return tuple(map(int, half.dst[1].split("."))) if half.proto != 6 else None


def packed_port(half):
    return icmp[0] * 256 + icmp[1] if (icmp := icmp_of(half)) else half.dst[1]


def old_rows(halves, back="0,0"):
    names = {1: "ICMP", 6: "TCP", 58: "ICMP6"}
    return "".join(
        f"{clock(h.at)[:19]},{clock(h.at + h.lasts)[:19]},{h.lasts:.3f},{h.src[0]},{h.dst[0]},"
        f"{h.src[1]},{packed_port(h)},{names[h.proto]},{h.flags},0,0,{h.packets},{h.size},{back},"
        "0,0,    0.000\n"
        for h in halves
    )


def fast_csv(halves):
    header = "cnt,af,firstSeen,lastSeen,proto,srcAddr,srcPort,dstAddr,dstPort,flags,packets,bytes\n"
    return header + "".join(
        f"1,2,{(START + h.at) * 1000:.0f},{(START + h.at + h.lasts) * 1000:.0f},{h.proto},"
        f"{h.src[0]},{h.src[1]},{h.dst[0]},{packed_port(h)},{h.flags},{h.packets},{h.size}\n"
        for h in halves
    )


def objects(halves, prefix=""):
    for h in halves:
        times = {"first": h.at, "last": h.at + h.lasts}
        found = {prefix + key: clock(at, "%FT%T.%f")[:-3] for key, at in times.items()}
        found |= {"proto": h.proto, "in_packets": h.packets, "in_bytes": h.size, "note": '"{\\'}
        family = 6 if h.proto == 58 else 4
        found |= {f"src{family}_addr": h.src[0], f"dst{family}_addr": h.dst[0], "label": "<none>"}
        if icmp := icmp_of(h):
            yield found | {"icmp_type": icmp[0], "icmp_code": icmp[1]}
        else:
            yield found | {"src_port": h.src[1], "dst_port": h.dst[1], "tcp_flags": h.flags}


def listed(halves):
    return "[\n" + ",\n".join(json.dumps(one, indent="\t") for one in objects(halves)) + "\n]\n"


LAYOUTS = {
    "new csv": nfdump_csv,
    "old csv": lambda halves: OLD_HEADER + old_rows(halves) + SUMMARY,
    "old csv, -q": old_rows,
    "old csv of two files": lambda halves: "".join(
        OLD_HEADER + part + SUMMARY
        for part in (old_rows(halves[:1]), "No matching flows\n", old_rows(halves[1:]))
    ),
    "csv-fast": fast_csv,
    "flags in hex": lambda halves: nfdump_csv(halves).replace("...AP.SF", "0xdb"),
    "json": listed,
    "json of two files": lambda halves: listed(halves[:1]) + listed(halves[1:]),
    "json on one line": lambda halves: json.dumps(list(objects(halves))),
    "json of 1.6": lambda halves: json.dumps(list(objects(halves, "t_")), indent=2),
    "ndjson": lambda halves: "".join(json.dumps(one) + "\n" for one in objects(halves)),
}


@pytest.fixture
def read(write):
    def read(log, columns=COLUMNS, options=""):
        log = log if isinstance(log, str) else nfdump_csv(log)
        config = write(f"[sources.netflow]\n{options}", "settings.toml")
        return flows_of(write(log, "flows.txt"), *columns.split(), config=config)

    return read


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_flows(read, layout, caplog):
    assert read(LAYOUTS[layout](HALVES)) == FLOWS
    assert not caplog.records


@pytest.mark.parametrize("layout", ["new csv", "json", "csv-fast"])
def test_the_zone_moves_only_local_times(read, layout):
    (first, *_) = read(LAYOUTS[layout](HALVES), "at", 'timezone = "America/New_York"')
    assert first == (0 if layout == "csv-fast" else 5 * 3600,)


@pytest.mark.parametrize("header", [True, False])
def test_without_flags_only_failures_have_a_state(read, header):
    knock = Half(40, 0, (HOST, 50_002), packets=1, size=60)
    log = nfdump_csv([*HALVES, knock, knock.reply(size=40)], flags=False)
    states = read(log if header else log.partition("\n")[2], "state")
    assert states == [(None,), ("OTH",), ("OTH",), ("S0",), ("REJ",)]


@pytest.mark.parametrize(
    ("call", "caller"),
    [
        (Half(src=(PEER, 20), dst=(HOST, 50_000)), PEER),
        (Half(src=(HOST, 1025), dst=(PEER, 45_678)), HOST),
        (Half(src=(HOST, 1025), dst=(PEER, 45_678), proto=17), HOST),
        (Half(src=(PEER, 443), dst=(HOST, 50_000), flags="...AP..."), HOST),
    ],
)
def test_the_caller_is_found_whichever_half_comes_first(read, call, caller):
    assert read([call, call.reply()], "src_ip") == read([call.reply(), call], "src_ip")
    assert read([call, call.reply()], "src_ip") == [(caller,)]


def test_a_scan_from_a_service_port_is_still_the_caller(read):
    probe = Half(src=(PEER, 443), dst=(HOST, 50_000), flags="......S.", packets=1, size=44)
    assert read([probe.reply(flags="...A.R.."), probe], "src_ip state") == [(PEER, "REJ")]


def test_one_direction_alone_is_reported_as_seen(read):
    assert read([CALL], "src_ip dst_packets state") == [(HOST, 0, "SH")]
    assert read([CALL.reply()], "src_ip src_packets state") == [(HOST, 0, "SHR")]


def test_two_way_records_are_whole_flows(read):
    assert read(old_rows([CALL], back="4,340")) == FLOWS[:1]
    firewall = old_rows([CALL._replace(packets=0, flags="........")], back="0,340")
    assert read(firewall, "src_packets dst_packets dst_bytes state") == [(None, None, 340, None)]


def test_bad_records_are_counted_and_named(write, caplog):
    bad = [
        CALL._replace(flags="what"),
        CALL._replace(src=(HOST, 65_536)),
        CALL._replace(size="1 M"),
    ]
    summary = botsieve.score(write(nfdump_csv(bad + HALVES), "a.csv")).summary
    assert (summary.flows, summary.joined, summary.skipped) == (4, 2, 3)
    assert "a.csv:2: skipped: 'flags' is 'what', not TCP flags" in caplog.text


def test_a_cut_json_array_gives_what_it_holds(write):
    cut = listed(HALVES)[:-60]
    assert botsieve.score(write(cut, "a.json")).summary.flows == 3
    summary = botsieve.score(write(cut + "\n" + listed(HALVES[-1:])[2:], "a.json")).summary
    assert (summary.flows, summary.skipped) == (4, 1)


@pytest.mark.parametrize("log", ["[\nNo matching flows\n]\n", OLD_HEADER + "No matched flows\n"])
def test_an_empty_result_is_no_error(write, log):
    summary = botsieve.score(write(log, "a.txt")).summary
    assert (summary.files, summary.flows, summary.skipped) == (1, 0, 0)


def test_the_file_that_nfcapd_is_writing_is_left_alone(write):
    write(b"\x0c\xa5\x02\0" + bytes(100), "in/nfcapd.current.123")
    summary = botsieve.score(write(nfdump_csv(HALVES), "in/a.csv").parent).summary
    assert (summary.flows, len(summary.left_alone)) == (4, 1)


def test_nfdumps_table_says_what_to_give_instead(read):
    with pytest.raises(SourceError, match="nfdump -o csv"):
        read("Date first seen          Duration Proto      Src IP Addr:Port\n")


def test_the_raw_listing_of_nfdump_1_6(data):
    columns = "start", "duration", "src_ip", "dst_port", "src_packets", "dst_bytes"
    start, *rest = flows_of(data / "formats/nfdump/nfdump-1.6.test.out", *columns)[0]
    assert (start.timestamp(), *rest) == (1089534600.01, 10.01, "172.16.1.66", 25, 202, 3234)
