"""How sinks are written down, and how `score` and `sinks test` use them."""

import json
import socket

import pytest

from botsieve import BotsieveError, Registry, sinks
from botsieve.delivery.outlet import open_outlets
from logs import small_log
from receivers import http_server, read_events


def names(*written):
    return [outlet.name for outlet in open_outlets(written, Registry())]


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("file:/a/b.jsonl", "file:/a/b.jsonl"),
        ("FILE:///a/b%20c?Format=ECS", "file:/a/b c"),
        ("file:/a/why?.jsonl", "file:/a/why?.jsonl"),
        ("opensearch://siem.test", "opensearch+https://siem.test:9200/botsieve"),
        ("opensearch:siem.test:443/alerts/", "opensearch+https://siem.test:443/alerts"),
        ("opensearch+http://[::1]/os/alerts/_bulk", "opensearch+http://[::1]:9200/os/alerts"),
        ("elasticsearch:http://siem.test/es?index=a", "elasticsearch+http://siem.test:9200/es/a"),
        ("syslog://siem.test", "syslog+tcp://siem.test:514"),
        ("syslog://siem.test:6514", "syslog+tls://siem.test:6514"),
        ("syslog+TLS://siem.test?max-bytes=2048", "syslog+tls://siem.test:6514"),
        ("syslog:udp://siem.test:1514", "syslog+udp://siem.test:1514"),
        ("splunk://siem.test/services/collector?token_env=PATH", "splunk+https://siem.test:8088"),
        ("https://chat.test/a/b@c?sig=1&name=chat", "chat"),
        ({"url": "webhook+http://chat.test", "name": "chat"}, "chat"),
    ],
)
def test_spellings(written, name):
    assert names(written) == [name]


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("events.jsonl", "NAME:TARGET"),
        ("/var/log/events.jsonl", "NAME:TARGET"),
        ("file:", "'path' is required"),
        ("file:a?formt=cef", "did you mean 'format'"),
        ("file:a?format=xml", "'json', 'ecs', 'ocsf' or 'cef'"),
        ("file:a?queue_mb=0", "above 0"),
        ("file:a?types=alerts", "'incident'"),
        ({"format": "cef"}, "needs a url"),
        ("syslog+ftp://siem.test", "tcp, udp, tls"),
        ("syslog://siem.test:x", "HOST:PORT"),
        ("syslog+udp://siem.test?ca_file=a", "need TLS"),
        ("opensearch://siem.test/Alerts", "cannot name an index"),
        ("opensearch://siem.test?ca_file=/absent", "ca_file /absent: No such file"),
        ("opensearch://admin@siem.test", "password_env or password_file"),
        ("splunk://siem.test", "token_env or token_file"),
        ("splunk://siem.test?token_env=NO_SUCH_TOKEN", r"\(NO_SUCH_TOKEN\) is unset"),
        ("opensearch://admin:hunter2@siem.test", "may not hold a password"),
        ("opensearch+http://admin:1/hunter2@siem.test", "may not hold a password"),
        ("splunk://hunter2@siem.test", "token_env"),
        ("splunk://siem.test?token=hunter2", "did you mean 'token_"),
        ("splunk://siem.test?token_env=hunter2", "unset"),
        ("splunk://siem.test?token_file=hunter2", "No such file"),
        ("https://chat.test:x/hunter2", "HOST:PORT"),
        ("chat.test/hunter2", "NAME:TARGET"),
    ],
)
def test_a_wrong_sink_says_what_to_write_and_repeats_no_secret(written, message):
    with pytest.raises(BotsieveError, match=message) as caught:
        names(written)
    assert "hunter2" not in str(caught.value)


def test_a_sink_written_twice_is_one_and_two_of_one_name_are_refused():
    assert names("file:/a", "file:///a") == ["file:/a"]
    with pytest.raises(BotsieveError, match="give each a name"):
        names("file:/a", "file:/a?format=cef")


def test_the_settings_file_takes_tables_with_paths_beside_it(run, write, tmp_path):
    write("\ufeffs3cret\r\n", "etc/token")
    with http_server() as server:
        config = write(
            '[[sinks]]\nurl = "file:out"\nformat = "CEF"\n'
            f'[[sinks]]\nurl = "http://{server.address}"\ntoken_file = "token"\n',
            "etc/botsieve.toml",
        )
        assert run("sinks", "test", "--config", config).stdout.count(": ok, sent event") == 2
    assert (tmp_path / "etc/out").read_text().startswith("CEF:0|")
    [request] = server.requests
    assert request.headers["Authorization"] == "Bearer s3cret"
    assert json.loads(request.body)[0]["kind"] == "test"


@pytest.fixture
def dead(monkeypatch):
    """A port of ours on which nothing listens."""
    monkeypatch.setattr(sinks, "RETRY_SECONDS", (0,))
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"syslog+tcp://127.0.0.1:{held.getsockname()[1]}"


def test_sinks_test_tries_every_sink_and_exits_1(run, tmp_path, dead):
    result = run("sinks", "test", dead, f"file:{tmp_path}/out?types=incident", status=1)
    assert f"{dead}: FAILED, Connection refused" in result.stdout
    assert read_events(tmp_path / "out")[0]["id"] in result.stdout
    run("sinks", "test", status=2)


def test_score_exits_1_when_a_sink_is_dead_and_still_serves_the_others(run, write, tmp_path, dead):
    options = "--emit", "all", "--sink", dead, "--sink", f"file:{tmp_path}/out"
    result = run("score", write(small_log(60)), *options, status=1)
    count = len(read_events(tmp_path / "out"))
    assert count > 60
    assert f"could not deliver {count} events to {dead}: Connection refused" in result.stderr


def test_score_waits_out_a_short_outage_and_sends_batches(run, write, dead):
    answers = iter([(503, {})])
    with http_server(lambda request: next(answers, (200, {}))) as server:
        run("score", write(small_log(60)), "--emit", "all", "--sink", f"http://{server.address}")
    refused, *taken = (json.loads(request.body) for request in server.requests)
    assert taken[0] == refused
    assert len(taken) <= 2
    assert sum(event["type"] == "verdict" for batch in taken for event in batch) == 60
