"""Stand-ins for the servers that sinks write to, and events to send them."""

import json
import time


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
