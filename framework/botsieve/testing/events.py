"""Events of each type, with every field that the formats read."""

from typing import Any

from botsieve.contracts import Event

TIME = "2026-01-05T10:43:55Z"
TIME_MS = 1_767_609_835_000
COMMUNITY_ID = "1:LQU9qZlK+B5F3KDmev6m5PMibrg="


def peer(ip: str = "203.0.113.9", port: int | None = 8080, control: bool = True) -> Event:
    return {"ip": ip, "port": port, "proto": "tcp", "flows": 58, "control": control}


def incident(
    text: str = "text", host: str = "10.0.0.7", peers: list[Event] | None = None, **changes: Any
) -> Event:
    peers = [peer()] if peers is None else peers
    flows = [
        {
            "flow_id": text, "community_id": COMMUNITY_ID, "start": TIME, "proto": "tcp",
            "src_port": 50_000, "dst_ip": one["ip"], "dst_port": one["port"],
        }
        for one in peers
    ]  # fmt: skip
    return {
        "type": "incident", "id": "6a3bc7cc", "revision": 1, "time": TIME, "status": "open",
        "sensor": text, "host": host, "severity": "high", "score": 0.812,
        "first_seen": "2026-01-05T08:49:40Z", "last_seen": TIME, "flagged_flows": 58,
        "peers": peers, "reasons": [text], "flow_ids": [text], "flows": flows,
        "evidence": [{"kind": "beacon", "peer": one["ip"], "jitter": 0.01} for one in peers],
    } | changes  # fmt: skip


def verdict(text: str = "text", **changes: Any) -> Event:
    return {
        "type": "verdict", "id": "5be1d5c0", "time": "2026-01-05T10:43:55.000999Z",
        "sensor": text, "flow_id": text, "proto": "tcp", "src_ip": "10.0.0.7", "src_port": 50_000,
        "dst_ip": "203.0.113.9", "dst_port": 8080, "score": 0.91, "flagged": True, "family": text,
        "community_id": COMMUNITY_ID,
    } | changes  # fmt: skip


def health(text: str = "text", **changes: Any) -> Event:
    return {
        "type": "health", "id": "c0ffee00", "revision": 1, "time": TIME, "sensor": text,
        "kind": "silent", "severity": "medium", "message": text, "details": {"file": text},
    } | changes  # fmt: skip


def campaign(text: str = "text", **changes: Any) -> Event:
    return {
        "type": "campaign", "id": "ca11ab1e", "revision": 2, "time": TIME, "status": "open",
        "severity": "high", "sensors": [text, "lab"], "incidents": ["6a3bc7cc", "77d0e1f2"],
    } | changes  # fmt: skip


def every_shape(text: str = "text") -> list[Event]:
    unset = dict.fromkeys(["flow_id", "src_port", "dst_port", "score", "family", "community_id"])
    return [
        incident(text),
        incident(text, "fd00::7", [peer("2001:db8::9"), peer("2001:db8::a", None)], revision=2),
        incident(text, peers=[], status="closed", severity="low", revision=3),
        incident(text, flows=[], revision=4),
        verdict(text),
        verdict(text, id="1", proto="icmp", src_ip="fd00::7", dst_ip="2001:db8::9", src_port=128),
        verdict(text, id="2", proto="unknown", flagged=False, **unset),
        verdict(text, id="3", proto="icmp", src_ip=None, dst_ip=None, **unset),
        verdict(text, id="4", proto="41", score=1.0),
        health(text),
        health(text, id="5", sensor=None, details={"file": {"a.b": 1, "a": 2}}),
        campaign(text),
        campaign(text, revision=3, peers=[{"ip": "203.0.113.9"}], reasons=[text], score=1),
        {"type": "note", "id": "6", "time": TIME, "text": text},
    ]
