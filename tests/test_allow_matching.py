import ipaddress

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from botsieve.arrays import coded_array
from botsieve.schema import ADDRESS, DICTIONARIES, ICMP, TCP
from botsieve.triage.allow import Allowlist
from botsieve.triage.rules import Rule, address_number

ADDRESSES = st.sampled_from(
    "0.0.0.0 10.0.0.0 10.0.0.7 10.0.0.8 10.0.255.255 10.1.0.0 203.0.113.9 255.255.255.255 "
    "2001:db8::1 2001:db8::2 2001:db8:0:1:8000:: fe80::1 ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff"
    "".split()
)
PORTS = st.sampled_from([0, 1, 80, 443, 444, 65_535])


@st.composite
def networks(draw):
    address = ipaddress.ip_address(draw(ADDRESSES))
    lengths = (0, 1, 8, 15, 16, 29, 32) if address.version == 4 else (1, 32, 64, 65, 127, 128)
    lengths = lengths[1:] if str(address).startswith("2001") else lengths  # ::/1 holds IPv4.
    return ipaddress.ip_network((address, draw(st.sampled_from(lengths))), strict=False)


RULES = st.builds(
    Rule,
    host=st.none() | networks(),
    peer=st.none() | networks(),
    port=st.none() | st.tuples(PORTS, PORTS).map(lambda pair: tuple(sorted(pair))),
)


def batch(rows, proto=TCP):
    src, dst, ports = zip(*rows, strict=True)
    ends = [pa.array([address_number(a).to_bytes(16) for a in end], ADDRESS) for end in (src, dst)]
    protos = coded_array(np.full(len(rows), proto), DICTIONARIES["proto"])
    columns = [*ends, pa.array(ports, pa.int64()), protos]
    return pa.record_batch(columns, ["src_ip", "dst_ip", "dst_port", "proto"])


def matches(rule, host, peer, port):
    return (
        (not rule.host or ipaddress.ip_address(host) in rule.host)
        and (not rule.peer or ipaddress.ip_address(peer) in rule.peer)
        and (not rule.port or (port is not None and rule.port[0] <= port <= rule.port[1]))
    )


@given(
    st.lists(RULES.filter(lambda rule: rule.host or rule.peer or rule.port), max_size=8),
    st.lists(st.tuples(ADDRESSES, ADDRESSES, st.none() | PORTS), min_size=20, max_size=40),
)
def test_hides_exactly_the_flows_that_some_rule_matches(rules, rows):
    allowlist = Allowlist(rules)
    expected = [any(matches(rule, *row) for rule in rules) for row in rows]
    assert allowlist.hides(batch(rows)).tolist() == expected
    assert [allowlist.covers(*row) for row in rows] == expected
    counts = allowlist.take_counts()
    assert counts.total() == sum(expected)
    assert all(n <= sum(matches(rule, *row) for row in rows) for rule, n in counts.items())
    assert not allowlist.take_counts()


def test_evidence_without_a_peer_is_covered_by_host_rules_only():
    rules = [{"host": "10.0.0.7"}, {"host": "10.0.0.8", "peer": "10.0.0.0/8"}]
    allowlist = Allowlist(list(map(Rule.parse, rules)))
    assert allowlist.covers("10.0.0.7", None, None)
    assert not allowlist.covers("10.0.0.8", None, None)


def test_an_icmp_code_is_no_port():
    allowlist, rows = Allowlist([Rule.parse({"port": 3})]), [("10.0.0.7", "203.0.113.9", 3)]
    assert allowlist.hides(batch(rows)).all()
    assert not allowlist.hides(batch(rows, ICMP)).any()


def test_load_leaves_out_expired_rules_and_other_sensors(write):
    path = write(
        '[[rule]]\nport = 1\nexpires = 2001-01-01\n[[rule]]\nport = 2\nsensor = "lab"\n'
        '[[rule]]\nport = 3\nsensor = "hq"\nexpires = 2999-01-01\n',
        "allow.toml",
    )
    allowlist = Allowlist.load([path], "hq")
    assert [allowlist.covers("10.0.0.7", "203.0.113.9", n) for n in (1, 2, 3)] == [0, 0, 1]
    assert not Allowlist.load([])
