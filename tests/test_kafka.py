"""Kafka as a way in and as a sink, against librdkafka's mock cluster."""

import json
import random
import subprocess
import sys
from contextlib import closing

import pytest
from confluent_kafka import TopicPartition

import botsieve
from botsieve.errors import OutputError, SettingsError, SourceError
from botsieve.settings import Settings
from botsieve.transports import Link
from botsieve_plugins.kafka import topic
from botsieve_plugins.kafka.messages import as_lines
from brokers import PARTITIONS, Broker, gateway, refusing_address
from logs import as_json, beacon, eve_log
from receivers import HOSTILE, Queues, certificates, incident, send, verdict, wait_for
from rig import Rig, put, tsv

LOG = as_json(tsv(0, 300).decode()).encode()
RECORDS = LOG.splitlines()


@pytest.fixture
def broker():
    return Broker()


@pytest.fixture
def rig(tmp_path, broker):
    rig = Rig(tmp_path)
    rig.sensors = {"hq": [broker.url("conn")]}
    yield rig
    rig.kill()


def in_runs(number):
    return number // 7 % PARTITIONS


def backlog(url, position=None):
    with closing(Link(url, Settings(), botsieve.Registry()).read(position)) as reading:
        fetches = [next(reading)]
        while not fetches[-1].caught_up:
            fetches.append(next(reading))
    return b"".join(one.lines for one in fetches).splitlines(), fetches


def turn_until(rig, condition):
    wait_for(lambda: rig.catch_up() or condition())


def test_score_reads_a_topic_as_it_reads_the_file(broker, write):
    broker.send("conn", RECORDS, in_runs)
    assert (
        botsieve.score(broker.url("conn")).incidents == botsieve.score(write(LOG)).incidents != []
    )


def test_partitions_are_merged_by_time_within_a_bound(broker, monkeypatch):
    monkeypatch.setattr(topic, "_MAX_HELD_BYTES", 1000)
    monkeypatch.setattr(topic, "_BATCH_MESSAGES", 500)
    messages = [b"%d" % number for number in range(2400)]
    broker.send("conn", messages, in_runs)
    lines, fetches = backlog(broker.url("conn"))
    assert lines == messages
    middle = next(at for at, one in enumerate(fetches) if one.lines)
    given = b"".join(one.lines for one in fetches[: middle + 1]).count(b"\n")
    assert 0 < given < len(messages)
    assert backlog(broker.url("conn"), fetches[middle].position)[0] == messages[given:]


def test_messages_may_be_tagged_laid_out_batched_or_empty():
    record = {"ts": 1, "uid": "C}"}
    messages = [
        json.dumps({"conn": record}),
        json.dumps(record, indent=2),
        "",
        '{"a":1}\n{"b":2}\n',
    ]
    lines = as_lines([one.encode() for one in messages]).splitlines()
    assert list(map(json.loads, lines)) == [{"_path": "conn"} | record, record, {"a": 1}, {"b": 2}]


def test_watch_goes_on_from_its_state_among_other_and_bad_records(rig, broker):
    broker.send("conn", [b'{"ts":1.0,"uid":"C","query":"example.org"}'])
    assert not rig.once()
    broker.send("conn", [*RECORDS[:120], b"\xff{", b"", None], in_runs)
    rig.once()
    broker.send("conn", RECORDS[120:], in_runs)
    assert rig.once() == rig.scored(LOG)
    [sensor] = rig.status()["sensors"]
    assert (sensor["flows"], sensor["rejected"], sensor["other"]) == (300, 1, 1)
    assert [file["path"] for file in sensor["files"]] == ["kafka:conn"]


def test_open_eve_flows_move_with_the_offsets(rig, broker):
    halves = eve_log(beacon(60), ["netflow"]).encode()
    for part in halves.splitlines()[:61], halves.splitlines()[61:]:
        broker.send("conn", part)
        events = rig.once()
    assert len(events) > 59
    assert events == rig.scored(halves)[: len(events)]


def test_a_consumer_that_is_killed_loses_and_repeats_nothing(rig, broker):
    command = [sys.executable, "-m", "botsieve", "watch", "--sensor", f"hq={broker.url('conn')}"]
    command += ["--state", rig.state, "--sink", f"file:{rig.out}", "--emit", "all"]
    chance = random.Random(1)

    def verdicts_so_far():
        return rig.out.exists() and rig.out.read_bytes().count(b'"verdict"')

    for start in 0, 100, 200:
        broker.send("conn", RECORDS[start : start + 40], in_runs)
        with subprocess.Popen(command) as child:
            try:
                wait_for(lambda start=start: verdicts_so_far() > start, 200)
                broker.send(
                    "conn", RECORDS[start + 40 : start + 100], lambda _: chance.randrange(4)
                )
            finally:
                child.kill()
    assert rig.once() == rig.scored(LOG)


def test_expired_offsets_are_a_gap_and_reading_goes_on(rig, broker):
    broker.send("conn", RECORDS[:100])
    rig.once()
    for _ in range(8):
        broker.send("conn", [b'{"_path":"dns","query":"%b"}' % (b"x" * 900_000)])
    broker.send("conn", RECORDS[100:])
    assert rig.once() == rig.scored(LOG)
    [gap] = rig.health("gap")
    assert "partition 0: offsets 100 to" in gap["message"]


def test_start_latest_holds_for_the_first_start_only_and_a_group_gets_the_offsets(rig, broker):
    rig.sensors = {"hq": [broker.url("conn?start=latest&group=soc")]}
    broker.send("conn", RECORDS[:100])
    assert not rig.once()
    broker.send("conn", RECORDS[100:])
    with broker.consumer("soc") as group:
        turn_until(rig, lambda: group.committed([TopicPartition("conn", 0)], 60)[0].offset == 300)
    assert rig.once() == rig.scored(b"\n".join(RECORDS[100:]))


def test_an_outage_is_told_and_outlasted_while_other_sensors_go_on(rig, broker):
    broker.send("conn", RECORDS[:100])
    with gateway(broker) as front:
        rig.sensors = {"hq": [f"kafka://{front.address}/conn?timeout_seconds=2"], "lab": [rig.live]}
        turn_until(rig, lambda: rig.watcher.totals()["flows"] == 100)
        front.is_up = False
        put(rig.live, tsv(0, 50))
        turn_until(rig, lambda: any(e["kind"] == "unreadable" for e in rig.status()["health"]))
        assert rig.watcher.totals()["flows"] == 150
        broker.send("conn", RECORDS[100:])
        front.is_up = True
        turn_until(rig, lambda: rig.watcher.totals()["flows"] == 350)
        rig.kill()
        assert [event for event in rig.once() if event["sensor"] == "hq"] == rig.scored(LOG)
    assert [event["kind"] for event in rig.health("unreadable", "resumed")] == [
        "unreadable",
        "resumed",
    ]


def test_an_unreachable_broker_or_a_missing_topic_ends_a_job(run, broker, tmp_path):
    with refusing_address() as address:
        for command in ["score"], ["watch", "--once", "--state", tmp_path]:
            said = run(*command, f"kafka://{address}/conn", status=1).stderr
            assert f"cannot reach a Kafka broker at {address}" in said
            assert "refused" in said
    assert "has no topic 'absent'" in run("score", broker.url("absent"), status=1).stderr


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("kafka://127.0.0.1:1", "kafka://HOST:PORT/TOPIC"),
        ("kafka://me:hunter2@127.0.0.1:1/conn", "may not hold a password"),
        ("kafka://127.0.0.1:1/conn?user=me", "needs both"),
        ("kafka://127.0.0.1:1/conn?strat=latest", "did you mean 'start'"),
        ("s3://me:hunter2@bucket/logs", "only local files and transports"),
    ],
)
def test_a_wrong_url_is_refused_before_it_is_stored(run, tmp_path, url, words):
    said = run("watch", url, "--once", "--state", tmp_path, status=1).stderr
    assert words in said
    assert "hunter2" not in said
    assert not any(b"hunter2" in path.read_bytes() for path in tmp_path.glob("state.db*"))


def test_the_sink_keys_events_by_id_and_sets_aside_one_too_large(broker, tmp_path):
    events = [incident(1, 1), verdict(1, flow_id=HOSTILE), incident(1, 2)]
    with Queues(tmp_path, broker.url("events")) as queues:
        assert queues.deliver([*events, incident(2, reasons=["x" * 2_000_000])])
        assert queues.status().set_aside == 1
    found = {(m.key().decode(), m.value()): None for m in broker.messages("events")}
    assert len(found) == len(broker.messages("events")) == 3
    for key in events[0]["id"], events[1]["id"]:
        own = [json.loads(value) for name, value in found if name == key]
        assert own == [event for event in events if event["id"] == key]


def test_tls_and_sasl_guard_both_ways(broker, tmp_path, monkeypatch):
    monkeypatch.setattr("botsieve.sinks.RETRY_SECONDS", ())
    files = certificates(tmp_path)
    (password := tmp_path / "password").write_text("hunter2\n")
    with gateway(broker, files.context, ("me", "hunter2")) as front:
        bare = f"kafka://{front.address}/events?user=me&password_file={password}"
        send(url := f"{bare}&{files.options}", [incident(1)])
        assert list(map(json.loads, backlog(url)[0])) == [incident(1)]
        with pytest.raises(SourceError, match="check ca_file"):
            backlog(bare)
        password.write_text("hunter3")
        with pytest.raises(OutputError, match="refused the login") as raised:
            send(url, [incident(2)])
        assert "hunter" not in str(raised.value)


def test_settings_give_options_to_every_topic_and_no_property_is_repeated(broker, write):
    broker.send("conn", RECORDS)
    text = f'[sensors.hq]\npaths = ["{broker.url("conn")}"]\n'
    config = write(text + '[transports.kafka]\nproperties_file = "kafka.conf"\n', "b.toml")
    write("\ufeff# ours\r\nclient.id = soc\r\n", "kafka.conf")
    assert botsieve.score(broker.url("conn"), config=config).alerts
    for line, words in ("sasl.pasword=hunter2", "property sasl.pasword"), ("hunter2", "conf:1"):
        write(line, "kafka.conf")
        with pytest.raises((SettingsError, SourceError), match=words) as raised:
            botsieve.score(broker.url("conn"), config=config)
        assert "hunter2" not in str(raised.value)
