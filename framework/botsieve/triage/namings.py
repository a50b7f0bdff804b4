"""What one Zeek or EVE record says about a name. A record that says nothing usable raises."""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from botsieve.triage.rules import address_number

DNS, TLS, HTTP = KINDS = "dns", "tls", "http"
_DNS_PORT = "53"
ZEEK_FIELDS = {DNS: ("query", "answers"), TLS: ("server_name",), HTTP: ("host", "uri")}


class Naming(NamedTuple):
    """A DNS answer from `server`, or a name that `client` claimed for it."""

    kind: str
    name: str
    client: int
    server: int
    addresses: tuple[int, ...]


def _naming(kind: str, name: Any, client: Any, server: Any, answers: Iterable[Any]) -> Naming:
    if not isinstance(name, str):
        raise ValueError("no name")
    addresses = []
    for answer in answers if kind == DNS else [server]:
        with suppress(ValueError):  # Aliases and other records lie among the addresses.
            addresses.append(address_number(str(answer)))
    ends = address_number(str(client)), address_number(str(server))
    return Naming(kind, name.lower().removesuffix("."), *ends, tuple(addresses))


def from_zeek(row: dict[str, Any]) -> Naming:
    kind = next((kind for kind in KINDS if ZEEK_FIELDS[kind][0] in row), DNS)
    if kind == DNS and str(row["id_resp_p"]) != _DNS_PORT:
        raise ValueError("anyone may answer mDNS, LLMNR and NetBIOS")
    answers = row.get("answers", [])
    answers = answers.split(",") if isinstance(answers, str) else answers
    return _naming(kind, row[ZEEK_FIELDS[kind][0]], row["id_orig_h"], row["id_resp_h"], answers)


def _from_eve(event: dict[str, Any]) -> Naming:
    kind, ends = event["event_type"], [event["src_ip"], event["dest_ip"]]
    if kind != DNS:
        name = event[kind][{TLS: "sni", HTTP: "hostname"}[kind]]
        return _naming(kind, name, ends[0], ends[1], ())
    dns, serving = event[DNS], [str(event[end]) == _DNS_PORT for end in ("src_port", "dest_port")]
    if sum(serving) != 1 or dns["type"] not in ("answer", "response"):
        raise ValueError("not clearly a server's answer")
    client, server = ends[::-1] if serving[0] else ends
    (question,) = dns.get("queries", [dns])  # Suricata 8 lists them; 7 has just the one.
    answers = [one.get("rdata") for one in dns.get("answers", ()) if one["rrtype"] in ("A", "AAAA")]
    answers = answers or [a for one in ("A", "AAAA") for a in dns.get("grouped", {}).get(one, ())]
    return _naming(DNS, question["rrname"], client, server, answers)


def from_json(line: bytes) -> Naming:
    record = json.loads(line)
    if "event_type" in record:
        return _from_eve(record)
    return from_zeek({key.replace(".", "_"): value for key, value in record.items()})
