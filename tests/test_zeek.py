import bz2
import csv
import gzip
import io
import json
from compression import zstd

import pytest
from hypothesis import given
from hypothesis import strategies as st

import botsieve
from botsieve.blocks import read_blocks
from logs import as_json, as_tsv, records, small_log, split

DNS_TSV = "#separator \\x09\n#path\tdns\n#fields\tts\tuid\tproto\tquery\n1.0\tC1\tudp\ta.example\n"
DNS_JSON = '{"_path":"dns","ts":1.5,"uid":"C1","id.orig_h":"10.0.0.1","query":"conn"}\n'


def halves(log):
    header, lines = split(log)
    return "".join(header + lines[: len(lines) // 2]), "".join(header + lines[len(lines) // 2 :])


def backwards(log):
    rows, types = records(log)
    return as_tsv([row | {"site": "#1"} for row in rows], ["proto", "site", *reversed(types)][::-1])


def nested(log):
    events = list(map(json.loads, as_json(log).splitlines()))
    for event in events:
        event["id"] = {key[3:]: event.pop(key) for key in list(event) if key.startswith("id.")}
    return "\n".join(map(json.dumps, events))


def bare(log, **options):
    return as_tsv(records(log)[0], fields="", **options)


def resaved(log, **options):
    """As a spreadsheet saves it, with each line as wide as the widest."""
    rows = [line.split("\t") for line in log.splitlines()]
    text = io.StringIO()
    csv.writer(text, **options).writerows(
        row + [""] * (len(rows[-1]) + 1 - len(row)) for row in rows
    )
    return text.getvalue()


def exported(log, **options):
    rows, types = records(log)
    text = io.StringIO()
    writer = csv.DictWriter(text, types, **options)
    writer.writeheader()
    writer.writerows(row | {"tunnel_parents": 'Ca,"Cb"'} for row in rows)
    return text.getvalue()


DIALECTS = {
    "spreadsheet": lambda log: resaved(log, delimiter="\t"),
    "spreadsheet csv": resaved,
    "csv with quoted commas": exported,
    "csv all quoted": lambda log: exported(log, quoting=csv.QUOTE_ALL),
    "json hyphens": lambda log: as_json(log, key=lambda name: name.replace(".", "-")),
    "json upper case": lambda log: as_json(log, key=str.upper),
    "json reduced": lambda log: as_json(log, _path="conn_red"),
    "json with its reduced copy": lambda log: "".join(
        line + line.replace('"conn"', '"conn_red"')
        for line in as_json(log, _path="conn").splitlines(True)
    ),
    "tsv cut short, then json": lambda log: halves(log)[0] + as_json(halves(log)[1]),
    "json": as_json,
    "json millis": lambda log: as_json(log, "millis"),
    "json iso": lambda log: as_json(log, "iso", _path="conn"),
    "json nulls": lambda log: as_json(log, nulls=True),
    "json underscores": lambda log: as_json(log, key=lambda name: name.replace(".", "_")),
    "json nested": nested,
    "json crlf": lambda log: as_json(log).replace("\n", "\r\n"),
    "json among other logs": lambda log: (
        DNS_JSON * 2000 + as_json(log, _path="conn").replace("\n", "\n" + DNS_JSON)
    ),
    "underscores": lambda log: log.replace("\tid.", "\tid_"),
    "upper case names": lambda log: log.replace("\tid.orig_h", "\tID.ORIG_H"),
    "crlf": lambda log: log.replace("\n", "\r\n"),
    "byte order mark": lambda log: "\ufeff" + log,
    "blank lines": lambda log: "\n" + log.replace("\n", "\n\t\t\n\n"),
    "no last newline": lambda log: log[:-1],
    "another unset marker": lambda log: log.replace("\t-", "\t(nil)"),
    "commas": lambda log: log.replace("\t", ",").replace("\\x09", ","),
    "reordered and added": backwards,
    "repeated header": lambda log: "#close\tx\n".join(halves(log)),
    "columns change": lambda log: halves(log)[0] + backwards(halves(log)[1]),
    "tsv then json": lambda log: halves(log)[0] + "#close\tx\n" + as_json(halves(log)[1]),
    "among other logs": lambda log: DNS_TSV + DNS_TSV.join(halves(log)) + DNS_TSV,
    "bare header": bare,
    "bare headers repeat": lambda log: "".join(map(bare, halves(log))),
    "bare semicolons": lambda log: bare(log, separator=";"),
    "gzip": lambda log: gzip.compress(log.encode()),
    "gzip members": lambda log: b"".join(gzip.compress(part.encode()) for part in halves(log)),
    "bzip2": lambda log: b"".join(bz2.compress(part.encode()) for part in halves(log)),
    "zstd": lambda log: b"".join(zstd.compress(part.encode()) for part in halves(log)),
}


@pytest.fixture(scope="module")
def expected(office):
    return botsieve.score(office, verdicts=True)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_gives_the_same_verdicts(dialect, office, expected, write):
    result = botsieve.score(write(DIALECTS[dialect](office.read_text())), verdicts=True)
    assert result.summary.skipped == 0
    assert result.verdicts.drop(["start"]) == expected.verdicts.drop(["start"])
    assert result.incidents == expected.incidents != []


@pytest.mark.parametrize("dialect", [str, as_json])
def test_renamed_columns_are_refused_until_the_settings_map_them(
    dialect, office, expected, write, run
):
    path = write(
        dialect(office.read_text().replace("id.orig_h", "src").replace("\tts\t", "\tat\t"))
    )
    message = run("score", path, status=1).stderr
    assert "'id.orig_h'" in message
    assert "[sources.zeek.rename]" in message
    config = write('[sources.zeek.rename]\nsrc = "id.orig_h"\nat = "ts"', "settings.toml")
    assert botsieve.score(path, config=config).incidents == expected.incidents


@pytest.mark.parametrize("gap", ["\t", "   "])
def test_label_columns_are_read_after_tabs_or_spaces(write, gap):
    header, lines = split(small_log(2))
    log = "".join(header).replace("tunnel_parents", f"tunnel_parents{gap}label{gap}detailed-label")
    log += lines[0][:-1] + f"{gap}Malicious{gap}C&C\n" + lines[1][:-1] + f"{gap}Benign{gap}-\n"
    flows = botsieve.read_flows(write(log, "conn.log.labeled"))
    assert flows["label"].to_pylist() == ["Malicious", "Benign"]
    assert flows["detailed_label"].to_pylist() == ["C&C", None]


def test_unset_is_null_and_text_is_unescaped(write):
    log = small_log(1, duration=0, service=r"a\x09b\\c\xff")
    flow = botsieve.read_flows(write(log)).to_pylist()[0]
    assert flow["duration"] is None
    assert flow["service"] == "a\tb\\c\\xff"


def test_other_ip_protocols_are_named_by_ip_proto(write):
    rows, _ = records(small_log(2, proto="unknown_transport"))
    log = as_tsv([rows[0] | {"ip_proto": "47"}, rows[1] | {"ip_proto": "-"}])
    assert botsieve.read_flows(write(log))["proto"].to_pylist() == ["gre", "unknown"]


def test_a_log_cut_down_to_a_few_columns_exports_but_does_not_score(write, run):
    names = ["ts", "id.orig_h", "id.resp_h", "id.resp_p", "proto", "duration", "conn_state"]
    path = write(as_tsv(records(small_log())[0], names))
    assert botsieve.read_flows(path)["src_bytes"].null_count == 5
    assert "'orig_pkts'" in run("score", path, status=1).stderr


@pytest.mark.parametrize("dialect", [str, as_json, bare])
def test_a_dotted_name_needs_no_quotes_in_the_settings(write, dialect):
    log = small_log().replace("id.resp_h", "destination.ip").replace("\tproto", "\ttransport")
    text = '[sources.zeek.rename]\ndestination.ip = "id.resp_h"\ntransport = "proto"'
    flows = botsieve.read_flows(write(dialect(log)), config=write(text, "settings.toml"))
    assert flows["dst_ip"].to_pylist() == ["203.0.113.9"] * 5


@pytest.mark.parametrize("junk", ["{oops", '{"ts": 1'])
def test_a_first_record_that_resembles_json_spares_the_rest(write, junk):
    header, lines = split(small_log())
    summary = botsieve.score(write("".join([*header, junk + "\n", *lines]))).summary
    assert (summary.flows, summary.skipped) == (5, 1)


def test_quotes_are_text_in_zeeks_own_logs_and_quoting_in_exports(write):
    log = small_log(1, service='"ssl,http"')
    assert botsieve.read_flows(write(log))["service"].to_pylist() == ['"ssl,http"']
    export = write(exported(log.replace('"', "")))
    assert botsieve.read_flows(export)["service"].to_pylist() == ["ssl,http"]


def test_a_dataset_that_borrows_zeeks_names_is_left_to_other_sources():
    zeek = botsieve.Registry().get("source", "zeek").create()
    assert zeek.recognise(b"ts,src_ip,dst_ip,proto,conn_state\n", "set.csv") is None


_UNPACKED_BY_THE_READER = ("gzip", "bzip2", "zstd", "byte order")
PLAIN = [name for name in DIALECTS if not name.startswith(_UNPACKED_BY_THE_READER)]


@given(st.sampled_from(PLAIN), st.integers(1, 3000))
def test_where_a_block_ends_changes_no_flow(dialect, block_bytes):
    log = DIALECTS[dialect](small_log(12))
    zeek = botsieve.Registry().get("source", "zeek").create()
    zeek.begin(log.encode(), botsieve.Wanted(("start", "proto", "src_port")))
    parsed = botsieve.Parsed()
    for block in read_blocks(io.BytesIO(log.encode()), block_bytes):
        parsed.extend(zeek.parse(block)())
    ports = [port for batch in parsed.batches for port in batch["src_port"].to_pylist()]
    assert ports == [int(row["id.orig_p"]) for row in records(small_log(12))[0]]
    assert parsed.skipped == 0
