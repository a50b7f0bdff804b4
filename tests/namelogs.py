"""Logs that give names to addresses, in each dialect."""

import ipaddress
from typing import NamedTuple

from logs import json_lines
from simulate import RESOLVER, START

ENDS = ("ts", "uid", "id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p")


class Lookup(NamedTuple):
    name: str
    answers: tuple = ("203.0.113.9",)
    client: str = "10.0.0.7"
    server: str = RESOLVER
    port: int = 53
    client_port: int = 50_000


def _zeek(path, fields, rows):
    header = ["#separator \\x09", f"#path\t{path}", "\t".join(["#fields", *ENDS, *fields])]
    header.append("#types\ttime\tstring\taddr\tport\taddr\tport" + "\tstring" * len(fields))
    return "\n".join([*header, *("\t".join(map(str, (START, "C1", *row))) for row in rows), ""])


def zeek_dns(lookups):
    rows = [
        (x.client, x.client_port, x.server, x.port, x.name, ",".join(x.answers) or "-", "F")
        for x in lookups
    ]
    return _zeek("dns", ("query", "answers", "rejected"), rows)


def zeek_ssl(name, client="10.0.0.7", server="203.0.113.9"):
    return _zeek("ssl", ("server_name",), [(client, 50_000, server, 443, name)])


def zeek_http(name, client="10.0.0.7", server="203.0.113.9"):
    return _zeek("http", ("host", "uri"), [(client, 50_000, server, 80, name, "/")])


def json_dns(lookups):
    return json_lines(
        dict(zip(ENDS, (START, "C1", x.client, x.client_port, x.server, x.port), strict=True))
        | {"query": x.name, "answers": x.answers}
        for x in lookups
    )


def _eve(kind, src, dst, body):
    ends = zip(("src_ip", "src_port", "dest_ip", "dest_port"), (*src, *dst), strict=True)
    return {"timestamp": "2026-01-05T08:00:00.000000+0000", "event_type": kind, **dict(ends)} | {
        kind: body
    }


def _records(lookup):
    for text in lookup.answers:
        if ":" in text:
            yield {"rrtype": "AAAA", "rdata": ipaddress.ip_address(text).exploded}
        else:
            yield {"rrtype": "A" if text[0].isdigit() else "CNAME", "rdata": text}


def eve7_dns(lookups, grouped=False):
    def body(x):
        records = list(_records(x))
        groups = {r["rrtype"]: [s["rdata"] for s in records if s == r] for r in records}
        found = {"grouped": groups} if grouped else {"answers": records}
        return {"version": 2, "type": "answer", "rrname": x.name} | found

    return json_lines(
        _eve("dns", (x.client, x.client_port), (x.server, x.port), body(x)) for x in lookups
    )


def eve8_dns(lookups):
    def body(x):
        asked = [{"rrname": x.name, "rrtype": "A"}]
        return {"version": 3, "type": "response", "queries": asked, "answers": list(_records(x))}

    return json_lines(
        _eve("dns", (x.server, x.port), (x.client, x.client_port), body(x)) for x in lookups
    )


def eve_claims(name, client="10.0.0.7", server="203.0.113.9"):
    bodies = {"tls": {"sni": name}, "http": {"hostname": name}}
    return json_lines(_eve(k, (client, 50_000), (server, 443), body) for k, body in bodies.items())
