"""Stand-ins for the servers that sinks write to, and events to send them."""

import json
import socketserver
import sqlite3
import ssl
import threading
import time
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

import trustme

from botsieve import Registry
from botsieve.delivery import Outbox, queue_status
from botsieve.settings import Settings
from botsieve.sinks import Sinks

HOSTILE = 'a"b|c=d\\e\n77 <0>1 - evil - - - - x\r\n{"delete":{"_id":"1"}}\x1b[2J\x00\x85\u2028 é'


def verdict(number, **changes):
    return {
        "type": "verdict",
        "id": f"{number * 0x9E3779B97F4A7C15 % 2**64:016x}",
        "time": "2024-05-01T10:00:00.000000Z",
        "sensor": "hq",
        "flow_id": f"C{number}",
        "proto": "tcp",
        "src_ip": "10.0.0.7",
        "src_port": 40000,
        "dst_ip": "203.0.113.9",
        "dst_port": 443,
        "score": 0.25,
        "flagged": False,
        "family": None,
    } | changes


def incident(number, revision=1, **changes):
    return {
        "type": "incident",
        "id": f"{number:020x}",
        "revision": revision,
        "time": "2024-05-01T10:00:00Z",
        "status": "open",
        "sensor": "hq",
        "host": "10.0.0.7",
        "severity": "high",
        "score": 0.97,
        "first_seen": "2024-05-01T09:00:00Z",
        "last_seen": "2024-05-01T10:00:00Z",
        "flagged_flows": 60,
        "peers": [{"ip": "203.0.113.9", "port": 443, "proto": "tcp", "flows": 60}],
        "reasons": ["60 connections to 203.0.113.9:443/tcp"],
        "evidence": [],
        "flow_ids": ["C1"],
    } | changes


def read_events(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def wait_for(condition, seconds=60):
    due = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < due, "waited in vain"
        time.sleep(0.02)
    return result


def send(sink, events):
    """As `score` does."""
    with closing(Sinks([sink], Registry())) as sinks:
        sinks.write(events)


class Queues:
    """An outbox, used as the watcher uses it."""

    def __init__(self, folder, *sinks, plugins=()):
        self.outbox = Outbox(folder / "state.db", Settings(sinks=list(sinks)), Registry(plugins))
        self.connection = sqlite3.connect(folder / "state.db", timeout=60, isolation_level=None)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.outbox.close()
        self.connection.close()

    def put(self, events):
        self.connection.execute("BEGIN IMMEDIATE")
        self.outbox.enqueue(self.connection, events)
        self.connection.commit()
        self.outbox.wake()

    def deliver(self, events=()):
        self.put(events)
        return self.outbox.drain(120)

    def status(self, at=0):
        return queue_status(self.connection)[at]

    def health(self):
        return [event["kind"] for event in self.outbox.health()]


def certificates(folder):
    """A private CA's files, and a context for a server that demands a client's certificate."""
    authority, files = trustme.CA(), SimpleNamespace(ca=folder / "ca.pem")
    authority.cert_pem.write_to_path(files.ca)
    for name, identity in ("server", "127.0.0.1"), ("client", "client.test"):
        leaf = authority.issue_cert(identity)
        for part, pem in ("cert", leaf.cert_chain_pems[0]), ("key", leaf.private_key_pem):
            pem.write_to_path(path := folder / f"{name}-{part}.pem")
            setattr(files, f"{name}_{part}", path)
    files.context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=files.ca)
    files.context.load_cert_chain(files.server_cert, files.server_key)
    files.context.verify_mode = ssl.CERT_REQUIRED
    files.options = f"ca_file={files.ca}&cert_file={files.client_cert}&key_file={files.client_key}"
    return files


@contextmanager
def tcp_server(handle, tls=None):
    """Calls `handle(socket)` for each connection. Gives HOST:PORT."""

    def serve(link, *_):
        with suppress(OSError), tls.wrap_socket(link, True) if tls else link as link:
            handle(link)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), serve) as server:
        server.daemon_threads, server.shutdown_request = True, lambda link: link.close()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


@contextmanager
def http_server(answer=lambda request: (200, {}), tls=None):
    """`answer(request)` gives a status, a JSON body and perhaps headers, and may be replaced."""
    server = SimpleNamespace(requests=[], answer=answer)

    class Handler(BaseHTTPRequestHandler):
        protocol_version, wbufsize = "HTTP/1.1", -1

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            request = SimpleNamespace(path=self.path, headers=self.headers, body=body)
            server.requests.append(request)
            status, reply, *headers = server.answer(request)
            self.send_response(status)
            for header in [("Content-Length", len(text := json.dumps(reply).encode())), *headers]:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(text)

        def log_message(self, *_):
            pass

    with tcp_server(lambda link: Handler(link, None, None), tls) as server.address:
        yield server
