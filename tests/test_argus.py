import json
import logging
import re
from zipfile import ZipFile

import pandas as pd
import pyarrow.parquet as pq
import pytest

import botsieve
from botsieve.errors import SettingsError, SourceError
from sensors import ARGUS_HEADER, CLIENT, HOST, PEER, SERVER, argus_log, clock, flows_of
from sensors import argus_record as record

COUNTS = "src_packets", "dst_packets", "src_bytes", "dst_bytes"
LOG = argus_log(
    [
        record(0),
        record(10, 3, "S_", src=(HOST, 50_001), counts=(2, 148, 148)),
        record(20, 0.01, "CON", "udp", "  <->", dst=(PEER, 53), counts=(2, 236, 74)),
    ]
)
PADDED = """\
         StartTime      Flgs  Proto            SrcAddr  Sport   Dir            DstAddr  Dport  TotPkts   TotBytes State 
   23:59:50.000000              man                  0      0                        0      0        0          0   STA
   23:59:58.500000  e           tcp           10.0.0.7.50000     ->        203.0.113.9.https         2        148   REQ
   00:00:01.000000  e           udp           10.0.0.7.50000    <->        203.0.113.9.domain        2        236   CON
   00:00:02.000000  e           udp           10.0.0.7.50000     ->        203.0.113.9.micro*        1         60   INT
 Totalrecords 4         TotalManRecords 1         TotalFarRecords 3        TotalPkts 5        TotalBytes 444
"""  # noqa: E501, W291


@pytest.fixture
def read(write):
    def read(log, *columns, options=""):
        log = log if isinstance(log, str) else argus_log(log)
        config = write(f"[sources.argus]\n{options}", "settings.toml")
        return flows_of(write(log, "flows.binetflow"), *columns, config=config)

    return read


def test_records_become_flows_in_zeeks_terms(read):
    assert read(LOG, "at", "duration", "proto", "src_ip", "dst_port", "state", *COUNTS) == [
        (0, 0.5, "tcp", HOST, 8080, "SF", 5, 5, 500, 380),
        (10, 3, "tcp", HOST, 8080, "S0", 2, 0, 120, 0),
        (20, 0.01, "udp", HOST, 53, "SF", 1, 1, 60, 148),
    ]


def reordered(log):
    return "".join(",".join(line.split(",")[::-1]) + "\n" for line in log.splitlines())


def quoted(log):
    return "".join('"' + line.replace(",", '","') + '","a, ""b"""\n' for line in log.splitlines())


@pytest.mark.parametrize(
    "change",
    [
        lambda log: log.replace(",", "\t"),
        lambda log: log.replace(",", "|"),
        lambda log: log.replace(",", " , "),
        lambda log: log.replace(",", ";").replace(";0.", ";0,"),
        lambda log: "\ufeff" + log.replace("\n", "\r\n\r\n"),
        lambda log: "Flows of 14.11.2023\n,,,\n" + log + ",,,,,,,,,,,\n",
        lambda log: log.replace("\n2023", f"\n{ARGUS_HEADER}\n2023"),
        lambda log: log.replace("2023/11/14 ", "2023-11-14T"),
        lambda log: log.replace("2023/11/14 ", "2023/11/14."),
        lambda log: log.replace("2023/11/14", "14.11.2023"),
        lambda log: log.replace("2023/11/14", "11/14/2023"),
        lambda log: log.replace("2023/11/14", "14 Nov 23"),
        lambda log: log.replace(" 22:", " 23:").replace(".000000,", "+01:00,"),
        lambda log: log.replace(",8080,", ",http-alt,").replace(",53,", ",domain,"),
        str.upper,
        str.lower,
        reordered,
        quoted,
    ],
)
def test_other_spellings_give_the_same_flows(read, change, caplog):
    assert read(change(LOG)) == read(LOG)
    assert not caplog.records


def test_joined_files_may_have_different_columns(read):
    later = argus_log([record(1000)])
    assert read(LOG + reordered(later).replace(",", "\t")) == read(LOG + later)


def test_ras_default_output_has_padding_port_names_and_no_date(read):
    flows = read(PADDED)
    assert [(f["dst_port"], f["state"], f["src_packets"], f["src_bytes"]) for f in flows] == [
        (443, "S0", 2, 120), (53, "SF", 1, None), (445, "S0", 1, 46),
    ]  # fmt: skip
    assert flows[1]["at"] - flows[0]["at"] == 2.5
    assert flows[0]["duration"] is None


def test_local_times_follow_the_zone_and_others_do_not(read):
    times = clock(0), "1700000100.25", clock(200) + "Z", "2023/07/01 12:00:00"
    flows = read(list(map(record, times)), "start", options='timezone = "Europe/Prague"')
    assert [f"{start:%m-%d %T}" for (start,) in flows] == [
        "07-01 10:00:00", "11-14 21:13:20", "11-14 22:15:00", "11-14 22:16:40",
    ]  # fmt: skip
    with pytest.raises(SettingsError, match="Europe/Prag"):
        read(LOG, options='timezone = "Europe/Prag"')


def test_an_ambiguous_date_is_not_guessed(read):
    log = [record("01/02/2024 10:00:00.250000")]
    with pytest.raises(SourceError, match="ambiguous; set time_format"):
        read(log)
    ((start,),) = read(log, "start", options='time_format = "%d/%m/%Y %T.%f"')
    assert f"{start:%F %T.%f}" == "2024-02-01 10:00:00.250000"


@pytest.mark.parametrize("time", ["2018/03/09 20:53:*", "01:47.0", "8/16/2011 10:01"])
def test_a_time_that_was_cut_short_is_refused(read, time):
    with pytest.raises(SourceError, match="cut short"):
        read([record(time)])


@pytest.mark.parametrize(
    ("state", "arrow", "counts", "expected"),
    [
        ("S_RA", "   ->", (2, 134, 74), "REJ"),
        ("SRPA_FSPA", "   ->", (10, 1020, 570), "RSTO"),
        ("SPAEC_SPAE", "   ->", (10, 1020, 570), "S1"),
        ("PA_PA", "  <?>", (10, 1020, 570), "OTH"),
        ("_FSPA", "   ->", (5, 500, 0), "SHR"),
        ("REQ", "   ->", (1, 74, 74), "S0"),
        ("CON", "   ->", (10, 1020, 570), "S1"),
        ("CON", "  <?>", (10, 1020, 570), "OTH"),
        ("FIN", "   ->", (10, 1020, 570), "SF"),
        ("RST", "   ->", (6, 402, 222), "REJ"),
        ("RST", "   ->", (10, 1020, 570), "RSTO"),
        ("sSEfF", "   ->", (10, 1020, 570), "SF"),
        ("sR", "   ->", (2, 134, 74), "REJ"),
        ("FSPA*", "   ->", (10, 1020, 570), None),
    ],
)
def test_each_style_of_state_gives_zeeks(read, state, arrow, counts, expected):
    assert read([record(state=state, arrow=arrow, counts=counts)], "state") == [(expected,)]


@pytest.mark.parametrize(
    ("state", "arrow", "counts", "caller"),
    [
        ("PA_PA", "  <?>", (10, 1020, 570), HOST),
        ("SA_R", "   ->", (2, 120, 60), HOST),
        ("S_RA", "   ->", (2, 120, 60), PEER),
    ],
)
def test_ports_name_the_caller_only_where_argus_saw_no_syn(read, state, arrow, counts, caller):
    line = record(state=state, arrow=arrow, src=SERVER, dst=CLIENT, counts=counts)
    assert read([line], "src_ip") == [(caller,)]


def test_a_total_of_packets_is_shared_as_the_bytes_allow(read):
    upload = record(counts=(100, 136_800, 136_200))
    assert read([upload], "src_packets", "dst_packets") == [(90, 10)]


def test_icmp_gets_zeeks_ports(read):
    def icmp(at, src_port, dst_port, proto="icmp", arrow="   ->", counts=(1, 74, 74)):
        return record(at, 0, "", proto, arrow, (HOST, src_port), (PEER, dst_port), counts)

    log = [
        icmp(0, "0x0008", "0x2d34"),
        icmp(100, "0x0d03", ""),
        icmp(200, "", "0x8352", arrow="  <-", counts=(1, 74, 0)),
        icmp(300, "1", "4", "ipv6-icmp"),
        icmp(400, "0x0087", "0x0000", "ipv6-icmp"),
        icmp(500, "", "0x2020597d", "esp"),
    ]
    assert read(log, "proto", "src_ip", "src_port", "dst_port") == [
        ("icmp", HOST, 8, 0), ("icmp", HOST, 3, 13), ("icmp", PEER, 0, 8), ("icmp", HOST, 1, 4),
        ("icmp", HOST, 135, 136), ("esp", HOST, 0, 0),
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("flags", "vlan", "size"), [(" e ", "", 500), (" * ", "0x000a", 480), (" S ", "", 570)]
)
def test_link_bytes_follow_the_encapsulation(read, flags, vlan, size):
    log = argus_log([f"{record()},{flags},{vlan}"], f"{ARGUS_HEADER},Flgs,sVlan")
    assert read(log, "src_bytes") == [(size,)]


def test_every_record_is_accounted_for(write, caplog):
    mac = "00:15:17:2c:e5:2d", ""
    lines = [
        record(0, 4, "SPA_SPA"),
        record(proto="man", src=(0, 0), dst=(0, 0)),
        record(proto="arp"),
        record(proto="ipx/spx", src=mac, dst=mac),
        ARGUS_HEADER,
        record(5, 4, "FPA_FPA"),
        record(dst=(PEER, 70_000)),
        record(src=("10.0.0.*", 1)),
        record(counts=(10, 100, 570)),
        record("yesterday"),
        record()[:40],
    ]
    with caplog.at_level(logging.WARNING):
        summary = botsieve.score(write(argus_log(lines), "a.csv")).summary
    assert (summary.flows, summary.joined, summary.other, summary.skipped) == (1, 1, 3, 5)
    for problem in (
        "8: skipped: 'Dport' is '70000'",
        "9: skipped: 'SrcAddr'",
        "11: skipped: 'Start",
    ):
        assert f"a.csv:{problem}" in caplog.text


def test_records_without_their_header_say_how_to_get_it(read):
    with pytest.raises(SourceError, match="ra -L0"):
        read(LOG.partition("\n")[2])


def test_one_sides_flags_are_refused(read):
    with pytest.raises(SourceError, match="ra -Z b"):
        read([record(0, state="S"), record(10, state="FSPA")])


def test_ctu_labels_are_classes_and_stay_with_a_joined_flow(read):
    labels = "From-Botnet-V47-TCP-CC73", "From-Normal-V47-Jist", "To-Botnet-V42", "Background-UDP"
    lines = [f"{record(1000 * n, 4, 'SPA_SPA')},flow={label}" for n, label in enumerate(labels)]
    lines.insert(1, f"{record(5, 4, 'PA_PA')},flow=Background")
    flows = read(argus_log(lines, f"{ARGUS_HEADER},Label"), "label", "detailed_label")
    classes = "botnet", "normal", "background", "background"
    assert flows == [(name, f"flow={label}") for name, label in zip(classes, labels, strict=True)]


@pytest.mark.parametrize(
    ("path", "column", "classes"),
    [
        ("sensors/other/test5-labelled.binetflow.gz", "Label --benign background", {"botnet"}),
        ("papers/ncc2", "Label", {"botnet"}),
        ("papers/ncc2", "ActivityLabel", {"1"}),
        ("papers/ncc2", "BotnetName", {"neris", "rbot", "virut"}),
    ],
)
def test_published_labels_train_a_model(data, run, tmp_path, path, column, classes):
    model = tmp_path / "labelled.model"
    options = f"--recipe xgboost --local-net 147.32.0.0/16 --label {column}".split()
    run("train", data / path, *options, "--output", model)
    with ZipFile(model) as archive:
        assert classes | {"benign"} <= set(json.loads(archive.read("manifest.json"))["classes"])


def test_all_of_ctu_13_scenario_6_is_accounted_for(data, run, tmp_path):
    log = data / "captures/train/ctu13-scenario6.binetflow.gz"
    summary = run("flows", log, "--output", tmp_path / "flows.parquet").stderr.replace(",", "")
    counts = [int(re.search(rf"{verb} (\d+)", summary)[1]) for verb in ("Read", "joined", "over")]
    assert sum(counts) == 558_919
    assert "skipped 0 bad" in summary
    flows = pq.read_table(tmp_path / "flows.parquet").to_pandas()
    raw = pd.read_csv(log, dtype=str).query("Proto not in ('Proto', 'arp', 'ipx/spx')")
    assert (flows.src_packets + flows.dst_packets).sum() == raw.TotPkts.astype(int).sum()
    assert set(flows[flows.label == "botnet"].src_ip) == {"147.32.84.165"}
