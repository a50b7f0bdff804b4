import gzip
import os
from functools import partial

import pytest

import namelogs
from botsieve.settings import Settings
from botsieve.triage import answers, live
from botsieve.triage.allow import Allowlist
from botsieve.triage.live import LiveAllow
from logs import beacon, eve_log, small_log
from namelogs import Lookup, zeek_dns

HOST, OTHER, PEER = "10.0.0.7", "10.0.0.8", "203.0.113.9"
RULE = '[[rule]]\ndomain = "*.example.com"\n'
GOOD = Lookup("Update.Example.com")
DIALECTS = {
    "zeek": zeek_dns,
    "zeek json": namelogs.json_dns,
    "eve 7": namelogs.eve7_dns,
    "eve 7 grouped": partial(namelogs.eve7_dns, grouped=True),
    "eve 8": namelogs.eve8_dns,
}


@pytest.fixture
def follow(write, tmp_path, monkeypatch):
    monkeypatch.setattr(live, "_DNS_SECONDS", 0)
    monkeypatch.setattr(live, "_DNS_SHARE", float("inf"))

    def follow(log, rules=RULE, state=None, **more):
        write(log, "logs/dns.log")
        settings = Settings(allow=[str(write(rules, "allow.toml"))], **more)
        return LiveAllow(settings, state, {"hq": [str(tmp_path / "logs")]})

    return follow


def covers(allow, host=HOST, peer=PEER, port=443):
    return allow.lists["hq"].covers(host, peer, port)


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    ("lookup", "expected"),
    [
        (GOOD, True),
        (Lookup("a.b.example.com", ("cdn.example.net", PEER)), True),
        (GOOD._replace(client=OTHER), True),
        (Lookup("example.com"), False),
        (Lookup("badexample.com"), False),
        (Lookup("www.example.com.evil.test"), False),
        (Lookup("www.example.com#.evil.test"), False),
        (Lookup("evil.test", ("www.example.com", PEER)), False),
        (GOOD._replace(server="198.51.100.66"), False),
        (GOOD._replace(server=HOST, client=OTHER), False),
        (GOOD._replace(server=OTHER, port=5353), False),
    ],
)
def test_only_a_trusted_answer_to_a_covered_name_counts(follow, dialect, lookup, expected):
    assert covers(follow(DIALECTS[dialect]([lookup]))) is expected


@pytest.mark.parametrize("dialect", ["eve 7", "eve 8"])
def test_asking_from_port_53_does_not_turn_a_client_into_the_resolver(follow, dialect):
    lookup = GOOD._replace(client=OTHER, client_port=53, server="10.0.0.66")
    assert not covers(follow(DIALECTS[dialect]([lookup])))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_shared_address_is_not_allowed_for_a_host_that_asked_for_another_site(follow, dialect):
    peer = "2001:db8::9"
    allow = follow(
        DIALECTS[dialect]([Lookup("evil.test", (peer,)), GOOD._replace(answers=(peer,))])
    )
    assert [covers(allow, host, peer) for host in (HOST, OTHER)] == [False, True]
    restored = Allowlist.from_state(allow.lists["hq"].get_state())
    assert [restored.covers(host, peer, 443) for host in (HOST, OTHER)] == [False, True]


def test_listed_resolvers_replace_the_local_ones(follow, caplog):
    log = zeek_dns([GOOD, Lookup("a.example.com", ("203.0.113.10",), server="192.0.2.53")])
    allow = follow(log, f'resolvers = ["192.0.2.53"]\n{RULE}')
    assert [covers(allow), covers(allow, peer="203.0.113.10")] == [False, True]
    assert "ignored what 10.0.0.2 answered" in caplog.text


def test_the_whole_internet_as_local_makes_no_resolver_trusted(follow):
    log = zeek_dns([GOOD._replace(server="198.51.100.66")])
    assert covers(follow(log, local_nets=["198.51.100.0/24"]))
    assert not covers(follow(log, local_nets=["0.0.0.0/0"]))


def test_a_domain_rule_keeps_its_other_conditions(follow):
    allow = follow(zeek_dns([GOOD]), f'{RULE}host = "{HOST}"\nport = 443\n')
    assert [covers(allow), covers(allow, OTHER), covers(allow, port=80)] == [True, False, False]


def test_bad_lines_cost_no_others(follow):
    bad = zeek_dns([Lookup('"a.example.com', client=OTHER), Lookup("\0\r.example.com", client="x")])
    rest = zeek_dns([GOOD]).replace("\n", "\r\n")
    assert covers(follow(f"{bad}x.example.com\tshort\n{rest}".encode() + b"\xff.example.com\n"))
    junk = '{"event_type":"dns","answers":"a.example.com"}\n["answers", ".example.com"]\n'
    assert covers(follow(junk + namelogs.eve8_dns([GOOD])))


@pytest.mark.parametrize("dialect", ["zeek", "eve 7"])
def test_a_watcher_follows_half_lines_rotation_and_truncation(follow, tmp_path, dialect):
    def log(*numbers):
        return DIALECTS[dialect]([GOOD._replace(answers=(f"203.0.113.{n}",)) for n in numbers])

    def known():
        allow.poll()
        return [n for n in range(1, 100) if covers(allow, peer=f"203.0.113.{n}")]

    allow, path = follow(log(1, 22)[:-4], state=tmp_path), tmp_path / "logs/dns.log"
    assert known() == [1]
    with path.open("a") as file:
        file.write(log(1, 22)[-4:])
    assert known() == [1, 22]
    assert allow.poll() == []
    path.write_text(log(3, 4, 5))
    assert known() == [1, 3, 4, 5, 22]
    path.unlink()
    path.with_name("dns.1.log.gz").write_bytes(gzip.compress(log(3, 4, 5, 6).encode()))
    assert known() == [1, 3, 4, 5, 6, 22]


def test_a_watcher_forgets_old_answers(follow, write, tmp_path, monkeypatch):
    os.utime(write(zeek_dns([GOOD._replace(answers=("203.0.113.1",))]), "logs/old.log"), (1, 1))
    allow = follow(zeek_dns([GOOD]), state=tmp_path)
    assert [covers(allow), covers(allow, peer="203.0.113.1")] == [True, False]
    later = answers.time.monotonic() + answers.WATCH_MEMORY_SECONDS + 1
    monkeypatch.setattr(answers.time, "monotonic", lambda: later)
    assert allow.poll() == ["hq"]
    assert not covers(allow)


def test_full_tables_hide_less(follow, monkeypatch):
    monkeypatch.setattr(answers, "MAX_ANSWERS", 2)
    others = [Lookup("evil.test", client=f"10.0.0.{number}") for number in (5, 6, 7)]
    assert not covers(follow(zeek_dns([GOOD, *others])))


def test_score_believes_dns_but_no_claimed_name(run, write):
    rules, conn = write(RULE, "allow.toml"), write(small_log(60))
    write(namelogs.zeek_ssl(GOOD.name), "ssl.log")
    write(namelogs.zeek_http(GOOD.name), "http.log")
    result = run("score", conn.parent / "conn.log", "--allow", rules)
    assert HOST in result.stdout
    assert "found no dns.log" in result.stderr
    write(zeek_dns([GOOD]), "dns.log")
    result = run("score", conn, "--allow", rules)
    assert HOST not in result.stdout
    assert "Allow rules hid 60 flows: 60 by domain *.example.com." in result.stderr
    assert "*.example.com" in run("allow", "check", PEER, conn, "--file", rules).stdout

    eve = eve_log(beacon()) + namelogs.eve_claims(GOOD.name)
    assert HOST in run("score", write(eve, "a/eve.json"), "--allow", rules).stdout
    eve += namelogs.eve8_dns([GOOD])
    assert HOST not in run("score", write(eve, "a/eve.json"), "--allow", rules).stdout


def test_real_logs(data, write):
    rules = write('[[rule]]\ndomain = "api.ip.sb"\n[[rule]]\ndomain = "*.google.com"', "a.toml")
    paths = {
        "zeek": [str(data / "sensors/zeek-dirs/trickbot/conn.log.gz")],
        "eve": [str(data / "sensors/other/home-2023-06-17.eve.json.gz")],
    }
    lists = LiveAllow(Settings(allow=[str(rules)]), None, paths).lists
    assert lists["zeek"].covers("172.16.9.233", "47.52.62.55", 443)
    assert not lists["zeek"].covers("172.16.9.233", "68.4.173.10", 443)
    assert lists["eve"].covers("192.168.1.10", "2a00:1450:4007:81a::200e", 443)
    assert not lists["eve"].covers("192.168.1.10", "47.52.62.55", 443)
