import ipaddress
import json

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from botsieve.community import community_id, community_ids
from botsieve.schema import ADDRESS, DICTIONARIES


def packed(text):
    return ipaddress.ip_address(text if ":" in text else f"::ffff:{text}").packed


def column_ids(flows):
    proto, src, src_port, dst, dst_port = zip(*flows, strict=True) if flows else [()] * 5
    columns = {
        "proto": pa.DictionaryArray.from_arrays(pa.array(proto, pa.uint8()), DICTIONARIES["proto"]),
        "src_ip": pa.array(src, ADDRESS),
        "src_port": pa.array([None if port == -1 else port for port in src_port], pa.int64()),
        "dst_ip": pa.array(dst, ADDRESS),
        "dst_port": pa.array([None if port == -1 else port for port in dst_port], pa.int64()),
    }
    return community_ids(pa.record_batch(columns)).to_pylist()


@pytest.mark.parametrize("icmp6", [58, 1])
def test_published_vectors(data, icmp6):
    vectors = json.loads((data / "formats/community-id/baseline_deflt.json").read_text())
    flows = [
        (
            icmp6 if v["proto"] == 58 else v["proto"],
            packed(v["saddr"]),
            -1 if v["sport"] is None else v["sport"],
            packed(v["daddr"]),
            -1 if v["dport"] is None else v["dport"],
        )
        for v in vectors
    ]
    expected = [vector["communityid"] for vector in vectors]
    assert len(expected) == 23
    assert [community_id(*flow) for flow in flows] == column_ids(flows) == expected


def test_both_directions_have_one_id():
    client, server = (packed("128.232.110.120"), 34855), (packed("66.35.250.204"), 80)
    assert community_id(6, *client, *server) == "1:LQU9qZlK+B5F3KDmev6m5PMibrg="
    assert community_id(6, *server, *client) == "1:LQU9qZlK+B5F3KDmev6m5PMibrg="


def test_a_flow_that_is_not_fully_known_has_no_id():
    a, b = packed("10.0.0.1"), packed("10.0.0.2")
    flows = [(255, a, 0, b, 0), (6, a, -1, b, 80), (1, a, -1, b, 0), (1, a, 3, b, -1)]
    assert [community_id(*flow) for flow in flows] == [None] * 4
    assert column_ids([*flows, (None, a, 1, b, 2), (6, None, 1, b, 2)]) == [None] * 6


ADDRESSES = st.one_of(
    st.sampled_from(["10.0.0.1", "200.0.0.1", "2001:db8::1", "2001:db8::ff00:0:0:1"]).map(packed),
    st.ip_addresses().map(str).map(packed),
)
PORTS = st.sampled_from([-1, 0, 3, 8, 128, 135]) | st.integers(0, 65535)
PROTOCOLS = st.sampled_from([1, 6, 17, 58, 132]) | st.integers(0, 255)


@given(st.lists(st.tuples(PROTOCOLS, ADDRESSES, PORTS, ADDRESSES, PORTS)), st.integers(1, 40))
def test_the_column_form_agrees_with_hashlib(flows, copies):
    assert column_ids(flows * copies) == [community_id(*flow) for flow in flows] * copies


def test_verdicts_have_the_ids_that_suricata_gave_the_same_flows(data, run):
    compared, differing = set(), set()
    for log in sorted((data / "formats/cross-tool").glob("*/eve.json")):
        theirs = {
            str(record["flow_id"]): record["community_id"]
            for record in map(json.loads, log.read_text().splitlines())
            if record["event_type"] == "flow"
        }
        everything = "--local-net", "0.0.0.0/0", "--local-net", "::/0"
        printed = run("score", log, *everything, "--emit", "all", "--format", "jsonl").stdout
        for event in map(json.loads, printed.splitlines()):
            if event["type"] == "verdict":
                if event["community_id"] != theirs[event["flow_id"]]:
                    differing.add(event["community_id"])
                compared.add((event["proto"], ":" in event["src_ip"]))
    assert len(compared) == 6, "TCP, UDP and ICMP, over IPv4 and IPv6"
    # An ICMPv6 error, for which ours is the published vector and Suricata's is not.
    assert differing == {"1:hLZd0XGWojozrvxqE0dWB1iM6R0="}
