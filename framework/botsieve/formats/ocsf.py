"""Events as OCSF Detection Findings."""

from typing import Any

from botsieve.contracts import Event
from botsieve.formats import facts
from botsieve.formats.facts import PRODUCT, without_nulls

_VERSION = "1.8.0"
_CLASS, _CATEGORY = 2004, 2
_ACTIVITIES = {"opened": 1, "updated": 2, "closed": 3}
_INFORMATIONAL, _SEVERITIES = 1, {"low": 2, "medium": 3, "high": 4}
_ANALYTIC = {"type_id": 4, "name": PRODUCT}  # Learning (ML/DL)
_UNKNOWN, _IP_ADDRESS = 0, 2


def _evidence(flow: Event) -> dict[str, Any]:
    name, number = facts.protocol(flow)
    connection = {
        "direction_id": _UNKNOWN,
        "uid": flow.get("flow_id"),
        "community_uid": flow.get("community_id"),
        "protocol_name": name,
        "protocol_num": number,
    }
    evidence = {"connection_info": without_nulls(connection)}
    if flow.get("src_ip"):
        evidence["src_endpoint"] = without_nulls(
            {"ip": flow.get("src_ip"), "port": flow.get("src_port")}
        )
    if flow.get("dst_ip"):
        evidence["dst_endpoint"] = without_nulls(
            {"ip": flow.get("dst_ip"), "port": flow.get("dst_port")}
        )
    return evidence


def _add_details(finding: dict[str, Any], event: Event) -> None:
    about = finding["finding_info"]
    finding |= {"message": facts.message(event), "unmapped": event}
    if event["type"] == "health":
        del about["analytic"]
        return
    first, last = facts.period_ms(event)
    reasons = "; ".join(event.get("reasons", ())) or None
    about |= without_nulls({"desc": reasons, "first_seen_time": first, "last_seen_time": last})
    if "incidents" in event:
        about["related_events"] = [{"uid": incident} for incident in event["incidents"]]
    if "host" in event:
        finding["device"] = {"type_id": _UNKNOWN, "ip": event["host"]}
    if flows := facts.flows(event):
        finding["evidences"] = list(map(_evidence, flows))
    if addresses := facts.addresses(event):
        finding["observables"] = [{"type_id": _IP_ADDRESS, "value": ip} for ip in addresses]


def ocsf_finding(event: Event) -> dict[str, Any]:
    activity = _ACTIVITIES[facts.stage(event)]
    metadata = {
        "version": _VERSION,
        "product": {"name": PRODUCT, "vendor_name": PRODUCT, "version": facts.product_version()},
        "uid": facts.delivery_key(event),
        "sequence": event.get("revision"),
        "source": event.get("sensor"),
    }
    finding = {
        "time": facts.epoch_ms(event["time"]),
        "category_uid": _CATEGORY,
        "class_uid": _CLASS,
        "activity_id": activity,
        "type_uid": 100 * _CLASS + activity,
        "severity_id": _SEVERITIES.get(event.get("severity", ""), _INFORMATIONAL),
        "is_alert": facts.is_alert(event),
        "metadata": without_nulls(metadata),
        "finding_info": {
            "uid": event["id"],
            "title": facts.title(event),
            "types": [event["type"]],
            "analytic": _ANALYTIC,
        },
    }
    if (score := event.get("score")) is not None:
        finding["confidence_score"] = facts.percent(score)
    if event["type"] == "verdict":
        finding["evidences"] = [_evidence(event)]
        finding["unmapped"] = {
            "score": score,
            "flagged": event.get("flagged"),
            "family": event.get("family"),
        }
    else:
        _add_details(finding, event)
    return finding
