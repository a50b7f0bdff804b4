"""What every format says about an event, whatever names it uses."""

from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

from botsieve.contracts import Event
from botsieve.schema import PROTOCOLS, UNKNOWN_PROTOCOL

PRODUCT = "botsieve"
_EPOCH, _MILLISECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(milliseconds=1)
_NAMED_SENSORS = 10
_TITLES = {
    "incident": "Host behaves like a bot",
    "campaign": "One botnet at several sensors",
    "health": "Health of botsieve",
}
_PROTOCOLS = {
    name: (None if name.isdigit() else name, number)
    for number, name in enumerate(PROTOCOLS)
    if number != UNKNOWN_PROTOCOL
}


@cache
def product_version() -> str:
    from importlib.metadata import version

    return version(PRODUCT)


def without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    if None in fields.values():
        return {name: value for name, value in fields.items() if value is not None}
    return fields


def delivery_key(event: Event) -> str:
    """Differs between the revisions of an incident, and is the same for a repeated event."""
    return f"{event['id']}-{event['revision']}" if "revision" in event else str(event["id"])


def epoch_ms(time: str | None) -> int:
    """An event's time as milliseconds since 1970; 0 for a table's row that has none."""
    return (datetime.fromisoformat(time) - _EPOCH) // _MILLISECOND if time else 0


def percent(score: float) -> int:
    return round(100 * score)


def period_ms(event: Event) -> tuple[int | None, int | None]:
    first, last = event.get("first_seen"), event.get("last_seen")
    return epoch_ms(first) if first else None, epoch_ms(last) if last else None


def stage(event: Event) -> str:
    if event.get("status", "open") != "open":
        return "closed"
    return "updated" if event.get("revision", 1) > 1 else "opened"


def is_alert(event: Event) -> bool:
    """Whether an analyst should look. A closing revision brings nothing new to look at."""
    return (
        event.get("severity") in ("medium", "high")
        and event["type"] != "health"
        and stage(event) != "closed"
    )


def title(event: Event) -> str:
    """The same for all events of a kind, so that a SIEM can group by it."""
    if event["type"] == "verdict":
        return "Flagged flow" if event.get("flagged") else "Flow"
    return _TITLES.get(event["type"]) or str(event["type"])


def message(event: Event) -> str:
    """A sentence for people. It holds log text, unescaped."""
    if "message" in event:
        return str(event["message"])
    text = title(event)
    if event["type"] == "incident":
        text = f"{event['host']} behaves like a bot"
    elif event.get("sensors"):
        more = len(event["sensors"]) - _NAMED_SENSORS
        rest = f" and {more:,} more" if more > 0 else ""
        text += f" ({', '.join(event['sensors'][:_NAMED_SENSORS])}{rest})"
    if stage(event) == "closed":
        text = f"Closed: {text}"
    return f"{text}: {event['reasons'][0]}" if event.get("reasons") else text


def protocol(flow: Event) -> tuple[str | None, int | None]:
    """IANA's name and number for a flow's protocol."""
    if flow.get("proto") == "icmp" and ":" in (flow.get("dst_ip") or ""):
        return "ipv6-icmp", 58
    return _PROTOCOLS.get(flow.get("proto") or "", (None, None))


def flows(event: Event) -> list[Event]:
    """A flow or more for each peer, with a verdict's keys. The first is to the worst peer."""
    unmatched = list(event.get("flows", ()))
    found = []
    for peer in event.get("peers", ()):
        ends = {"dst_ip": peer["ip"], "dst_port": peer.get("port"), "proto": peer.get("proto")}
        own = [flow for flow in unmatched if ends.items() <= flow.items()]
        unmatched = [flow for flow in unmatched if flow not in own]
        found += own or [ends]
    return [flow | {"src_ip": event.get("host")} for flow in found + unmatched]


def addresses(event: Event) -> list[str]:
    """The host, or a campaign's worst hosts, and the peers."""
    hosts = (member["host"] for member in event.get("members", ()))
    named = [event.get("host"), *hosts, *(peer["ip"] for peer in event.get("peers", ()))]
    return [address for address in dict.fromkeys(named) if address]
