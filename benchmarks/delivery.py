"""What `--emit all` costs through each sink, on one thread. Usage: delivery.py

`score` sends a verdict for each of a million flows. The receivers are stand-ins on loopback that
discard what they read, so this measures botsieve's side alone.
"""

import os
import tempfile
import threading
from http.server import BaseHTTPRequestHandler
from socketserver import BaseRequestHandler, ThreadingTCPServer

from confluent_kafka import Producer

from timing import BOTSIEVE, built, header, side_by_side


class Web(BaseHTTPRequestHandler):
    protocol_version, wbufsize = "HTTP/1.1", -1

    def do_POST(self) -> None:
        body, answer = self.rfile.read(int(self.headers["Content-Length"])), b'{"code":0}'
        if "_bulk" in self.path:
            items = [b'{"create":{"status":201}}'] * (body.count(b"\n") // 2)
            answer = b'{"errors":false,"items":[%b]}' % b",".join(items)
        self.send_response_only(200)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)


class Stream(BaseRequestHandler):
    def handle(self) -> None:
        while self.request.recv(1 << 20):
            pass


def serve(handler: type[BaseRequestHandler]) -> str:
    server = ThreadingTCPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"127.0.0.1:{server.server_address[1]}"


def main() -> None:
    score = [BOTSIEVE, "score", built("million.log", "formats.py"), "--threads", 1]
    web, os.environ["BENCH_TOKEN"] = serve(Web), "token"
    mock = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    [broker] = mock.list_topics("events", timeout=60).brokers.values()
    with tempfile.TemporaryDirectory() as folder:
        sinks = {
            "file": f"file:{folder}/events.jsonl",
            "webhook": f"http://{web}",
            "opensearch": f"opensearch+http://{web}",
            "splunk": f"splunk+http://{web}?token_env=BENCH_TOKEN",
            "syslog over TCP": f"syslog+tcp://{serve(Stream)}",
            "kafka": f"kafka://{broker.host}:{broker.port}/events",
        }
        commands = {name: [*score, "--emit", "all", "--sink", url] for name, url in sinks.items()}
        header("1 M verdicts, by sink")
        side_by_side(commands, rounds=1)


if __name__ == "__main__":
    main()
