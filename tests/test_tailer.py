"""However a log is cut, rotated or archived, `watch` gives the events that `score` gives."""

import gzip
import os
import shutil
import subprocess
import time
from codecs import BOM_UTF8

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from botsieve.blocks import MAX_LINE_BYTES
from botsieve.tailing import content
from botsieve.tailing.names import live_name
from botsieve.watching import watcher
from logs import as_json, beacon, eve_log
from rig import HEADER, LINES, Rig, append, lines, put, tsv
from simulate import START, conn_log

EVE = eve_log(beacon(90)).encode().splitlines(keepends=True)


def eve(start, stop):
    return b"".join(EVE[start:stop])


@pytest.fixture
def rig(tmp_path, monkeypatch):
    monkeypatch.setattr(watcher, "_ONCE_SECONDS", 0.3)
    yield (rig := Rig(tmp_path))
    rig.kill()


@pytest.fixture(params=["running", "killed", "stopped"])
def pause(rig, request):
    """Catch up. What happens next meets a watcher that is running, or one that is not."""

    def pause():
        if request.param == "stopped":
            rig.once()
        else:
            rig.catch_up()
        if request.param == "killed":
            rig.kill()

    return pause


def assert_as_scored(rig, *contents, health=()):
    events = rig.once()
    assert events == rig.scored(*contents)
    assert any(event["type"] == "incident" for event in events)
    assert [event["kind"] for event in rig.health()] == list(health)


def test_half_line_waits_for_newline(rig, pause):
    put(rig.live, tsv(0, 100) + LINES[100][:-2])
    pause()
    assert rig.status()["sensors"][0]["flows"] == 100
    append(rig.live, LINES[100][-2:] + lines(101, 300))
    assert_as_scored(rig, tsv(0, 300))


@settings(max_examples=8)
@given(st.lists(st.tuples(st.integers(0, 900) | st.integers(0, 45_000), st.booleans()), max_size=5))
def test_any_cuts_and_kills_give_the_same_events(tmp_path_factory, cuts):
    rig, log, done = Rig(tmp_path_factory.mktemp("cuts")), BOM_UTF8 + tsv(0, 300), 0
    for stop, kill in sorted(cuts):
        append(rig.live, log[done : (done := stop)])
        rig.catch_up()
        if kill:
            rig.kill()
    append(rig.live, log[done:])
    assert_as_scored(rig, log)


def test_rename_and_create_with_the_log_absent_between(rig, pause):
    put(rig.live, tsv(0, 80))
    pause()
    append(rig.live, lines(80, 120) + b"#close\t2026-01-05-09-00-00\n")
    rig.live.rename(rig.live.with_name("conn.2026-01-05-08-00-00.log"))
    pause()
    put(rig.live, b"".join(HEADER))
    pause()
    append(rig.live, lines(120, 300))
    assert_as_scored(rig, tsv(0, 300))


@pytest.mark.parametrize("hole", [False, True])
def test_copytruncate_of_a_writer_that_repeats_no_header(rig, pause, hole):
    put(rig.live, tsv(0, 40))
    pause()
    append(rig.live, lines(40, 60))
    shutil.copy(rig.live, f"{rig.live}.1")
    put(rig.live, bytes(len(tsv(0, 60)) * hole) + lines(60, 200))  # It is already longer again.
    pause()
    append(rig.live, lines(200, 300))
    assert_as_scored(rig, tsv(0, 300))


def test_the_same_inode_emptied_and_refilled_to_the_same_size(rig, pause):
    second = tsv(150, 290)
    padding = b"#" + b"x" * (len(second) - len(tsv(0, 100)) - 2) + b"\n"
    put(rig.live, tsv(0, 100) + padding, age=5)
    pause()
    put(rig.live, second)
    assert_as_scored(rig, tsv(0, 100), second, health=["gap"])


def test_another_log_with_the_same_first_record_is_read_too(rig, pause):
    put(rig.live, tsv(0, 100))
    pause()
    put(rig.live, tsv(0, 1) + lines(100, 300))
    pause()
    assert_as_scored(rig, tsv(0, 100) + lines(0, 1) + lines(100, 300), health=["gap"])


def test_current_link_whose_folder_is_replaced(rig, pause):
    spool = rig.folder / "spool" / "zeek"
    rig.live.parent.rmdir()
    put(spool / "conn.log", tsv(0, 50))
    rig.live.parent.symlink_to(spool)
    pause()
    append(rig.live, lines(50, 100))
    (spool.parent / "tmp").mkdir()
    spool.rename(spool.parent / "tmp" / "post-terminate-standalone-2026-01-05-09-00-00-77")
    pause()
    put(spool / "conn.log", tsv(100, 300))
    assert_as_scored(rig, tsv(0, 300))


def test_suricata_writes_to_the_old_file_until_its_sighup(rig, pause):
    live = put(rig.logs / "eve.json", eve(0, 20))
    rig.sensors = {"hq": [live]}
    pause()
    old = live.rename(f"{live}.1")
    live.touch()
    pause()
    append(old, eve(20, 40))
    pause()
    append(old, eve(40, 50))
    append(live, eve(50, 90))
    assert_as_scored(rig, eve(0, 90))


def test_a_link_to_a_log_and_a_path_spelled_anew_catch_up(rig):
    live = put(rig.folder / "real" / "eve.json", eve(0, 10))
    rig.sensors = {"hq": [live]}
    rig.once()
    put(live.with_name("eve.json.2.gz"), eve(0, 30))
    os.utime(put(live.with_name("eve.json.1"), eve(30, 60)), (time.time() + 1,) * 2)
    put(live, eve(60, 90))
    (link := rig.logs / "suricata.json").symlink_to(live)
    rig.sensors = {"hq": [link]}
    assert_as_scored(rig, eve(0, 90))


@pytest.mark.integration
@pytest.mark.parametrize("how", ["create", "copytruncate", "create\ndelaycompress"])
def test_real_logrotate(rig, pause, how):
    live, config = rig.logs / "eve.json", rig.folder / "logrotate.conf"
    config.write_text(f"{live} {{\nrotate 9\ncompress\n{how}\n}}\n")
    rig.sensors = {"hq": [live]}
    for start in range(0, 90, 15):
        append(live, eve(start, start + 10))
        if start % 45 == 0:
            pause()
        append(live, eve(start + 10, start + 15))
        subprocess.run(["logrotate", "-f", "-s", rig.folder / "rotated", config], check=True)
    assert_as_scored(rig, eve(0, 90))


def test_eve_files_named_by_the_hour_and_compressed_later(rig, pause):
    rig.sensors = {"hq": [rig.logs / "eve-*.json"]}
    first = put(rig.logs / "eve-2026-01-05-08:00.json", eve(0, 20))
    pause()
    put(first.with_suffix(".json.gz"), eve(0, 40), age=9)
    first.unlink()
    put(rig.logs / "eve-2026-01-05-09:00.json", eve(40, 90))
    assert_as_scored(rig, eve(0, 90))


def test_a_gzip_that_gains_a_member_of_the_same_length(rig, pause):
    first = tsv(0, 100) + b"#" * (len(lines(100, 300)) - len(tsv(0, 100)) - 1) + b"\n"
    batch = put(rig.logs / "conn.log.gz", first)
    rig.sensors = {"hq": [batch]}
    pause()
    put(batch, batch.read_bytes() + gzip.compress(lines(100, 300)), age=9)
    assert_as_scored(rig, tsv(0, 300))


def test_a_deleted_file_is_read_to_its_end(rig):
    put(rig.live, tsv(0, 50))
    rig.catch_up()
    append(rig.live, lines(50, 100))
    rig.live.unlink()
    put(rig.live, tsv(100, 300))
    assert_as_scored(rig, tsv(0, 300))


def test_threaded_eve_files_are_followed_side_by_side(rig, pause):
    rig.sensors = {"hq": [rig.logs / "eve.*.json"]}
    for turn in range(9):
        append(rig.logs / f"eve.{turn % 3 + 1}.json", eve(10 * turn, 10 * turn + 10))
        pause()
    assert_as_scored(rig, eve(0, 90))


def test_a_glob_over_loggers_with_different_columns(rig, pause):
    rig.sensors = {"hq": [rig.folder / "spool" / "logger*"]}
    one, two = (rig.folder / "spool" / f"logger-{number}" / "conn.log" for number in (1, 2))
    header = b"".join(HEADER).replace(b"#fields\t", b"#fields\tsite\t")
    put(one, tsv(0, 50))
    put(two, header + b"".join(b"x\t" + line for line in LINES[50:100]))
    pause()
    append(one, lines(100, 200))
    append(two, b"".join(b"x\t" + line for line in LINES[200:]))
    assert_as_scored(rig, tsv(0, 300))


def test_a_logger_that_is_not_watched_is_reported(rig):
    rig.sensors = {"hq": [put(rig.folder / "spool/logger-1/conn.log", tsv(0, 100)).parent]}
    put(rig.folder / "spool/logger-2/conn.log", tsv(100, 200))
    rig.catch_up()
    put(rig.logs / "2026-01-05/conn.08:00:00-09:00:00-logger-2.log.gz", tsv(200, 300))
    assert_as_scored(rig, tsv(0, 100), health=["unwatched_logger"])
    assert "logger-2" in rig.health()[0]["message"]


def test_each_batch_is_read_once_and_late_ones_too(rig, pause):
    def batch(hour, start, stop):
        name = f"conn_20260105_0{hour}:00:00-0{hour + 1}:00:00+0000.log.gz"
        return put(rig.logs / "export" / "2026-01-05" / name, tsv(start, stop), age=9)

    rig.sensors = {"hq": [batch(1, 0, 100).parents[1]]}
    pause()
    shutil.copy2(batch(3, 200, 300), rig.logs / "export" / "sent-twice.log.gz")
    pause()
    batch(2, 100, 200)
    pause()
    assert_as_scored(rig, tsv(0, 100) + lines(200, 300) + lines(100, 200))


@pytest.mark.parametrize("path", ["current", "current/conn.log", "."])
def test_catching_up_through_zeekctl_archives(rig, path):
    rig.sensors = {"hq": [rig.logs / path]}
    put(rig.logs / "2026-01-04/conn.22:00:00-23:00:00.log.gz", tsv(0, 10))
    put(rig.live, tsv(10, 40))
    rig.once()
    put(rig.logs / "2026-01-05/conn.01:00:00-02:00:00.log.gz", tsv(150, 200), age=50)
    put(rig.logs / "2026-01-05/conn.00:00:00-01:00:00.log.gz", tsv(100, 150), age=40)
    put(rig.logs / "2026-01-04/conn.23:00:00-00:00:00.log.gz", tsv(10, 100), age=30)
    put(rig.logs / "2026-01-05/dns.00:00:00-01:00:00.log.gz", b"#path\tdns\n1767600000.0\tx\n")
    put(rig.live.with_name("conn.2026-01-05-02-00-00.log"), tsv(200, 250))
    put(rig.live, tsv(250, 300))
    assert_as_scored(rig, tsv(10, 300))


@pytest.mark.parametrize(
    "names", [(".10.gz", ".9.gz", ".1"), ("-20260103.gz", "-20260104.gz", "-20260105")]
)
def test_catching_up_through_logrotate_copies(rig, names):
    live = put(rig.logs / "eve.json", eve(0, 10))
    rig.sensors = {"hq": [live]}
    rig.once()
    for number, name in enumerate(names):
        put(live.with_name(live.name + name), eve(20 * number, 20 * number + 20))
    put(live, eve(60, 90))
    assert_as_scored(rig, eve(0, 90))


@pytest.mark.parametrize("share", [0, 0.01, 0.6])
def test_a_half_written_archive_is_waited_for(rig, pause, share):
    put(rig.live, tsv(0, 20))
    rig.once()
    packed = gzip.compress(tsv(0, 200))
    archive = put(rig.logs / "2026-01-05/conn.08:00:00-09:00:00.log.gz", packed)
    archive.write_bytes(packed[: int(share * len(packed))])
    put(rig.live, tsv(200, 300))
    pause()
    assert rig.status()["sensors"][0]["flows"] < 200
    put(archive, packed, age=3)
    assert_as_scored(rig, tsv(0, 300))


def test_an_archive_that_stays_cut_off_is_a_gap(rig):
    put(rig.live, tsv(0, 20))
    rig.once()
    packed = gzip.compress(tsv(0, 200))[:-2000]
    put(rig.logs / "2026-01-05/conn.08:00:00-09:00:00.log.gz", packed, age=100)
    put(rig.live, tsv(200, 300))
    assert_as_scored(rig, packed, tsv(200, 300), health=["gap"])


def test_a_log_that_vanished_is_a_gap_and_is_finished_if_it_turns_up(rig):
    put(rig.live, tsv(0, 100))
    rig.once()
    put(rig.live, tsv(200, 300))
    rig.once()
    assert "after line 107" in rig.health("gap")[0]["message"]
    put(rig.logs / "2026-01-05/conn.08:00:00-09:00:00.log.gz", tsv(0, 200), age=9)
    assert_as_scored(rig, tsv(0, 100) + lines(200, 300) + lines(100, 200), health=["gap"])


def test_a_missing_archive_between_two_others_is_a_gap(rig):
    first, third = (
        conn_log(beacon(300, period=12, start=START + hour * 3600)).encode() for hour in (0, 2)
    )
    put(rig.live, first)
    rig.once()
    put(rig.logs / "2026-01-05/conn.08:00:00-09:00:00.log.gz", first)
    put(rig.live, third)
    rig.once()
    [gap] = rig.health()
    assert (gap["details"]["since"][11:15], gap["details"]["until"][11:15]) == ("08:5", "10:0")


@pytest.mark.parametrize("archives", [False, True])
def test_a_first_start_leaves_older_archives_alone_unless_asked(rig, archives):
    put(rig.logs / "2026-01-05/conn.08:00:00-09:00:00.log.gz", tsv(0, 50), age=10**7)
    old = put(rig.live.with_name("conn.log.1"), tsv(50, 100))
    put(rig.live, tsv(100, 200))
    rig.once(archives)
    put(old.with_name("conn.log.2.gz"), old.read_bytes(), age=9)
    old.unlink()
    append(rig.live, lines(200, 300))
    assert_as_scored(rig, tsv(0 if archives else 100, 300))


@pytest.mark.parametrize(("cut", "rejected"), [(1, 0), (60, 1)])
@pytest.mark.parametrize("name", ["conn.log.1", "conn.log.1.gz"])
def test_a_crashed_writers_last_line_counts_as_in_score(rig, pause, name, cut, rejected):
    put(rig.live, tsv(0, 100)[:-cut])
    pause()
    rig.live.rename(old := rig.live.with_name("conn.log.1"))
    if name != old.name:
        put(old.with_name(name), old.read_bytes(), age=9)
        old.unlink()
    put(rig.live, tsv(100, 300))
    pause()
    assert_as_scored(rig, tsv(0, 100)[:-cut], tsv(100, 300))
    assert rig.status()["sensors"][0]["rejected"] == rejected


def test_a_line_over_the_limit_is_one_bad_record(rig, pause):
    put(rig.live, tsv(0, 100) + b"x" * (MAX_LINE_BYTES + 9))
    pause()
    append(rig.live, b"x" * 99)
    pause()
    append(rig.live, b"\n" + lines(100, 300))
    assert_as_scored(rig, tsv(0, 300))
    assert rig.status()["sensors"][0]["rejected"] == 1


@pytest.mark.parametrize("threads", [1, 3])
def test_small_blocks_and_threads_change_nothing(rig, monkeypatch, threads):
    monkeypatch.setattr(content, "BLOCK_BYTES", 1500)
    rig.settings["threads"] = threads
    put(rig.live, tsv(0, 70))
    rig.once()
    put(rig.live.with_name("conn.log.1.gz"), tsv(0, 200))
    put(rig.live, tsv(200, 300))
    assert_as_scored(rig, tsv(0, 300))


def test_a_json_streaming_copy_is_not_counted_twice(rig, pause):
    streaming = rig.live.with_name("json_streaming_conn.log")
    copies = as_json(tsv(0, 300).decode(), "iso", _path="conn").encode().splitlines(True)
    put(rig.live, tsv(0, 100))
    put(streaming, b"".join(copies[:150]))
    pause()
    append(rig.live, lines(100, 300))
    streaming.rename(streaming.with_name("json_streaming_conn.1.log"))
    put(streaming, b"".join(copies[150:250]))
    assert_as_scored(rig, tsv(0, 300))
    assert rig.status()["sensors"][0]["repeated"] == 250


def test_eve_beside_conn_adds_only_the_flows_that_zeek_lacks(rig, pause):
    rows = [line.split("\t") for line in conn_log(beacon(60)).splitlines(True)[len(HEADER) :]]
    same = ["\t".join([*row[:3], str(50_000 + n), *row[4:]]) for n, row in enumerate(rows)]
    zeek = b"".join(HEADER) + "".join(same).encode()
    put(rig.live, zeek)
    put(rig.live.with_name("eve.json"), eve(0, 30))
    pause()
    append(rig.live.with_name("eve.json"), eve(30, 90))
    assert_as_scored(rig, zeek, eve(0, 90))
    assert sum(event["type"] == "verdict" for event in rig.events()) == 90


def test_a_site_that_changes_to_json_loses_nothing(rig, pause):
    put(rig.live, tsv(0, 100))
    pause()
    rig.live.rename(f"{rig.live}.1")
    put(rig.live, as_json(tsv(100, 300).decode()).encode())
    assert_as_scored(rig, tsv(0, 300))


@pytest.mark.parametrize(
    ("name", "live"),
    [
        ("conn.2015-01-20-15-23-42.log", "conn.log"),
        ("conn.23:00:00-00:00:00-logger-2.log.gz", "conn.log"),
        ("conn__2020-07-16-09-43-10__2020-07-16-09-43-11__.log", "conn.log"),
        ("conn_20260105_01:00:00-02:00:00+0000.log.gz", "conn.log"),
        ("json_streaming_conn.3.log", "json_streaming_conn.log"),
        ("eve.2.json", "eve.2.json"),
        ("eve.2.json.11.gz", "eve.2.json"),
        ("eve.json-2026010512.zst", "eve.json"),
        ("eve-2026-01-05-08:00.3.json", "eve.3.json"),
        ("nfcapd.202601050800", "nfcapd"),
        ("ring_00002_20260105080000.pcapng", "ring.pcapng"),
        ("ring.pcap07", "ring.pcap"),
    ],
)
def test_live_names(name, live):
    assert live_name(name) == live
