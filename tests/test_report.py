import json
import os
import re
import shutil
import subprocess
import threading
from functools import partial
from html.parser import HTMLParser
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

import botsieve
import namelogs
from botsieve.report import page, plots, trace
from logs import beacon, small_log, split
from simulate import BEACON_HOST, START, Flow, conn_log, simulate

HOSTILE = "'\"><script>document.title='run'</script><img src=/leak>{{7*7}}\u202e"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def dots(self):
        """Those of each plot's main series."""
        paths = [a["d"] for tag, a in self.tags if tag == "path" and a["class"] == "named"]
        return [points for d in paths if (points := re.findall(r"M(\S+) (\S+?)h0(?=M|$)", d))]


@pytest.fixture
def report(run, write, tmp_path):
    def report(log, *options, **how):
        run("score", write(log), "--report", tmp_path / "r.html", *options, **how)
        return Page(tmp_path / "r.html")

    return report


def test_a_beacon_is_a_flat_line_of_all_its_flows(report):
    found = report(conn_log(beacon(100) + beacon(3, port=22) + beacon(3, host="10.0.0.8")))
    gaps, sizes = found.dots()
    assert (len(gaps), len(sizes)) == (99, 100)
    assert len({y for _, y in gaps}) == len({y for _, y in sizes}) == 1
    assert "1 host looks infected" in found.text
    assert "Most often 120 s; 100% lie within 10% of it." in found.text
    assert "Most often 460 B sent (100% within 10%), 340 B received" in found.text


def test_a_pipe_and_the_chunk_size_change_nothing(run, office, tmp_path, monkeypatch):
    botsieve.score(office, report=tmp_path / "file.html")
    run("score", "-", "--report", tmp_path / "pipe.html", stdin=office.read_bytes())
    assert (tmp_path / "file.html").read_text() == (tmp_path / "pipe.html").read_text()
    monkeypatch.setattr(trace, "_CHUNK_ROWS", 1000)
    botsieve.score(office, report=tmp_path / "chunks.html")
    assert Page(tmp_path / "chunks.html").text == Page(tmp_path / "file.html").text


def test_the_page_is_bounded_and_says_what_it_leaves_out(report, monkeypatch):
    monkeypatch.setattr(page, "MAX_LISTED", 4)
    monkeypatch.setattr(page, "MAX_DETAILED", 2)
    hosts = [(f"10.0.0.{n}", f"203.0.113.{n}") for n in range(1, 7)]
    found = report(conn_log([flow for ends in hosts for flow in beacon(400, *ends)]))
    assert "Of 6 hosts, this page lists the worst 4 and details the worst 2." in found.text
    assert len(found.dots()) == 4
    assert all(200 < len(dots) <= plots.MAX_DOTS for dots in found.dots())


def test_sensors_with_the_same_address_stay_apart(write, tmp_path):
    logs = {"hq": write(small_log(60)), "lab": write(small_log(70, period=60), "b/conn.log")}
    botsieve.score(logs, report=tmp_path / "r.html")
    found = Page(tmp_path / "r.html")
    assert sorted(map(len, found.dots())) == [59, 60, 69, 70]
    assert "hq/10.0.0.7, lab/10.0.0.7" in found.text


def test_a_scan_is_drawn_across_its_peers(report):
    targets = (f"198.{18 + n // 65_536}.{n // 256 % 256}.{n % 256}" for n in range(6000))
    flows = [Flow(START + n / 2, "10.0.0.7", ip, 23, state="S0") for n, ip in enumerate(targets)]
    assert re.search(r"\*:23/tcp\s+6,000 connections", report(conn_log(flows)).text)


def test_quiet_empty_and_incomplete_runs_say_so(run, report, write, tmp_path):
    assert "No host looks infected" in report(small_log(2)).text
    assert "No flow was judged" in report("".join(split(small_log())[0])).text
    write(small_log(60), "logs/conn.log")
    write("nonsense\n", "logs/conn.1.log")
    run("score", tmp_path / "logs", "--report", tmp_path / "r.html", status=1)
    assert re.search("not complete.*conn.1.log.*10.0.0.7", Page(tmp_path / "r.html").text, re.S)


def test_a_bad_destination_is_refused(run, write, tmp_path):
    log = write(small_log())
    assert ".html" in run("score", log, "--report", log, status=2).stderr
    assert "cannot write" in run("score", log, "--report", tmp_path / "a/r.html", status=1).stderr


@pytest.fixture
def hostile(write, tmp_path):
    log = write(simulate())
    write(namelogs.zeek_http(HOSTILE, BEACON_HOST), "http.log")
    rules = write(f"[[rule]]\nport = 123\nnote = {json.dumps(HOSTILE)}", "allow.toml")
    botsieve.score({HOSTILE: log, "lab": log}, report=tmp_path / "r.html", allow=rules)
    return tmp_path / "r.html"


def test_log_text_stays_text_and_nothing_is_loaded(hostile):
    found = Page(hostile)
    assert f"claimed in HTTP Host: {HOSTILE[:-1]}\\u202e" in found.text
    assert "\u202e" not in found.text
    assert not {"script", "img", "iframe"} & {tag for tag, _ in found.tags}
    links = [value for _, a in found.tags for key, value in a.items() if key in ("href", "src")]
    assert all(link.startswith("#") or link == "data:," for link in links)


MEASURE = """<body><iframe src="r.html" width="%d" height="900" onload="
  const page = this.contentDocument, box = q => page.querySelector(q).getBoundingClientRect();
  document.body.textContent = JSON.stringify({
    title: page.title, text: page.body.innerText.includes('<script>'),
    spill: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    plot: box('figure svg'), beacon: box('figure .dots .named'), timeline: box('.timeline svg'),
    ink: getComputedStyle(page.querySelector('figure .dots .named')).stroke,
    lost: [...page.links].filter(link => !page.querySelector(link.hash)).length,
  })"></iframe>"""


@pytest.mark.integration
@pytest.mark.parametrize("width", [1200, 400])
def test_chromium_draws_the_beacon_and_fetches_nothing(hostile, write, tmp_path, width):
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    write(MEASURE % width, "measure.html")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom"
    flags += " --disable-background-networking --disable-component-update"
    flags += " --no-sandbox" if os.geteuid() == 0 else ""
    browser = [shutil.which("chromium") or "chromium", f"--user-data-dir={tmp_path / 'profile'}"]
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/measure.html"
        try:
            dom = subprocess.run(
                [*browser, *flags.split(), url], capture_output=True, text=True, timeout=180
            ).stdout
        finally:
            server.shutdown()
    seen = json.loads(re.search(r"<body>(\{.*\})", dom)[1])
    assert set(asked) - {"/favicon.ico"} == {"/measure.html", "/r.html"}
    assert (seen["title"], seen["text"]) == ("botsieve report", True)
    assert seen["spill"] == seen["lost"] == 0
    assert seen["ink"].startswith("rgb")
    assert seen["beacon"]["width"] > 0.6 * seen["plot"]["width"] > 150
    assert seen["beacon"]["height"] < 0.15 * seen["plot"]["height"]
    assert seen["timeline"]["width"] > 250
