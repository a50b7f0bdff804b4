"""Incident events for the correlator's tests, and what its output comes to."""

from datetime import UTC, datetime

from simulate import START

C2, OTHER_C2 = "203.0.113.9", "198.51.100.7"
HOUR, DAY = 3600, 86_400


def iso(seconds):
    return f"{datetime.fromtimestamp(START + seconds, UTC):%Y-%m-%dT%H:%M:%S}Z"


def clue(peer=C2, weight=0.9, port=443, **measurements):
    about = {"kind": "beacon", "model": "bundled", "detector": "beacon", "scope": "channel"}
    return about | {"peer": peer, "port": port, "weight": weight} | measurements


def flow(src_port, at, peer=C2):
    return {"start": iso(at), "proto": "tcp", "src_port": src_port, "dst_ip": peer, "dst_port": 443}


def seen(sensor, *clues, host="10.0.0.7", at=0, proto="tcp", **changes):
    """An incident whose severity follows from its clues."""
    clues = list(clues or [clue()])
    score = max(one["weight"] for one in clues)
    return {
        "type": "incident", "id": f"{sensor}/{host}", "revision": 1, "time": iso(at + HOUR),
        "status": "open", "sensor": sensor, "host": host, "score": score,
        "severity": "high" if score >= 0.9 else "medium" if score >= 0.5 else "low",
        "first_seen": iso(at), "last_seen": iso(at + HOUR), "reasons": ["it beats"],
        "peers": [{"ip": one["peer"], "port": one["port"], "proto": proto} for one in clues],
        "evidence": clues, "flow_ids": [], "flows": [],
    } | changes  # fmt: skip


def latest(events):
    last = {}
    for event in events:
        if event["type"] != "health":
            assert event["revision"] > last.get(event["id"], {"revision": 0})["revision"]
            last[event["id"]] = event
    return last


def final_campaigns(events):
    """Those that stand after these events, without the keys that tell how they came about."""
    return {
        name: {key: value for key, value in event.items() if key not in ("revision", "absorbed")}
        for name, event in latest(events).items()
        if event["type"] == "campaign" and event["status"] in ("open", "closed")
    }
