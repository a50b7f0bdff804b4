"""Against stand-ins. test_siem.py has the real OpenSearch."""

import base64
import json
import zlib

import pytest

from botsieve.errors import OutputError
from receivers import (
    HOSTILE,
    Queues,
    certificates,
    http_server,
    incident,
    send,
    tcp_server,
    verdict,
    wait_for,
)

SECRET = 'hunter2"/+'
EVENTS = [verdict(1, flow_id=HOSTILE), incident(1, 2)]
KINDS = [
    "opensearch+http://admin@{}?password_env=THE_SECRET",
    "elasticsearch+http://{}?api_key_env=THE_SECRET",
    "splunk+http://{}?token_env=THE_SECRET",
    "webhook+http://{}/hunter2?sig=hunter2&token_env=THE_SECRET",
]


@pytest.fixture(autouse=True)
def secret(monkeypatch):
    monkeypatch.setenv("THE_SECRET", SECRET)
    monkeypatch.setattr("botsieve.sinks.RETRY_SECONDS", ())


def lines(request):
    return [json.loads(line) for line in request.body.decode().splitlines()]


def bulk(*statuses, **error):
    items = [{"create": {"status": status, "error": error}} for status in statuses]
    return lambda request: (200, {"items": items} if "_bulk" in request.path else {})


def test_bulk_creates_each_revision_under_its_own_id():
    with http_server(bulk(201, 409)) as server:
        send(KINDS[0].format(server.address), EVENTS)
    [request] = server.requests
    one, two = (f"{zlib.crc32(line):08x}" for line in request.body.splitlines()[1::2])
    keys = f"{EVENTS[0]['id']}-{one}", f"{1:020x}-2-{two}"
    first, second = ({"create": {"_id": key}} for key in keys)
    assert lines(request) == [first, EVENTS[0], second, EVENTS[1]]
    assert base64.b64decode(request.headers["Authorization"][6:]).decode() == f"admin:{SECRET}"


@pytest.mark.parametrize(
    ("status", "kind", "reason", "state", "aside"),
    [
        (400, "document_parsing_exception", "failed to parse field", "ok", 1),
        (400, "illegal_argument_exception", "no write index is defined for alias", "paused", 0),
        (400, "index_closed_exception", "closed", "paused", 0),
        (403, "security_exception", "no permissions", "paused", 0),
        (429, "cluster_block_exception", "disk usage exceeded flood-stage", "paused", 0),
        (429, "es_rejected_execution_exception", "queue is full", "retrying", 0),
        (503, "unavailable_shards_exception", "primary shard is not active", "retrying", 0),
    ],
)
def test_a_failed_item_within_http_200(tmp_path, status, kind, reason, state, aside):
    with (
        http_server(bulk(201, status, type=kind, reason=reason)) as server,
        Queues(tmp_path, f"elasticsearch+http://{server.address}") as queues,
    ):
        queues.put(EVENTS)
        queues.outbox.start()
        assert reason in wait_for(lambda: queues.status().error)
        assert (queues.status().state, queues.status().set_aside) == (state, aside)


@pytest.mark.parametrize("sink", [KINDS[0], KINDS[2]])
def test_a_success_from_some_other_server_is_no_delivery(sink):
    with http_server() as server, pytest.raises(OutputError, match="check the URL"):
        send(sink.format(server.address), EVENTS)


def test_hec_wraps_each_event_and_waits_for_the_indexer_if_it_can():
    answers = iter([{"code": 0, "ackId": 7}, {"acks": {"7": False}}, {"acks": {"7": True}}])
    with http_server(lambda request: (200, next(answers))) as server:
        send(KINDS[2].format(server.address) + "&index=soc", EVENTS)
    request, *questions = server.requests
    assert request.path == "/services/collector/event"
    assert request.headers["Authorization"] == f"Splunk {SECRET}"
    usual = {
        "source": "botsieve",
        "sourcetype": "botsieve:json",
        "index": "soc",
        "time": 1714557600,
    }
    assert lines(request) == [usual | {"event": event} for event in EVENTS]
    assert [lines(question) for question in questions] == [[{"acks": [7]}]] * 2


@pytest.mark.parametrize(("code", "state", "aside"), [(6, "ok", 1), (7, "paused", 0)])
def test_hec_tells_a_bad_event_from_a_bad_index(tmp_path, code, state, aside):
    def answer(request):
        return (400, {"code": code}) if b"evil" in request.body else (200, {"code": 0})

    with http_server(answer) as server, Queues(tmp_path, KINDS[2].format(server.address)) as queues:
        queues.deliver(EVENTS)
        assert (queues.status().state, queues.status().set_aside) == (state, aside)


@pytest.mark.parametrize(
    ("body", "expected"),
    [("array", [[EVENTS]]), ("lines", [EVENTS]), ("single", [EVENTS[:1], EVENTS[1:]])],
)
def test_webhook_bodies_and_its_own_query(body, expected):
    options = f"a=%2F&body={body}&b=2&token_env=THE_SECRET&token_header=X-Key"
    with http_server() as server:
        send(f"http://{server.address}/in?{options}", EVENTS)
    assert list(map(lines, server.requests)) == expected
    assert server.requests[0].path == "/in?a=%2F&b=2"
    assert server.requests[0].headers["X-Key"] == SECRET


def test_a_webhook_url_from_the_environment_is_sent_whole(monkeypatch):
    with http_server() as server:
        monkeypatch.setenv("HOOK", f"http://{server.address}/in?format=x")
        send("webhook?url_env=HOOK&format=cef", EVENTS)
    assert server.requests[0].path == "/in?format=x"
    assert [line[:6] for line in json.loads(server.requests[0].body)] == ["CEF:0|"] * 2


def test_a_body_that_is_too_large_is_split():
    events = list(map(verdict, range(5)))
    with http_server(lambda request: (413 if len(request.body) > 700 else 200, {})) as server:
        send(f"http://{server.address}", events)
    taken = [json.loads(request.body) for request in server.requests if len(request.body) <= 700]
    assert [event for batch in taken for event in batch] == events


@pytest.mark.parametrize("sink", KINDS)
def test_a_bad_login_pauses_and_its_secret_shows_nowhere(tmp_path, caplog, sink):
    def echo(request):
        said = (
            f"bad {request.headers['Authorization']} {SECRET} {json.dumps(SECRET)} {request.path}"
        )
        return 401, {"text": said, "error": {"reason": said}}

    with http_server(echo) as server, Queues(tmp_path, sink.format(server.address)) as queues:
        assert not queues.deliver(EVENTS)
        [event] = queues.outbox.health()
        assert "HTTP 401" in event["message"]
        shown = f"{event} {queues.status()} {caplog.text}".encode()
        shown += b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"hunter2" not in shown
    assert server.requests[0].headers["Authorization"].split()[1].encode() not in shown


def test_a_renewed_secret_file_resumes_the_queue(tmp_path, write):
    token = write("old", "token")
    with (
        http_server(
            lambda r: (200 if r.headers["Authorization"] == "Bearer new" else 403, {})
        ) as s,
        Queues(tmp_path, f"http://{s.address}?token_file={token}") as queues,
    ):
        assert not queues.deliver(EVENTS)
        write("new\r\nX-Evil: 1", "token")
        assert not queues.deliver()
        assert "one line" in queues.status().error
        write("new\n", "token")
        assert queues.deliver()


@pytest.mark.parametrize("sink", KINDS)
def test_no_redirect_or_proxy_is_followed(sink, monkeypatch):
    with http_server() as other:
        monkeypatch.setenv("http_proxy", url := f"http://{other.address}")
        with (
            http_server(lambda request: (307, {}, ("Location", url))) as server,
            pytest.raises(OutputError, match="redirects are not followed"),
        ):
            send(sink.format(server.address), EVENTS)
    assert not other.requests


def test_tls_is_verified_and_takes_a_private_ca_and_a_client_certificate(tmp_path):
    files = certificates(tmp_path)
    with http_server(tls=files.context) as server:
        url = f"https://{server.address}/"
        with pytest.raises(OutputError, match=r"not trusted .* set ca_file"):
            send(url, EVENTS)
        with pytest.raises(OutputError, match="could not deliver"):
            send(f"{url}?ca_file={files.ca}", EVENTS)
        assert not server.requests
        send(f"{url}?{files.options}", EVENTS)
        send(f"{url}?{files.options}&ca_file=&verify=false", EVENTS)
        assert len(server.requests) == 2
    files.context.load_cert_chain(files.client_cert, files.client_key)
    with http_server(tls=files.context) as server, pytest.raises(OutputError, match="mismatch"):
        send(f"https://{server.address}/?{files.options}", EVENTS)


def test_a_plain_server_is_named_as_the_cause():
    with (
        tcp_server(
            lambda link: link.recv(9999) and link.send(b"HTTP/1.1 400 Bad\r\n\r\n")
        ) as address,
        pytest.raises(OutputError, match=r"\+http://"),
    ):
        send(f"opensearch://{address}", EVENTS)
