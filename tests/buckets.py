"""A stand-in for S3 on loopback, which serves a folder."""

import re
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, unquote, urlsplit
from xml.sax.saxutils import escape

from receivers import tcp_server


@contextmanager
def bucket(folder, monkeypatch):
    """Gives a function from a key to its URL. AWS's own services are never asked for anything."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")

    class Handler(BaseHTTPRequestHandler):
        protocol_version, wbufsize = "HTTP/1.1", -1

        def do_GET(self):
            url = urlsplit(self.path)
            path = folder / unquote(url.path).removeprefix("/logs").lstrip("/")
            if "list-type" in url.query:
                self.answer(200, listing(parse_qs(url.query).get("prefix", [""])[0]))
            elif path.is_file() and not url.path.endswith("/"):
                span = re.findall(r"\d+", self.headers["Range"] or "")
                data = path.read_bytes()
                self.answer(*(206, data[int(span[0]) : int(span[1]) + 1]) if span else (200, data))
            else:
                self.answer(200 if path == folder else 404, b"")

        def do_HEAD(self):
            self.do_GET()

        def answer(self, status, body):
            self.send_response(status)
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        def log_message(self, *_):
            pass

    def listing(prefix):
        keys = {str(path.relative_to(folder)): path for path in sorted(folder.rglob("*"))}
        items = [
            f"<Contents><Key>{escape(key)}</Key><Size>{path.stat().st_size}</Size></Contents>"
            for key, path in keys.items()
            if path.is_file() and key.startswith(prefix)
        ]
        count = f"<KeyCount>{len(items)}</KeyCount>"
        return f"<ListBucketResult>{count}{''.join(items)}</ListBucketResult>".encode()

    with tcp_server(lambda link: Handler(link, None, None)) as address:
        query = f"region=here&scheme=http&endpoint_override={address}"
        yield lambda key: f"s3://me:hunter2@logs/{key}?{query}"
