"""Events in ArcSight's Common Event Format."""

from botsieve.contracts import Event
from botsieve.formats import facts
from botsieve.formats.facts import PRODUCT
from botsieve.jsonl import json_text

_SEVERITIES = {"low": 3, "medium": 6, "high": 8}
_MAX_TEXT = 1023
"""The most that CEF allows in `msg`. It bounds the other texts too."""


def _printable(text: str) -> str:
    """Spell out control characters, for which CEF has no escapes. Line breaks have their own."""
    return "".join(c if c.isprintable() or c in "\r\n" else ascii(c)[1:-1] for c in text)


def _value(text: str) -> str:
    if text.isalnum() and len(text) <= _MAX_TEXT:
        return text
    if not text.isprintable():
        text = _printable(text[:_MAX_TEXT])
    text = text[:_MAX_TEXT].replace("\\", "\\\\").replace("=", "\\=")
    return text.replace("\n", "\\n").replace("\r", "\\r")


def _header(text: str) -> str:
    if not text.isprintable():
        text = _printable(" ".join(text.splitlines()))
    return text.replace("\\", "\\\\").replace("|", "\\|")


def _custom(key: str, label: str, text: str | None) -> str:
    return f" {key}Label={label} {key}={_value(text)}" if text else ""


def _flow(flow: Event) -> str:
    src, dst, text = flow.get("src_ip"), flow.get("dst_ip"), ""
    if src:
        text += _custom("c6a2", "sourceIPv6", src) if ":" in src else f" src={src}"
    if dst:
        text += _custom("c6a3", "destinationIPv6", dst) if ":" in dst else f" dst={dst}"
    if (port := flow.get("src_port")) is not None:
        text += f" spt={port}"
    if (port := flow.get("dst_port")) is not None:
        text += f" dpt={port}"
    name, number = facts.protocol(flow)
    if number is not None:
        text += f" proto={name.upper() if name else number}"
    text += _custom("cs2", "flowId", flow.get("flow_id"))
    return text + _custom("cs3", "communityId", flow.get("community_id"))


def _details(event: Event) -> str:
    text = f" cn1Label=revision cn1={event['revision']}" if "revision" in event else ""
    if event["type"] != "health":
        first, last = facts.period_ms(event)
        text += f" act={facts.stage(event)}"
        text += "" if first is None or last is None else f" start={first} end={last}"
        text += f" cnt={event['flagged_flows']}" if "flagged_flows" in event else ""
        text += _flow(next(iter(facts.flows(event)), {"src_ip": event.get("host")}))
        peers = dict.fromkeys(peer["ip"] for peer in event.get("peers", ()))
        text += _custom("cs5", "peers", ",".join(peers))
        text += _custom("cs6", "incidents", ",".join(event.get("incidents", ())))
    return f"{text} msg={_value(facts.message(event))}"


def cef_line(event: Event) -> bytes:
    kind = event["type"]
    severity = _SEVERITIES.get(event.get("severity", ""), 1 if event.get("flagged") else 0)
    signature = f"{kind}:{event['kind']}" if "kind" in event else kind
    score = event.get("score")
    return (
        f"CEF:0|{PRODUCT}|{PRODUCT}|{facts.product_version()}|{_header(signature)}|"
        f"{_header(facts.title(event))}|{severity}|"
        f"rt={facts.epoch_ms(event['time'])} externalId={_value(event['id'])}"
        f"{_custom('cs1', 'sensor', event.get('sensor'))}"
        f"{'' if score is None else f' cfp1Label=score cfp1={json_text(score).decode()}'}"
        f"{_custom('cs4', 'family', event.get('family'))}"
        f"{_flow(event) if kind == 'verdict' else _details(event)}"
    ).encode()
