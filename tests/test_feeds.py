import csv
import os
import sqlite3
import time
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from botsieve.errors import OutputError, SettingsError
from botsieve.testing.events import campaign, health, incident, peer, verdict
from botsieve.triage.allow import Allowlist
from botsieve_plugins.feeds.dataset import SuricataDataset
from botsieve_plugins.feeds.intel import ZeekIntel
from logs import beacon
from simulate import conn_log

A, B, C = "203.0.113.1", "203.0.113.2", "2001:db8::3"
DAY = 86_400


class Reader:
    """A feed and the program that loads it, by the rules in that program's source."""

    def __init__(self, kind, path, monkeypatch):
        self.kind, self.path, self.now = kind, path, time.time()
        self._held, self._read_at = set(), None
        monkeypatch.setattr(time, "time", lambda: self.now)
        self.restart()

    def restart(self, **options):
        self.sink = self.kind(str(self.path), **options)

    def after(self, *events, days=0):
        self.now += days * DAY
        self.sink.tick()
        if events:
            self.sink.write(events)
        if self.kind is SuricataDataset:
            return set(self.path.read_text().splitlines())
        # An inode may be reused, so only the time is sure to make Zeek read again.
        if self._read_at != (changed := int(self.path.stat().st_mtime)):
            self._read_at = changed
            for row in intel_rows(self.path):
                (self._held.discard if row["meta.remove"] == "T" else self._held.add)(
                    row["indicator"]
                )
        return self._held


def intel_rows(path):
    lines = path.read_text().removeprefix("#fields\t").splitlines()
    return list(csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))


def naming(*addresses, **changes):
    return incident("hq", peers=list(map(peer, addresses)), **changes)


@pytest.fixture(params=[ZeekIntel, SuricataDataset])
def feed(request, tmp_path, monkeypatch):
    return Reader(request.param, tmp_path / "feed", monkeypatch)


def test_only_control_peers_of_high_incidents_are_listed(feed):
    assert feed.after() == set()
    others = verdict(), health(severity="high"), campaign(peers=[peer(A)])
    assert feed.after(*others, naming(A, severity="medium")) == set()
    peers = [peer(A), peer(C), peer(B, control=False), {"ip": "203.0.113.4", "port": 80}]
    assert feed.after(incident(peers=peers, revision=2)) == {A, C}


def test_weak_evidence_on_another_port_does_not_clear_a_control_server(feed):
    assert feed.after(incident(peers=[peer(A), peer(A, 443, control=False)])) == {A}


def test_nothing_but_a_public_unicast_address_is_listed(feed):
    never = "10.1.1.1 192.168.0.9 100.64.0.1 127.0.0.1 169.254.1.1 0.0.0.0 224.0.0.251 ff02::1 :: "
    never += "255.255.255.255 fd00::1 fe80::1 ::ffff:10.0.0.1 203.0.113.0/24 example.org"
    assert feed.after(naming(*never.split(), f"{A}\n{B}")) == set()
    assert feed.after(naming(f"::ffff:{A}", "2001:DB8:0::3%\t", id="2")) == {A, C}


def test_a_later_revision_retracts_what_it_no_longer_names(feed):
    assert feed.after(naming(A, B, C), naming(B, id="other")) == {A, B, C}
    assert feed.after(naming(C, revision=2)) == {B, C}
    assert feed.after(naming(A, B, C)) == {B, C}, "a repeated old revision changes nothing"
    assert feed.after(naming(C, revision=3, severity="medium")) == {B}
    assert feed.after(naming(A, revision=4), naming(id="other", revision=2, status="closed")) == {A}


def test_entries_outlive_a_restart_and_expire(feed):
    feed.after(naming(A), naming(B, id="active"), naming(C, id="quiet"))
    feed.restart()
    later = naming(A), naming(B, id="active", revision=2)
    closed = naming(C, id="quiet", revision=2, status="closed")
    assert feed.after(*later, closed, days=6.9) == {A, B, C}
    assert feed.after(days=0.2) == {B}
    feed.restart(expire_days=1)
    assert feed.after(naming(A, revision=2), days=6.9) == {A}
    assert feed.after(days=1.1) == set()


def test_an_allow_rule_retracts_the_peer_of_a_closed_incident(feed, write):
    assert feed.after(naming(A, B, status="closed"), incident("lab", peers=[peer(C)], id="2"))
    rules = "".join(f'[[rule]]\npeer = "{address}"\nnote = "ours"\n' for address in (A, C))
    feed.sink.allow({"hq": Allowlist.load([write(rules, "allow.toml")])})
    assert feed.after() == {B, C}
    assert feed.after(naming(A, id="queued before the rule")) == {B, C}


def test_two_writers_share_a_feed(feed):
    feed.after(naming(A))
    feed.kind(str(feed.path)).write([naming(B, id="2")])
    assert feed.after(naming(C, id="3")) == {A, B, C}


def test_a_deleted_file_is_written_again_and_an_unchanged_one_is_not(feed):
    feed.after(naming(A))
    before, content = feed.path.stat().st_mtime_ns, feed.path.read_text()
    feed.after(naming(A, revision=2), days=1)
    assert feed.path.stat().st_mtime_ns == before
    feed.path.unlink()
    feed.after(days=0.01)
    assert feed.path.read_text() == content


def test_somebody_elses_file_is_left_alone(feed):
    theirs = f"#fields\tindicator\tindicator_type\tmeta.source\n{A}\tIntel::ADDR\tours\n"
    feed.path.write_text(theirs)
    for _ in range(2):
        with pytest.raises(OutputError, match="remove it or choose another path"):
            feed.after(naming(B))
    assert feed.path.read_text() == theirs


def test_a_failed_write_loses_nothing(feed, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    feed.after(naming(A))
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(OutputError, match="No space left"):
            feed.after(naming(B, revision=2))
    assert feed.after() == {A}
    assert feed.after(naming(B, revision=2)) == {B}


def test_unusable_paths_listings_and_options_are_refused(feed, tmp_path):
    for path, why in ((tmp_path / "absent/feed", "No such file"), (tmp_path, "a regular file")):
        with pytest.raises(OutputError, match=why):
            feed.kind(str(path)).tick()
    with pytest.raises(SettingsError, match="expire_days"):
        feed.restart(expire_days=0)
    with closing(sqlite3.connect(tmp_path / "feed.db")) as connection:
        connection.execute("PRAGMA user_version = 2")
    with pytest.raises(OutputError, match="has format 2"):
        feed.after()
    (tmp_path / "feed.db").write_text("damaged" * 100)
    with pytest.raises(OutputError, match=r"feed\.db: file is not a database"):
        feed.after()


def test_intel_rows_are_retracted_for_a_week_even_if_the_listing_is_lost(tmp_path, monkeypatch):
    feed = Reader(ZeekIntel, tmp_path / "intel.dat", monkeypatch)
    feed.after(naming(A))
    assert intel_rows(feed.path) == [
        {
            "indicator": A, "indicator_type": "Intel::ADDR", "meta.source": "botsieve",
            "meta.desc": "Control server of incident 6a3bc7cc", "meta.do_notice": "T",
            "meta.remove": "F",
        }
    ]  # fmt: skip
    (tmp_path / "intel.dat.db").unlink()
    assert feed.after(days=1) == set()
    feed.after(days=6.9)
    assert [row["meta.remove"] for row in intel_rows(feed.path)] == ["T"]
    feed.after(days=0.2)
    assert intel_rows(feed.path) == []


@given(st.text() | st.text("\t\n\r#-\\x\x1b"))
def test_no_text_changes_the_intel_files_shape(text):
    content = ZeekIntel("unused").content({A: text}, "", 0)
    assert [line.count("\t") for line in content.splitlines()] == [6, 5]
    assert content.replace("\t", "").replace("\n", "").isprintable()


def test_score_lists_the_control_servers_until_one_is_allowed(run, write, tmp_path):
    calls = [
        *beacon(300, peer=A),
        *beacon(300, "10.0.0.8", B),
        *beacon(300, "10.0.0.9", "10.1.1.1"),
    ]
    log = write(conn_log(sorted(calls, key=lambda flow: flow.start)))
    dataset, intel = tmp_path / "botsieve.lst", tmp_path / "intel.dat"
    sinks = "--sink", f"suricata-dataset:{dataset}", "--sink", f"zeek-intel:{intel}?expire_days=2"
    run("score", log, *sinks)
    assert dataset.read_text() == f"{A}\n{B}\n"
    run("score", log, *sinks, "--allow", write(f'[[rule]]\npeer = "{A}"\nnote = "ours"', "a.toml"))
    assert dataset.read_text() == f"{B}\n"
    assert {row["indicator"]: row["meta.remove"] for row in intel_rows(intel)} == {A: "T", B: "F"}
