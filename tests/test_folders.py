import gzip

import pytest

import botsieve
from logs import as_json, beacon, eve_log, records, small_log, split
from simulate import START, conn_log

HOURS = [conn_log(beacon(30, start=START + 3600 * hour), seed=hour) for hour in range(3)]
DNS = "#separator \\x09\n#path\tdns\n#fields\tts\tuid\tid.orig_h\tproto\n1.0\tC1\t10.0.0.1\tudp\n"


def uids(*logs):
    return [row["uid"] for log in logs for row in records(log)[0]]


def ids(path):
    return botsieve.read_flows(path)["flow_id"].to_pylist()


def as_eve(log):
    """What Suricata would have logged of the same connections."""
    rows, _ = records(log)
    lines = eve_log([beacon(1, start=float(row["ts"]))[0] for row in rows]).splitlines(True)
    return "".join(
        line.replace(f'"src_port": {50_000 + n}', f'"src_port": {row["id.orig_p"]}')
        for n, (line, row) in enumerate(zip(lines, rows, strict=True))
    )


def test_a_zeekctl_tree_is_read_in_time_order_and_other_logs_are_left_alone(write, tmp_path):
    write(gzip.compress(HOURS[0].encode()), "logs/z/conn.00:00:00-01:00:00.log.gz")
    write(HOURS[1], "logs/b/conn.log.1")
    write(HOURS[2], "spool/conn.log")
    (tmp_path / "logs/current").symlink_to(tmp_path / "spool")
    (tmp_path / "spool/loop").symlink_to(tmp_path)
    write(DNS, "spool/dns.log")
    write('{"_path":"dns","ts":1,"uid":"C1"}\n', "spool/json_streaming_dns.log")
    write(">== Total === 2024-01-01\n", "logs/z/conn-summary.00:00:00-01:00:00.log")
    write(HOURS[0].replace("#path\tconn", "#path\tconn_long"), "spool/conn_long.log")
    write("junk", "spool/.shadow.conn.log")
    assert ids(tmp_path / "logs") == uids(*HOURS)
    assert len(botsieve.score(tmp_path / "logs").summary.left_alone) == 4


def test_globs_and_repeated_paths(write, tmp_path):
    paths = [write(log, f"conn.{3 - hour}.log") for hour, log in enumerate(HOURS)]
    assert ids(tmp_path / "conn.*.log") == ids([*paths[::-1], tmp_path]) == uids(*HOURS)


def test_a_stray_first_time_does_not_misplace_its_file(write, tmp_path):
    write(HOURS[0], "conn.1.log")
    write(HOURS[1].replace(f"{START + 3600}.000000", "631152000.000000"), "conn.2.log")
    assert ids(tmp_path) == uids(*HOURS[:2])


@pytest.mark.parametrize(
    ("name", "copy"),
    [
        ("eve.json", as_eve),
        ("json_streaming_conn.log", lambda log: as_json(log, "iso", _path="conn")),
        ("conn.log.gz", lambda log: gzip.compress(log.encode())),
    ],
)
def test_the_same_traffic_in_two_logs_counts_once(write, tmp_path, name, copy):
    write(HOURS[0])
    write(copy(HOURS[0]), name)
    assert ids(tmp_path) == uids(HOURS[0])
    assert botsieve.score(tmp_path).summary.duplicates == 30


def test_what_only_suricata_saw_is_kept(write, tmp_path):
    write(HOURS[1])
    write(
        "".join(map(as_eve, HOURS)) + eve_log(beacon(7, host="10.0.0.8", start=START + 3600)),
        "eve.json",
    )
    assert len(ids(tmp_path)) == 97


def test_a_site_that_switched_to_json_loses_nothing(write, tmp_path):
    header, lines = split(HOURS[0])
    write("".join(header + lines[::2]))
    write(as_json("".join(header + lines[1::2])), "conn.json")
    assert sorted(ids(tmp_path)) == sorted(uids(HOURS[0]))


def test_a_broken_conn_log_fails_the_run_but_the_others_are_scored(write, tmp_path, run):
    write(small_log(60), "conn.1.log")
    write("what a crash left behind\n", "conn.2.log")
    result = run("score", tmp_path, status=1)
    assert "10.0.0.7" in result.stdout
    assert "conn.2.log: unknown format" in result.stderr


@pytest.mark.parametrize("name", ["dns.log", "renamed.log"])
def test_a_folder_without_flow_logs_is_an_error(write, tmp_path, run, name):
    write(DNS, name)
    result = run("score", tmp_path, status=1)
    assert "no flow log" in result.stderr
    assert not result.stdout


@pytest.mark.parametrize("name", ["conn_long.log", "open_conn.00:00:00-01:00:00.log"])
def test_json_logs_of_open_connections_are_known_by_their_names(write, tmp_path, run, name):
    write(as_json(HOURS[0]))
    interim = write(as_json(HOURS[1]), name)
    assert ids(tmp_path) == uids(HOURS[0])
    assert "give the conn log" in run("score", interim, status=1).stderr


def test_every_part_of_a_split_conn_log_is_read(write, tmp_path):
    write(as_json(HOURS[0], _path="conn"))
    write(as_json(HOURS[1], _path="conn-dmz"), "conn-dmz.log")
    write(HOURS[2].replace("#path\tconn", "#path\tconn-lab"), "conn-lab.log")
    assert ids(tmp_path) == uids(*HOURS)


def test_joined_logs_beside_their_parts_count_once(write, tmp_path):
    for hour, log in enumerate(HOURS):
        write(log, f"conn.{hour}.log")
    write("".join(HOURS), "day.log")
    assert ids(tmp_path) == uids(*HOURS)


def test_an_excerpt_beside_its_log_counts_once(write, tmp_path):
    write(log := as_json(HOURS[0]))
    write("".join(log.splitlines(True)[5:20]), "excerpt.json")
    assert ids(tmp_path) == uids(HOURS[0])


def test_overlap_is_found_when_its_keys_go_to_disk(write, tmp_path, monkeypatch):
    monkeypatch.setattr("botsieve.reading.overlap._KEYS_PER_RUN", 8)
    write(HOURS[0] + HOURS[1])
    write("".join(map(as_eve, HOURS)), "eve.json")
    summary = botsieve.score(tmp_path).summary
    assert (summary.flows, summary.duplicates) == (90, 60)
