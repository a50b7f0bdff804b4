import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

import botsieve
from botsieve.errors import SettingsError
from botsieve.settings import Settings
from botsieve.triage import live
from botsieve.triage.allowfiles import add_rule
from botsieve.triage.live import LiveAllow
from botsieve.triage.rules import Rule, RuleSet
from logs import beacon, small_log
from simulate import conn_log

HOST, PEER = "10.0.0.7", "203.0.113.9"
BY_HAND = """# Ours.
version = 1

# The backup.
[[rule]]
port = 873  # rsync

# The scanner.
[[rule]]
host = "10.0.0.9"
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "allow.toml"


@pytest.fixture
def allow(run, path):
    return lambda *arguments, **options: run("allow", *arguments, "--file", path, **options)


def listed(allow):
    return list(map(json.loads, allow("list", "--format", "jsonl").stdout.splitlines()))


def test_add_list_replace_and_remove(allow, path):
    allow("add", "--peer", PEER, "--port", "80", "--port", "8000-8100", "--expires", "2d")
    assert "Replaced" in allow("add", "--port", "80", "--peer", PEER, "--note", "web").stdout
    wide, web = listed(allow)
    assert (wide["port"], web["port"], web["note"]) == ("8000-8100", 80, "web")
    left = datetime.fromisoformat(wide["expires"]) - datetime.now(UTC)
    assert timedelta(hours=47) < left <= timedelta(days=2)
    allow("remove", wide["id"][:6])
    assert listed(allow) == [web]
    assert path.read_text().startswith("version = 1\n")
    assert "0 rules" in allow("remove", "zz", status=1).stderr


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_edits_keep_comments_and_line_ends(allow, path, newline):
    path.write_text("\ufeff" + BY_HAND, newline=newline)
    allow("add", "--domain", "example.com")
    allow("resolvers", "10.0.0.2")
    allow("resolvers", "10.0.0.3")
    allow("remove", listed(allow)[0]["id"])
    assert path.read_bytes().decode() == (
        '# Ours.\nversion = 1\nresolvers = ["10.0.0.3"]\n\n# The scanner.\n[[rule]]\n'
        'host = "10.0.0.9"\n\n[[rule]]\ndomain = "example.com"\n'
    ).replace("\n", newline)


def test_a_layout_that_cannot_be_edited_is_left_alone(allow, path):
    path.write_text(text := "rule = [{port = 1}, {port = 2}]\n")
    assert "by hand" in allow("remove", listed(allow)[0]["id"], status=1).stderr
    assert path.read_text() == text


@given(st.text())
def test_any_note_comes_back(tmp_path, note):
    (path := tmp_path / "notes.toml").unlink(missing_ok=True)
    rules = [Rule.parse({"port": port, "note": f"{note}\n[[rule]]\n"}) for port in (1, 2)]
    for rule in rules:
        add_rule(path, rule)
    assert RuleSet.read([path]).rules == rules


def test_commands_at_the_same_time_lose_no_rule(path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda port: add_rule(path, Rule.parse({"port": port})), range(1, 21)))
    assert len(RuleSet.read([path]).rules) == 20


@pytest.mark.parametrize(
    "text",
    [
        '[[Rule]]\nDomain = " *.BÜCHER.example. "\nPORT = "443"\nExpires = "2031/03/14"',
        '[[rule]]\ndomain = "*.xn--bcher-kva.example"\nport = 443\nexpires = 2031-03-14 00:00:00',
        '[[rule]]\ndomain="*.bücher.example"\nport="443 - 443"\nexpires=2031-03-14T01:00:00+01:00',
    ],
)
def test_other_spellings_give_the_same_rule(write, text):
    expires = datetime(2031, 3, 14, tzinfo=UTC)
    expected = Rule(domain="*.xn--bcher-kva.example", port=(443, 443), expires=expires)
    assert RuleSet.read([write(text, "a.toml")]).rules == [expected]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version = 2", "format version 2"),
        ("[rule]\nport = 1", "[[rule]]"),
        ("[[rules]]\nport = 1", "did you mean 'rule'"),
        ('[[rule]]\nhost = "10.0.0.7"\npeeer = "1.2.3.4"', "rule 1: unknown key 'peeer'"),
        ('[[rule]]\nhost = "10.0.0.7"\npeer = ""', "not one address"),
        ('[[rule]]\nnote = "x"', "hide everything"),
        ('[[rule]]\npeer = "0.0.0.0/0"', "hide everything"),
        ('[[rule]]\npeer = "10.0.0.7/8"', "write 10.0.0.7 or 10.0.0.0/8"),
        ('[[rule]]\npeer = "example.com"', "not one address"),
        ("[[rule]]\npeer = 7", "not one address"),
        ('[[rule]]\ndomain = "*.com"', "top-level"),
        ('[[rule]]\ndomain = "a*.example.com"', "not a name"),
        ('[[rule]]\ndomain = "https://example.com/"', "not a name"),
        ('[[rule]]\ndomain = "192.0.2.1"', "not a name"),
        ("[[rule]]\ndomain = true", "not a name"),
        ("[[rule]]\nport = 65536", "not one port"),
        ('[[rule]]\nport = 1\nexpires = "03/04/2031"', "write it as 2031-03-14"),
        ('[[rule]]\nport = 1\nsensor = ["hq", "lab"]', "not one name"),
        ('[[rule]]\nport = 1\nsensor = ""', "leave it out"),
        ('resolvers = ["dns"]', "resolver 'dns'"),
        ("[[rule]]\nport =", "line 2"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(write, text, message):
    with pytest.raises(SettingsError) as error:
        RuleSet.read([write(text + "\n", "a.toml")])
    assert message in str(error.value)


@pytest.mark.parametrize(
    "arguments", [[], ["--note", "x"], ["--port", "1", "--expires", "2001-01-01"], ["--port", "x"]]
)
def test_wrong_usage_writes_nothing(allow, path, arguments):
    allow("add", *arguments, status=2)
    assert not path.exists()


def test_check_names_the_matching_rules_and_explains_wildcards(allow):
    assert "but not example.com itself" in allow("add", "--domain", "*.example.com").stdout
    allow("add", "--peer", "203.0.113.0/24", "--port", "80-90")
    wildcard, network = (rule["id"] for rule in listed(allow))
    for value, expected in {
        "A.b.Example.com.": [wildcard], "*.b.example.com": [wildcard], "*.example.com": [wildcard],
        PEER: [network], "203.0.113.0/25": [network], "85": [network],
        "example.com": [], "203.0.0.0/16": [], "::1": [], "91": [],
    }.items():  # fmt: skip
        output = allow("check", value).stdout
        assert [one for one in (wildcard, network) if one in output] == expected, value
    assert "but not example.com itself" in allow("check", "example.com").stdout


def test_score_takes_rules_from_the_option_and_the_settings(run, write):
    log = write(conn_log(beacon() + beacon(host="10.0.0.8", peer="203.0.113.10")))
    write(f'[[rule]]\npeer = "{PEER}"', "etc/allow.toml")
    config = write('allow = ["allow.toml"]', "etc/botsieve.toml")
    more = write('[[rule]]\nhost = "10.0.0.8"\n[[rule]]\nport = 1', "more.toml")
    result = run("score", log, "--config", config)
    assert (HOST in result.stdout, "10.0.0.8" in result.stdout) == (False, True)
    assert f"Allow rules hid 60 flows: 60 by peer {PEER}." in result.stderr
    result = botsieve.score(log, config=config, allow=more)
    assert (result.incidents, result.hidden.total()) == ([], 120)
    assert "absent.toml" in run("score", log, "--allow", "absent.toml", status=1).stderr


def test_a_rule_for_one_sensor_leaves_the_same_address_elsewhere(write):
    log, rules = write(small_log(60)), write(f'[[rule]]\nhost = "{HOST}"\nsensor = "hq"', "a.toml")
    result = botsieve.score({"hq": log, "lab": log}, allow=rules)
    assert [incident["sensor"] for incident in result.incidents] == ["lab"]


def test_a_watcher_follows_edits_and_expiry_and_outlives_a_bad_edit(path, monkeypatch):
    def covered():
        return [port for port in (1, 2) if watcher.lists["hq"].covers(HOST, PEER, port)]

    watcher = LiveAllow(Settings(), path.parent, {"hq": [], "lab": []})
    assert watcher.poll() == []
    path.write_text('[[rule]]\nport = 1\n[[rule]]\nport = 2\nsensor = "hq"\nexpires = 2999-01-01')
    assert (watcher.poll(), covered()) == (["hq", "lab"], [1, 2])
    path.write_text("[[rule]]\nport =")
    assert (watcher.poll(), covered()) == ([], [1, 2])
    assert "not valid TOML" in watcher.problem

    class Later(datetime):
        now = staticmethod(lambda zone: datetime(2999, 1, 1, tzinfo=zone))

    monkeypatch.setattr(live, "datetime", Later)
    assert (watcher.poll(), covered()) == (["hq"], [1])
    path.unlink()
    assert (watcher.poll(), covered(), watcher.problem) == (["hq", "lab"], [], None)
