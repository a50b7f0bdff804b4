"""Against stand-ins. test_siem.py has the real rsyslog."""

import json
import re
import socket
import threading

import pytest
from cryptography.hazmat.primitives import serialization as keys

from botsieve.errors import OutputError, SettingsError
from receivers import HOSTILE, certificates, incident, send, tcp_server, verdict

EVENTS = [verdict(1, flow_id=HOSTILE), incident(1, sensor=HOSTILE)]


@pytest.fixture(autouse=True)
def no_retries(monkeypatch):
    monkeypatch.setattr("botsieve.sinks.RETRY_SECONDS", ())


def received(events, options="", transport="tcp", tls=None):
    texts = []
    with tcp_server(lambda link: texts.append(link.makefile("rb").read()), tls) as address:
        send(f"syslog+{transport}://{address}?facility=local0&{options}", events)
    return b"".join(texts)


def frames(text):
    while text:
        size, _, text = text.partition(b" ")
        yield text[: int(size)]
        text = text[int(size) :]


def event_in(message):
    return json.loads(message.split(b" ", 7)[7])


def test_messages_are_rfc_5424_with_counted_octets():
    first, second = frames(received(EVENTS))
    assert re.match(rb"<134>1 2024-05-01T10:00:00.000000Z [!-~]+ botsieve - verdict - {", first)
    assert second.startswith(b"<130>1 2024-05-01T10:00:00Z ")
    assert [event_in(first), event_in(second)] == EVENTS


@pytest.mark.parametrize("format", ["json", "ecs", "ocsf", "cef"])
def test_log_text_cannot_start_a_message(format):
    lines = received(EVENTS, f"framing=lines&format={format}").decode().splitlines()
    assert len(lines) == 2
    assert all(map(str.isprintable, lines))
    assert [one.decode() for one in frames(received(EVENTS, f"format={format}"))] == lines


def test_a_long_event_loses_the_end_of_its_lists_and_stays_whole():
    long = incident(1, flow_ids=[f"C{number:017}" for number in range(900)])
    [message] = frames(received([long]))
    assert 5000 < len(message) <= 8000
    ids = event_in(message)["flow_ids"]
    assert event_in(message) == long | {"flow_ids": long["flow_ids"][: len(ids)], "truncated": True}
    with pytest.raises(OutputError, match=r"deliver 1 event .* max_bytes"):
        received([verdict(1), verdict(2, flow_id="x" * 9000)])


def test_udp_sends_a_datagram_for_each_event_and_notices_a_closed_port():
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        receiver.settimeout(30)
        send(sink := f"syslog+udp://127.0.0.1:{receiver.getsockname()[1]}", EVENTS)
        assert [event_in(receiver.recv(9999)) for _ in EVENTS] == EVENTS
        receiver.connect(receiver.getsockname())  # Still ours, and closed to every other sender.
        with pytest.raises(OutputError, match="refused"):
            send(sink, EVENTS[:1])


def test_a_receiver_that_dies_before_reading_everything_is_no_delivery():
    with tcp_server(lambda link: link.recv(5)) as address, pytest.raises(OutputError):
        send(f"syslog://{address}", EVENTS)


def test_a_receiver_that_never_closes_needs_confirm_false():
    done = threading.Event()
    with tcp_server(lambda link: done.wait(60)) as address:
        with pytest.raises(OutputError, match="confirm=false"):
            send(f"syslog://{address}?timeout_seconds=0.2", EVENTS)
        send(f"syslog://{address}?confirm=false", EVENTS)
        done.set()


def test_tls(tmp_path):
    files = certificates(tmp_path)
    assert (
        list(map(event_in, frames(received(EVENTS, files.options, "tls", files.context)))) == EVENTS
    )
    for options, message in ("", "not trusted"), (f"ca_file={files.ca}", "could not deliver"):
        with pytest.raises(OutputError, match=message):
            received(EVENTS, options, "tls", files.context)


def test_an_encrypted_key_needs_its_password_and_never_prompts(tmp_path, write):
    files = certificates(tmp_path)
    key = keys.load_pem_private_key(files.client_key.read_bytes(), None)
    locked = keys.Encoding.PEM, keys.PrivateFormat.PKCS8, keys.BestAvailableEncryption(b"hunter2")
    files.client_key.write_bytes(key.private_bytes(*locked))
    with pytest.raises(SettingsError, match="key_password_file"):
        received(EVENTS, files.options, "tls", files.context)
    options = f"{files.options}&key_password_file={write('hunter2', 'password')}"
    assert len(list(frames(received(EVENTS, options, "tls", files.context)))) == 2
