import csv
import gzip
import json
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

import botsieve
from logs import small_log
from simulate import BEACON_HOST, ORPHAN_HOST

INCIDENT_KEYS = {
    "type", "id", "revision", "time", "status", "sensor", "host", "severity", "score",
    "first_seen", "last_seen", "peers", "reasons", "evidence", "flow_ids",
}  # fmt: skip
VERDICT_KEYS = {"type", "id", "time", "sensor", "flow_id", "score", "src_ip", "dst_ip", "dst_port"}


def events(text):
    return list(map(json.loads, text.splitlines()))


def process(*arguments, **options):
    return subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, check=True, **options
    )


def test_score_prints_hosts_worst_first_and_what_it_read(run, office):
    result = run("score", office)
    rows = [line.split()[:3:2] for line in result.stdout.splitlines()[1:3]]
    assert rows == [["high", BEACON_HOST], ["medium", ORPHAN_HOST]]
    assert result.stderr == "Read 12,745 flows from 1 file; skipped 0 bad records; 0 not judged.\n"


def test_jsonl_has_the_last_revisions_and_the_sink_all_of_them(run, office, tmp_path):
    sink = tmp_path / "events.jsonl"
    printed = events(run("score", office, "--format", "jsonl", "--sink", f"file:{sink}").stdout)
    delivered = events(sink.read_text())
    assert all(event.keys() >= INCIDENT_KEYS for event in delivered)
    assert {e["id"]: e for e in delivered} == {e["id"]: e for e in printed}
    assert len(delivered) > len(printed) == 2
    run("score", office, "--sink", f"file://{sink}")
    assert events(sink.read_text()) == delivered * 2


def test_emit_adds_verdicts(run, office, tmp_path):
    verdicts = {}
    for emit in ("flagged", "all"):
        run("score", office, "--emit", emit, "--sink", f"file:{tmp_path / emit}")
        verdicts[emit] = [
            e for e in events((tmp_path / emit).read_text()) if e["type"] == "verdict"
        ]
    assert len({verdict["id"] for verdict in verdicts["all"]}) == 12_745
    assert verdicts["all"][0].keys() >= VERDICT_KEYS
    assert verdicts["flagged"] == [v for v in verdicts["all"] if v["flagged"]] != []
    assert min(verdict["score"] for verdict in verdicts["flagged"]) >= 0.2
    printed = events(run("score", office, "--emit", "flagged", "--format", "jsonl").stdout)
    assert printed[:-2] == verdicts["flagged"]


def test_verdict_files_have_a_row_a_flow(run, office, tmp_path):
    run("score", office, "--verdicts", tmp_path / "v.csv")
    run("score", office, "--verdicts", tmp_path / "v.parquet")
    table = pq.read_table(tmp_path / "v.parquet")
    assert table == botsieve.score(office, verdicts=True).verdicts
    rows = csv.DictReader((tmp_path / "v.csv").read_text().splitlines())
    assert [float(row["score"]) for row in rows] == table["score"].to_pylist()


def test_flows_csv_is_iso_and_safe_in_a_spreadsheet(run, write, tmp_path):
    path = write(small_log(2, service='=cmd|"calc",x'))
    run("flows", path, "--output", tmp_path / "f.csv", "--features", "behaviour")
    first, second = csv.DictReader((tmp_path / "f.csv").read_text().splitlines())
    assert (first["start"], first["duration"]) == ("2026-01-05T08:00:00.000000Z", "0.5")
    assert (first["sensor"], first["src_ip"], first["proto"]) == ("default", "10.0.0.7", "tcp")
    assert first["service"] == '\'=cmd|"calc",x'
    assert (first["gap_seconds"], second["gap_seconds"]) == ("", "120")


def test_a_failed_run_leaves_an_earlier_output_alone(run, write, tmp_path):
    output = write("precious", "out.csv")
    run("flows", write(small_log().replace("\n17", "\nXX")), "-o", output, status=1)
    assert output.read_text() == "precious"
    assert len(list(tmp_path.iterdir())) == 2


def test_settings_file(run, write, tmp_path):
    write(small_log(60, host="192.0.2.7"), "etc/logs/conn.log")
    text = 'sinks = ["file:out.jsonl"]\n[sensors.hq]\npaths = ["logs"]\n'
    text += 'local_nets = ["192.0.2.0/24"]\n'
    config = write("\ufeff" + text.replace("\n", "\r\n"), "etc/botsieve.toml")
    assert "192.0.2.7" in run("score", "--config", config).stdout
    assert events((tmp_path / "etc/out.jsonl").read_text())[0]["sensor"] == "hq"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("local_net = []", "did you mean 'local_nets'"),
        ("Threads = 2", "did you mean 'threads'"),
        ("[sensors.hq]\npath = []", "did you mean 'paths'"),
        ("[sources.zek]", "did you mean 'zeek'"),
        ("[sources.zeek]\nrenam = {}", "did you mean 'rename'"),
        ('[sources.zeek.rename]\nsrc = "id.orig_x"', "did you mean 'id.orig_"),
        ('local_nets = ["10.0.0/33"]', "not a network"),
        ('local_nets = "10.0.0.0/8"', "valid list"),
        ('emit = "some"', "'incidents', 'flagged' or 'all'"),
        ("[incidents]\nmedium_breadth = 1", "never an alert"),
        ('[roles]\nproxies = ["squid"]', "proxies: 'squid' is not a network"),
        ('sinks = ["fiel:x"]', "did you mean 'file'"),
        ('models = ["bundeld"]', "did you mean 'bundled'"),
        ("threads =", "line 1"),
    ],
)
def test_wrong_settings_exit_1_and_say_what_to_write(run, write, text, message):
    config = write(text + "\n", "settings.toml")
    assert message in run("score", write(small_log()), "--config", config, status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["x", "--local-nets", "a"], "--local-net"),
        (["x", "--local-net", "home"], "192.0.2.0/24"),
        (["--sensor", "hq"], "NAME=PATH"),
        (["x", "--verdicts", "v.txt"], ".csv or .parquet"),
        (["x", "--threads", "0"], "range"),
        ([], "give a log file"),
    ],
)
def test_wrong_usage_exits_2(run, arguments, message):
    assert message in run("score", *arguments, status=2).stderr


@pytest.mark.parametrize("option", [["--sink", "file:{}/x.jsonl"], ["--verdicts", "{}/x.csv"]])
def test_an_unwritable_output_exits_1(run, write, tmp_path, option):
    option = [part.format(tmp_path / "absent") for part in option]
    assert "cannot write" in run("score", write(small_log()), *option, status=1).stderr


@pytest.mark.parametrize("arguments", [["-"], [], ["/dev/stdin"]])
def test_a_compressed_log_may_be_piped_in(office, arguments):
    piped = gzip.compress(office.read_bytes())
    output = process("-m", "botsieve", "score", "--format", "jsonl", *arguments, input=piped).stdout
    assert events(output) == botsieve.score(office).incidents


@pytest.mark.parametrize(
    ("command", "heavy"),
    [("--help", "numpy"), ("plugins", "numpy"), ("score", "pandas sklearn xgboost scipy.linalg")],
)
def test_commands_import_only_what_they_need(office, command, heavy):
    botsieve.score(office)  # Compiling, as opposed to loading, does import more.
    arguments = [command, office] if command == "score" else [command]
    report = process("-X", "importtime", "-m", "botsieve", *arguments, text=True).stderr
    assert not set(heavy.split()) & {line.split("|")[-1].strip() for line in report.splitlines()}
