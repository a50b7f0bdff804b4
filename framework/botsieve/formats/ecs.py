"""Events in the Elastic Common Schema."""

from typing import Any

from botsieve.contracts import Event
from botsieve.formats import facts
from botsieve.formats.facts import PRODUCT, without_nulls

_ECS = {"version": "9.0.0"}
_SEVERITIES = {"low": 21, "medium": 47, "high": 73}
"""The numbers that Elastic Security gives these names."""


def _flow(flow: Event) -> dict[str, Any]:
    name, number = facts.protocol(flow)
    network = {
        "transport": name,
        "iana_number": None if number is None else str(number),
        "community_id": flow.get("community_id"),
    }
    return {
        "source": without_nulls({"ip": flow.get("src_ip"), "port": flow.get("src_port")}) or None,
        "destination": without_nulls({"ip": flow.get("dst_ip"), "port": flow.get("dst_port")})
        or None,
        "network": without_nulls(network) or None,
    }


def _verdict(verdict: Event) -> dict[str, Any]:
    flagged = verdict.get("flagged")
    return {
        "event": {
            "id": verdict["id"],
            "kind": "event",
            "category": ["network", "intrusion_detection"] if flagged else ["network"],
            "type": ["connection", "info"],
            "module": PRODUCT,
            "dataset": "botsieve.verdict",
        },
        **_flow(verdict),
        PRODUCT: {
            "type": "verdict",
            "flow_id": verdict.get("flow_id"),
            "score": verdict.get("score"),
            "flagged": flagged,
            "family": verdict.get("family"),
        },
    }


def _other(event: Event) -> dict[str, Any]:
    health, score = event["type"] == "health", event.get("score")
    details = {
        "id": facts.delivery_key(event),
        "kind": "alert" if facts.is_alert(event) else "event",
        "category": ["process" if health else "intrusion_detection"],
        "type": ["info"],
        "module": PRODUCT,
        "dataset": f"{PRODUCT}.{event['type']}",
        "action": event.get("kind") or facts.stage(event),
        "sequence": event.get("revision"),
        "severity": _SEVERITIES.get(event.get("severity", "")),
        "risk_score": None if score is None else round(100.0 * score, 4),
        "start": event.get("first_seen"),
        "end": event.get("last_seen"),
        "reason": "; ".join(event.get("reasons", ())) or None,
    }
    document = {"message": facts.message(event), "event": without_nulls(details)}
    if not health:
        flows, addresses = facts.flows(event), facts.addresses(event)
        document["rule"] = {"name": facts.title(event), "ruleset": PRODUCT}
        document |= _flow(flows[0]) if flows else {}
        document |= {"source": {"ip": event["host"]}} if "host" in event and not flows else {}
        document |= {"related": {"ip": addresses}} if addresses else {}
    return document | {PRODUCT: event}


def ecs_document(event: Event) -> dict[str, Any]:
    observer = without_nulls({"name": event.get("sensor"), "product": PRODUCT, "type": "ids"})
    body = _verdict(event) if event["type"] == "verdict" else _other(event)
    return without_nulls({"@timestamp": event["time"], "ecs": _ECS, "observer": observer, **body})
