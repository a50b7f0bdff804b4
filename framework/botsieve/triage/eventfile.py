"""Reads incidents back from files of JSON events."""

import json
import logging
from collections.abc import Iterable
from typing import Any

from botsieve.blocks import Block
from botsieve.contracts import Event
from botsieve.errors import SourceError
from botsieve.incidents.rules import SEVERITIES
from botsieve.reading.paths import find_files
from botsieve.summary import counted
from botsieve.triage.entries import moment
from botsieve.triage.rules import address_number

log = logging.getLogger(__name__)
_MAYBE = type(None)
_INCIDENT = {
    "id": str, "revision": int, "status": str, "sensor": str, "host": str, "severity": str,
    "score": int | float, "first_seen": str, "last_seen": str, "peers": list, "reasons": list,
    "evidence": list, "flows": list | _MAYBE, "flow_ids": list | _MAYBE,
}  # fmt: skip
_PEER = {"ip": str, "port": int | _MAYBE, "proto": str | _MAYBE, "flows": int | _MAYBE}
_EVIDENCE = {
    "kind": str,
    "peer": str | _MAYBE,
    "port": int | _MAYBE,
    "weight": int | float | _MAYBE,
}
_FLOW = {"dst_ip": str, "dst_port": int | _MAYBE, "proto": str | _MAYBE}


def _check(event: Event) -> None:
    """Everything that triage relies on, since anyone may have edited the file."""

    def fits(table: Any, kinds: dict[str, Any]) -> None:
        for key, kind in kinds.items():
            value = table.get(key)
            if not isinstance(value, kind) or (type(value) is int and abs(value) >= 1 << 62):
                raise ValueError(f"{key!r} is missing or wrong")

    fits(event, _INCIDENT)
    for key, kinds in (("peers", _PEER), ("evidence", _EVIDENCE), ("flows", _FLOW)):
        for part in event.get(key) or ():
            fits(part, kinds)
    peers = [peer["ip"] for peer in event["peers"]] + [one.get("peer") for one in event["evidence"]]
    for address in (event["host"], *(peer for peer in peers if peer is not None)):
        address_number(address)
    for key in ("first_seen", "last_seen"):
        moment(event[key], key)
    if event["severity"] not in SEVERITIES or not all(isinstance(r, str) for r in event["reasons"]):
        raise ValueError("'severity' or 'reasons' is wrong")


def read_events(paths: Iterable[str]) -> list[Event]:
    """The last revision of each incident in files of JSON events."""
    latest: dict[str, Event] = {}
    for file in find_files(paths):
        number, is_ours, problems, first_problem = 0, False, 0, ""
        with file.naming_errors():
            for block in file.blocks():
                for line in bytes(block).split(b"\n")[:-1] if isinstance(block, Block) else [b"?"]:
                    number += 1
                    if not line.strip() or (is_ours and line.startswith(b'{"type":"verdict"')):
                        continue
                    try:
                        event = json.loads(line)
                        if not isinstance(event.get("type"), str):
                            raise ValueError("it has no 'type'")
                        if event["type"] == "incident":
                            _check(event)
                            if event["revision"] >= latest.get(event["id"], event)["revision"]:
                                latest[event["id"]] = event
                        is_ours = True
                    except (ValueError, AttributeError, RecursionError) as error:
                        problems += 1
                        first_problem = first_problem or f"line {number}: {error}"
            if problems and not is_ours and file.chosen:
                raise SourceError(
                    f"not botsieve's JSON events, one a line ({first_problem}); "
                    "`score --format jsonl` and a file sink in the json format write them"
                )
        if problems:
            log.warning("%s: skipped %s (%s)", file.name, counted(problems, "line"), first_problem)
        if file.fault:
            log.warning("%s: %s; its whole events were read", file.name, file.fault)
    return list(latest.values())
