"""Events are read back from real OpenSearch and rsyslog."""

import json
import socket

import pytest

from botsieve.formats import delivery_key, render
from kills import run_kills
from logs import small_log
from receivers import HOSTILE, Queues, certificates, incident, read_events, send, verdict, wait_for
from servers import free_port, opensearch, rsyslog

pytestmark = pytest.mark.integration


@pytest.fixture
def search():
    return opensearch()


@pytest.fixture
def scored(run, write, tmp_path):
    """Scores a bot's log into a sink, and gives the same events from a file."""

    def scored(sink):
        options = "--emit", "all", "--sink", sink, "--sink", f"file:{tmp_path}/copy"
        run("score", write(small_log(300)), *options)
        events = read_events(tmp_path / "copy")
        assert len({event["severity"] for event in events if event["type"] == "incident"}) > 1
        return events

    return scored


def in_order(events):
    return sorted(events, key=delivery_key)


def test_opensearch_holds_each_revision_once_though_it_is_sent_twice(search, scored):
    events = scored(search.sink("scored"))
    send(search.sink("scored"), events)
    assert in_order(search.documents("scored")) == in_order(events)


def test_opensearch_keeps_what_another_model_makes_of_the_same_logs(search):
    runs = [[verdict(1, score=score), incident(1, score=score)] for score in (0.3, 0.95, 0.3)]
    for events in runs:
        send(search.sink("rescored"), events)
    assert sorted(one["score"] for one in search.documents("rescored")) == [0.3, 0.3, 0.95, 0.95]


@pytest.mark.parametrize("format", ["json", "ecs", "ocsf", "cef"])
def test_opensearch_keeps_log_text_as_text(search, format):
    event = verdict(1, flow_id=HOSTILE)
    send(f"{search.sink(f'text-{format}')}?format={format}", [event])
    [document], line = search.documents(f"text-{format}"), render(event, format).decode()
    assert document["message"] == line if format == "cef" else document == json.loads(line)


def test_a_data_stream_takes_ecs_and_pauses_for_a_format_without_its_timestamp(search, tmp_path):
    search.request(
        "PUT", "/_index_template/stream", {"index_patterns": "stream", "data_stream": {}}
    )
    with Queues(tmp_path, search.sink("stream")) as queues:
        assert not queues.deliver([incident(1)]), queues.status()
    with Queues(tmp_path, search.sink("stream") + "?format=ecs") as queues:
        assert queues.deliver()
    assert search.documents("stream") == [json.loads(render(incident(1), "ecs"))]


def test_opensearch_holds_each_event_once_after_kills(search, tmp_path):
    sent = run_kills(tmp_path, search.sink("kills"), 20)
    with Queues(tmp_path, search.sink("kills")) as queues:
        assert queues.deliver()
    assert in_order(search.documents("kills")) == in_order(sent)


def test_a_rollover_after_an_unacknowledged_write_repeats_nothing(search, tmp_path):
    search.request("PUT", "/rolled-000001", {"aliases": {"rolled": {"is_write_index": True}}})
    search.request("PUT", "/rolled/_settings", {"index.blocks.write": True})
    events = list(map(verdict, range(10)))
    with Queues(tmp_path, search.sink("rolled")) as queues:
        assert not queues.deliver(events)
    search.request("PUT", "/rolled/_settings", {"index.blocks.write": False})
    send(search.sink("rolled"), events[2:7])
    search.request("POST", "/rolled/_rollover")
    with Queues(tmp_path, search.sink("rolled")) as queues:
        assert queues.deliver()
    assert in_order(search.documents("rolled")) == in_order(events)


def test_a_mapping_error_sets_one_event_aside_until_it_is_replayed(search, tmp_path, run):
    search.request("PUT", "/strict", {"mappings": {"properties": {"flow_id": {"type": "long"}}}})
    events = [verdict(1, flow_id="1"), verdict(2), incident(1)]
    with Queues(tmp_path, search.sink("strict")) as queues:
        assert queues.deliver(events)
        assert queues.health() == ["sink_rejected"]
        assert "[flow_id]" in queues.status().error
    assert in_order(search.documents("strict")) == in_order(events[::2])
    search.request("DELETE", "/strict")
    run("sinks", "replay", "--state", tmp_path, "--sink", search.sink("strict"))
    assert search.documents("strict") == [events[1]]


@pytest.mark.parametrize(
    ("index", "setting", "wrong", "error"),
    [
        ("blocked", "index.blocks.write", True, "cluster_block"),
        ("full", "index.blocks.read_only_allow_delete", True, "cluster_block"),
        ("piped", "index.default_pipeline", "absent", "pipeline"),
        ("absent", "action.auto_create_index", "-absent,+*", "index_not_found"),
    ],
)
def test_a_wrong_set_up_pauses_the_queue(search, tmp_path, index, setting, wrong, error):
    def change(value):
        if setting.startswith("index."):
            return search.request("PUT", f"/{index}/_settings", {setting: value})
        return search.request("PUT", "/_cluster/settings", {"persistent": {setting: value}})

    if setting.startswith("index."):
        search.request("PUT", f"/{index}")
    change(wrong)
    with Queues(tmp_path, search.sink(index)) as queues:
        assert not queues.deliver([incident(1)])
        assert queues.health() == ["sink_paused"]
        assert error in queues.status().error
        change(None)
        assert queues.deliver()
    assert search.documents(index) == [incident(1)]


@pytest.fixture
def syslog(tmp_path):
    files = certificates(tmp_path)
    ports = {"tcp": free_port(), "tls": free_port(), "udp": free_port(socket.SOCK_DGRAM)}
    configuration = f"""
        global(defaultNetstreamDriverCAFile="{files.ca}"
            defaultNetstreamDriverCertFile="{files.server_cert}"
            defaultNetstreamDriverKeyFile="{files.server_key}")
        module(load="imudp")
        module(load="imtcp")
        input(type="imudp" address="127.0.0.1" port="{ports["udp"]}" rcvbufSize="4m")
        input(type="imtcp" address="127.0.0.1" port="{ports["tcp"]}")
        input(type="imtcp" address="127.0.0.1" port="{ports["tls"]}" streamDriver.name="gtls"
            streamDriver.mode="1" streamDriver.authMode="x509/certvalid")"""
    urls = {name: f"syslog+{name}://127.0.0.1:{port}?" for name, port in ports.items()}
    urls |= {
        "lines": urls["tcp"] + "framing=lines",
        "tls": urls["tls"] + files.options,
        "anonymous": urls["tls"] + f"ca_file={files.ca}",
    }
    with rsyslog(tmp_path, configuration, [ports["tcp"], ports["tls"]]) as messages:
        yield {name: url.rstrip("?") for name, url in urls.items()}, messages


@pytest.mark.parametrize("transport", ["udp", "tcp", "lines", "tls"])
def test_rsyslog_reads_each_event_as_one_message(syslog, scored, transport):
    urls, path = syslog
    events = scored(urls[transport])
    send(urls[transport], [incident(1, sensor=HOSTILE, flow_ids=[HOSTILE] * 500), verdict(1)])
    wait_for(lambda: path.read_bytes().count(b"\n") >= len(events) + 2)
    *usual, long, last = messages = read_events(path)
    assert [json.loads(message["msg"]) for message in usual] == events
    assert [message["msgid"] for message in usual] == [event["type"] for event in events]
    assert {(one["protocol-version"], one["app-name"]) for one in messages} == {("1", "botsieve")}
    assert (long["pri"], json.loads(long["msg"])["sensor"]) == ("130", HOSTILE)
    assert json.loads(last["msg"]) == verdict(1)


def test_a_session_that_rsyslog_refuses_is_no_delivery(syslog, run):
    urls, path = syslog
    assert "FAILED" in run("sinks", "test", urls["anonymous"], status=1).stdout
    assert not path.read_bytes()
