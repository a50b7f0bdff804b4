"""Scores one capture, and sets its alerts beside the truth about its hosts."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from botsieve.addresses import address_text
from botsieve.arrays import Array, numbers, to_arrow
from botsieve.contracts import Event
from botsieve.errors import SourceError
from botsieve.incidents.rules import MEDIUM
from botsieve.inputs import Inputs
from botsieve.learning.captures import Capture, packed_address
from botsieve.model import Model
from botsieve.parsing.tabular.names import listed
from botsieve.pipeline import Pipeline
from botsieve.schema import ADDRESS, Direction

log = logging.getLogger(__name__)
_DAY_SECONDS = 86_400
"""Also the longest silence during which a host still counts as watched."""
_CHANNEL = ["src_ip", "dst_ip", "dst_port"]


class _Hosts:
    """When each listed host was seen, and when an infected one first called each peer."""

    def __init__(self, capture: Capture) -> None:
        self.listed = [*capture.infected, *sorted(capture.clean)]
        self._addresses, self._infected = pa.array(self.listed, ADDRESS), len(capture.infected)
        self._seen: list[Array] = [np.zeros(0, np.int64)]
        self._calls: list[pa.Table] = []
        self.judged = 0

    def add(self, flows: pa.RecordBatch) -> None:
        self.judged += int((numbers(flows["direction"]) != Direction.FOREIGN).sum())
        flows = flows.select([*_CHANNEL, "start"]).filter(pc.invert(flows["stray"]))
        seconds = numbers(flows["start"]) // 1_000_000
        src, dst = (numbers(pc.index_in(flows[end], self._addresses)) for end in _CHANNEL[:2])
        for host in (src, dst):
            self._seen.append(np.unique((seconds * len(self.listed) + host)[host >= 0]))
        calls = pa.table(flows.filter(to_arrow((src >= 0) & (src < self._infected))))
        self._calls.append(calls.group_by(_CHANNEL).aggregate([("start", "min")]))

    def days(self) -> dict[bytes, float]:
        """Of each host that was seen at all."""
        seconds, host = np.divmod(np.unique(np.concatenate(self._seen)), len(self.listed) or 1)
        order = np.argsort(host, kind="stable")
        seconds, host = seconds[order], host[order]
        gaps = np.diff(seconds)
        gaps *= (host[1:] == host[:-1]) & (gaps <= _DAY_SECONDS)
        total = np.bincount(host[1:], gaps, len(self.listed))
        return {
            self.listed[one]: float(total[one]) / _DAY_SECONDS for one in np.unique(host).tolist()
        }

    def seconds_to(self, alert: Event) -> int:
        """From the first flow to a peer that the alert names, whether or not that was flagged."""
        calls, first = pa.concat_tables(self._calls), _seconds(alert["first_seen"])
        own = pc.equal(calls["src_ip"], pa.scalar(packed_address(alert["host"]), ADDRESS))
        peers = {(packed_address(peer["ip"]), peer["port"]) for peer in alert["peers"]}
        named = pc.is_in(calls["dst_ip"], pa.array([ip for ip, _ in peers], ADDRESS))
        for call in calls.filter(pc.and_(own, named)).to_pylist():
            if (call["dst_ip"], call["dst_port"]) in peers:
                first = min(first, int(call["start_min"].timestamp()))
        return max(_seconds(alert["time"]) - first, 0)


def _seconds(time: str) -> int:
    return int(datetime.fromisoformat(time).timestamp())


def judge_capture(
    capture: Capture, data: Any, models: Sequence[Model], inputs: Inputs
) -> dict[str, Any]:
    """From empty state, on the path that `score` takes."""
    settings = replace(inputs.settings, local_nets=inputs.settings.local_nets + capture.local_nets)
    pipeline, hosts = Pipeline(capture.name, models, settings, inputs.registry), _Hosts(capture)
    controllers = {address_text(host): c2 for host, c2 in capture.infected.items()}
    alerts: dict[str, Event] = {}
    alerted, flows = set(), 0
    for scored in pipeline.run(inputs.open_sensor(data, pipeline.wanted)[0], inputs.workers):
        hosts.add(scored.flows)
        flows += scored.flows.num_rows
        for _, revision in scored.revisions:
            if revision.level >= MEDIUM and (host := revision.host) not in alerts:
                alerted.add(host)
                event, controller = revision.event(), controllers.get(host)
                if not controller or any(peer["ip"] == controller for peer in event["peers"]):
                    alerts[host] = event
    inputs.summary.raise_failures()
    if not hosts.judged:
        raise SourceError(f"{capture.name}: no flow has a local end; name its local networks")
    inputs.summary.not_judged += flows - hosts.judged
    days = hosts.days()
    if absent := [address_text(host) for host in hosts.listed if host not in days]:
        log.warning("%s: no flow has the listed host %s", capture.name, listed(absent))
    clean = {address_text(host) for host in capture.clean if host in days}
    return {
        "name": capture.name,
        "role": capture.role,
        "family": capture.family,
        "flows": flows,
        "infected": [
            {"host": host, "found": host in alerts, "alerted": host in alerted}
            | {"seconds_to_alert": hosts.seconds_to(alerts[host]) if host in alerts else None}
            for host in controllers
        ],
        "clean_hosts": len(clean),
        "clean_host_days": round(sum(days.get(host, 0.0) for host in sorted(capture.clean)), 6),
        "false_alarms": [
            {"host": host, "listed": host in clean, "reasons": alert["reasons"]}
            for host, alert in alerts.items()
            if host in clean or not (host in controllers or capture.others_unknown)
        ],
    }
