"""Starts real servers on loopback, on free ports. `.ci/install-programs` installs them."""

import atexit
import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

import urllib3

from receivers import wait_for

_IS_ROOT = os.geteuid() == 0


def free_port(kind=socket.SOCK_STREAM):
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def tools_folder():
    """As in `.ci/install-programs`."""
    base = "/var/cache" if _IS_ROOT else os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("BOTSIEVE_TOOLS") or Path(base, "botsieve-tools"))


@contextmanager
def running(command, output, ports, **options):
    """The process, once it listens on `ports`. It is killed when the block ends."""

    def listening(port):
        assert process.poll() is None, output.read_text()[-3000:]
        with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
            return True

    with output.open("ab") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, **options)
    try:
        wait_for(lambda: all(map(listening, ports)), 900)
        yield process
    finally:
        process.kill()
        process.wait()


class OpenSearch:
    def __init__(self, port):
        self.port, self.url = port, f"http://127.0.0.1:{port}"

    def sink(self, index):
        return f"opensearch+{self.url}/{index}"

    def request(self, method, path, body=None):
        """The answer, which must be a success."""
        answer = urllib3.request(method, self.url + path, json=body, timeout=180, retries=False)
        assert answer.status < 300, answer.data
        return json.loads(answer.data)

    def documents(self, index):
        """Every document's source, in no order."""
        self.request("POST", f"/{index}/_refresh")
        page = self.request("POST", f"/{index}/_search?scroll=5m", {"size": 5000, "sort": "_doc"})
        found = []
        while hits := page["hits"]["hits"]:
            found += [hit["_source"] for hit in hits]
            more = {"scroll": "5m", "scroll_id": page["_scroll_id"]}
            page = self.request("POST", "/_search/scroll", more)
        return found


@cache
def opensearch():
    """An OpenSearch with no TLS or login. It is slow to start, so all tests share one, which runs
    until they end: each needs indices of its own."""
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(_opensearch())


@contextmanager
def _opensearch():
    prefix = tools_folder() / "opensearch"
    home = prefix / "libexec" / "opensearch"
    assert home.is_dir(), "OpenSearch is not installed; run .ci/install-programs"
    with tempfile.TemporaryDirectory(prefix="opensearch-") as folder:
        work, port = Path(folder), free_port()
        shutil.copytree(home / "config", work / "config")
        options = work / "config" / "jvm.options"
        options.write_text(re.sub(r"(?i)(file[=:]|gc:)logs/", rf"\1{work}/", options.read_text()))
        # It refuses to run as root.
        user = {"user": 65534, "group": 65534, "extra_groups": []} if _IS_ROOT else {}
        for path in [work, *work.rglob("*")] if user else ():
            os.chown(path, user["user"], user["group"])
        environment = {
            "PATH": os.environ["PATH"],
            "OPENSEARCH_JAVA_HOME": str(prefix / "lib" / "jvm"),
            "OPENSEARCH_PATH_CONF": str(work / "config"),
            "OPENSEARCH_TMPDIR": folder,
            "OPENSEARCH_JAVA_OPTS": "-Xms512m -Xmx512m -XX:TieredStopAtLevel=1",
        }
        settings = {
            "discovery.type": "single-node",
            "network.host": "127.0.0.1",
            "http.port": port,
            "transport.port": free_port(),
            "path.data": work / "data",
            "path.logs": work / "logs",
            "cluster.routing.allocation.disk.threshold_enabled": "false",
        }
        command = [home / "bin" / "opensearch", *(f"-E{k}={v}" for k, v in settings.items())]
        with running(command, work / "output", [port], env=environment, cwd=work, **user):
            server = OpenSearch(port)
            server.request("GET", "/_cluster/health?wait_for_status=yellow&timeout=120s")
            yield server


@contextmanager
def rsyslog(folder, configuration, ports):
    """Each message becomes a line of `folder/messages`: its header's fields and text, as JSON."""
    program = shutil.which("rsyslogd", path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, "rsyslog is not installed; run .ci/install-programs"
    names = "pri", "protocol-version", "app-name", "msgid", "msg"
    fields = " ".join(f'property(outname="{name}" name="{name}" format="jsonf")' for name in names)
    (folder / "rsyslog.conf").write_text(
        f"""{configuration}
        template(name="fields" type="list" option.jsonf="on") {{ {fields} }}
        if $inputname != "rsyslogd" then
            action(type="omfile" file="{folder}/messages" template="fields")
        """
    )
    (folder / "messages").touch()
    command = [program, "-n", "-f", folder / "rsyslog.conf", "-i", "NONE"]
    with running(command, folder / "output", ports):
        yield folder / "messages"
