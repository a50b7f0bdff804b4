"""Reads incidents back from files of JSON events."""

import json
import logging
import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from botsieve.blocks import Block
from botsieve.contracts import Event
from botsieve.errors import SourceError
from botsieve.incidents.rules import SEVERITIES
from botsieve.reading.logfile import LogFile
from botsieve.reading.paths import find_files
from botsieve.summary import counted
from botsieve.triage.entries import moment
from botsieve.triage.rules import address_number
from botsieve.triage.withdrawn import WITHDRAWN, superseding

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


def check_incident(event: Event) -> None:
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
    if WITHDRAWN in event:
        fits(event, {WITHDRAWN: dict})
        check_incident({k: v for k, v in (event | event[WITHDRAWN]).items() if k != WITHDRAWN})
    if not 0 <= event["score"] <= 1:
        raise ValueError("'score' is not from 0 to 1")
    if event["severity"] not in SEVERITIES or not all(isinstance(r, str) for r in event["reasons"]):
        raise ValueError("'severity' or 'reasons' is wrong")


def native_event(line: bytes) -> Event:
    """The event in a line of the `json`, `ecs` or `ocsf` format."""
    document = json.loads(line)
    if "ecs" in document:
        document = document.get("botsieve")
    elif "class_uid" in document:  # Only a verdict is not held whole.
        document = {"type": "verdict"} | document.get("unmapped")
    if not isinstance(document.get("type"), str):
        raise ValueError("it has no 'type'")
    return document  # type: ignore[no-any-return]


def _keep_latest(kept: dict[str, Event], event: Event) -> None:
    if event["revision"] >= kept.get(event["id"], event)["revision"]:
        kept[event["id"]] = event


def _written(file: LogFile) -> float:
    try:
        return file.path.stat().st_mtime if file.path else math.inf
    except OSError:  # Reading it says why.
        return math.inf


def read_events(paths: Iterable[str]) -> list[Event]:
    """The last revision of each incident in files of JSON events.

    Where a revision comes again with other content, the logs were scored again; that run counts.
    """
    seen: dict[str, dict[int, int]] = defaultdict(dict)
    latest: dict[str, Event] = {}
    with_evidence: dict[str, Event] = {}
    for file in sorted(find_files(paths), key=_written):
        number, is_ours, problems, first_problem = 0, False, 0, ""
        with file.naming_errors():
            for block in file.blocks():
                for line in bytes(block).split(b"\n")[:-1] if isinstance(block, Block) else [b"?"]:
                    number += 1
                    if not line.strip() or (is_ours and line.startswith(b'{"type":"verdict"')):
                        continue
                    try:
                        if (event := native_event(line))["type"] == "incident":
                            check_incident(event)
                            key, content = event["id"], hash(json.dumps(event, sort_keys=True))
                            if seen[key].setdefault(event["revision"], content) != content:
                                seen[key] = {event["revision"]: content}
                                del latest[key]
                                with_evidence.pop(key, None)
                            _keep_latest(latest, event)
                            if event["evidence"]:
                                _keep_latest(with_evidence, event)
                        is_ours = True
                    except (ValueError, TypeError, AttributeError, RecursionError) as error:
                        problems += 1
                        first_problem = first_problem or f"line {number}: {error}"
            if problems and not is_ours and file.chosen:
                raise SourceError(
                    f"not botsieve's JSON events, one a line ({first_problem}); "
                    "`score --format jsonl` and a file sink write them, unless its format is cef"
                )
        if problems:
            log.warning("%s: skipped %s (%s)", file.name, counted(problems, "line"), first_problem)
        if file.fault:
            log.warning("%s: %s; its whole events were read", file.name, file.fault)
    return [superseding(with_evidence.get(key), event) for key, event in latest.items()]
