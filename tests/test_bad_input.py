import bz2
import gzip
import lzma
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

import botsieve
from logs import as_json, beacon, eve_log, small_log, split

LOG = small_log(10)
LOGS = {"tsv": LOG, "json": as_json(LOG), "eve": eve_log(beacon(10))}


@pytest.mark.parametrize("kind", LOGS)
@pytest.mark.parametrize(
    "spoil",
    [
        lambda line: line[:40] + "\n",
        lambda line: line.replace("10.0.0.7", "10.0.0.777"),
        lambda line: line.replace("8080", "99999"),
        lambda line: "\0" * 500 + "\n",
        lambda line: line[:-1] + " " * (2 << 20) + "\n",
    ],
)
def test_a_bad_line_is_reported_and_its_neighbours_are_kept(write, run, kind, spoil):
    lines = LOGS[kind].splitlines(True)
    lines[-3] = spoil(lines[-3])
    path = write("".join(lines))
    message = run("score", path).stderr
    assert f"{path}:{len(lines) - 2}: skipped" in message
    assert "Read 9 flows from 1 file; skipped 1 bad record;" in message


def test_line_numbers_hold_across_blocks_headers_and_long_lines(write, run, office):
    log = office.read_text() * 3 + "x" * (5 << 20) + "\n" + office.read_text() + "broken\n"
    assert f":{log.count(chr(10))}: skipped: 1 fields" in run("score", write(log)).stderr


def test_a_long_first_line_does_not_hide_the_format(write):
    summary = botsieve.score(write("x" * (3 << 20) + "\n" + LOGS["json"])).summary
    assert (summary.flows, summary.skipped) == (10, 1)


def test_reports_come_at_a_limited_rate(write, run):
    message = run("score", write(LOG + "broken\n" * 10_000)).stderr
    assert message.count("\n") < 10
    assert "skipped 10,000 bad records" in message


@given(st.sampled_from(list(LOGS)), st.lists(st.tuples(st.integers(0, 400), st.binary(max_size=9))))
def test_any_damage_to_one_line_spares_the_others(write, kind, changes):
    lines = LOGS[kind].encode().splitlines(True)
    line = bytearray(lines[-2][:-1])
    for at, junk in changes:
        line[at % (len(line) + 1) : at % (len(line) + 1) + 3] = junk
    whole = botsieve.read_flows(write(LOGS[kind])).to_pylist()
    flows = botsieve.read_flows(write(b"".join([*lines[:-2], line, b"\n", lines[-1]])))
    flows.validate(full=True)
    assert flows.slice(0, 8).to_pylist() == whole[:8]
    assert flows.slice(len(flows) - 1).to_pylist() == whole[-1:]


@given(st.floats(0.05, 0.999))
def test_a_cut_archive_gives_its_whole_records(write, office, share):
    archive = gzip.compress(office.read_bytes()[:200_000], 1)
    archive = archive[: int(len(archive) * share)]
    unpacked = zlib.decompressobj(31).decompress(archive)
    path = write(archive, "conn.log.gz")
    summary = botsieve.score(path).summary
    assert summary.flows == unpacked.count(b"\n") - 7
    assert summary.cut == [str(path)]


def test_a_cut_archive_is_said_to_be_cut(write, run, office):
    path = write(bz2.compress(office.read_bytes(), 1)[:-5000], "conn.log.bz2")
    assert "cut off" in run("score", path).stderr


def test_an_archive_that_fails_its_checksum_fails_the_run(write, run):
    archive = gzip.compress(LOG.encode(), 0).replace(b"8080", b"8081", 1)
    assert "damaged" in run("score", write(archive), status=1).stderr.split("Error: ")[1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("hello\n", "unknown format"),
        (LOG.replace("\n", "\r"), "CR alone"),
        (LOGS["json"].replace("\n", "\r"), "CR alone"),
        (LOG.encode("utf-16"), "UTF-16"),
        (lzma.compress(LOG.encode()), "unpack it first"),
        (gzip.compress(gzip.compress(LOG.encode())), "compressed twice"),
        ("@cee: " + LOGS["eve"].replace("\n{", "\n@cee: {"), "prefix"),
        (b"\x89PNG\r\n" + bytes(range(256)), "unknown format"),
        ('{\n  "_path": "conn",\n  "ts": 1\n}\n', "one record a line"),
        ("".join(split(LOG)[1]), "without its header"),
        (LOG.replace("\torig_pkts", "\tpackets"), "'orig_pkts'"),
        (as_json(LOG).replace("orig_ip_bytes", "size"), "'orig_ip_bytes'"),
        (LOG.replace("\n17", "\nXX"), "no record is usable (line 8: 'ts'"),
        ("#separator \\x09\n#path\tdns\n#fields\tts\tquery\n1.0\ta\n", "other Zeek logs"),
        ('{"ts":1.5,"uid":"C1","id.orig_h":"10.0.0.1","query":"a"}\n', "'conn_state'"),
        (gzip.compress(LOG.encode())[:12], "cut off"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "log",
)
def test_unusable_input_exits_1_with_the_cause(write, run, content, cause):
    result = run("score", path := write(content), status=1)
    assert cause in (error := result.stderr.split("Error: ")[1])
    assert str(path) in error
    assert not result.stdout


def test_a_missing_file(run, office):
    assert "nowhere.log: no such file" in run("score", office, "nowhere.log", status=1).stderr


@pytest.mark.parametrize("content", ["", "".join(split(LOG)[0]) + "#close\tx\n"])
def test_a_log_with_no_records_is_just_empty(write, run, content):
    result = run("score", write(content))
    assert result.stdout == "No flows to judge.\n"
    assert "Read 0 flows" in result.stderr


def test_log_text_cannot_control_the_terminal(write, run):
    path = write(LOG + split(LOG)[1][0].replace("10.0.0.7", "\x1b[2J\x9b"), "\x1b]0;x\x07.log")
    assert run("score", path).stderr.replace("\n", "").isprintable()
