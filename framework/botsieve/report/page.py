"""Lays a result out as one page, of bounded size however much was read."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, TYPE_CHECKING, Any

import jinja2

from botsieve.cli.terminal import printable
from botsieve.contracts import Event
from botsieve.incidents.rules import SEVERITIES
from botsieve.report import plots
from botsieve.report.activity import BINS, GAP, Activity, Channel, fill
from botsieve.report.trace import Trace
from botsieve.summary import counted
from botsieve.times import iso_time
from botsieve.triage.entries import moment
from botsieve.triage.events import behaviours, endpoint, groups, kind_text, subject
from botsieve.triage.names import SOURCES, peer_names

if TYPE_CHECKING:
    from botsieve.scoring import Result

MAX_LISTED = 500
MAX_DETAILED = 50
MAX_PLOTTED = 3
"""Channels of one host."""
MAX_GROUPS = MAX_RULES = 20
_MIN_PLOTTED_FLOWS = 4
_MAX_TEXT = 500


@dataclass
class Host:
    incident: Event
    activity: Activity
    names: dict[str, dict[str, list[str]]] = field(default_factory=dict)

    @property
    def plotted(self) -> list[Channel]:
        many = (one for one in self.activity.channels if one.sample.count >= _MIN_PLOTTED_FLOWS)
        return [one for one in many if (one.sample.rows[:, GAP] >= 0).any()][:MAX_PLOTTED]


def _text(value: Any) -> Any:
    """Escaping keeps markup out; this keeps out what would reorder or swamp the page."""
    if type(value) is not str:
        return value
    return printable(value if len(value) <= _MAX_TEXT else value[:_MAX_TEXT] + "…")


def _hosts(result: Result, trace: Trace, paths: Mapping[str, Sequence[str]]) -> list[Host]:
    incidents = [revision.event() for revision in result.revisions[:MAX_LISTED]]
    hosts = [Host(one, Activity(one, rank < MAX_DETAILED)) for rank, one in enumerate(incidents)]
    fill([host.activity for host in hosts], trace)
    for sensor, own_paths in paths.items():
        detailed = {
            host.incident["host"]: host
            for host in hosts[:MAX_DETAILED]
            if host.incident["sensor"] == sensor
        }
        pairs = [
            (ip, c.ip) for ip, host in detailed.items() for c in host.activity.channels if c.ip
        ]
        for (ip, peer), names in peer_names(own_paths, pairs).items():
            detailed[ip].names[peer] = names
    return hosts


def write_report(
    result: Result, trace: Trace, paths: Mapping[str, Sequence[str]], file: IO[bytes]
) -> None:
    hosts = _hosts(result, trace, paths)
    first, last = (trace.first, trace.last) if trace.first <= trace.last else (0, 0)

    def position(time: str) -> float:
        share = (moment(time, "time").timestamp() - first) / max(last - first, 1)
        return round(min(max(share, 0), 1) * BINS, 2)

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        finalize=_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "behaviours": behaviours,
        "kind": kind_text,
        "counted": counted,
        "number": "{:,}".format,
        "clock": lambda time: time[:19].replace("T", " "),
        "position": position,
    }
    page = environment.get_template("page.html").generate(
        result=result,
        hosts=hosts,
        detailed=hosts[:MAX_DETAILED],
        severities=Counter(SEVERITIES[one.level] for one in result.revisions),
        groups=groups(host.incident for host in hosts)[:MAX_GROUPS],
        campaigns=result.campaigns[:MAX_GROUPS],
        places={
            (host.incident["sensor"], host.incident["host"]): place
            for place, host in enumerate(hosts[:MAX_DETAILED], 1)
        },
        rules=result.hidden.most_common(MAX_RULES),
        with_sensor=len(paths) > 1,
        period=[iso_time(int(end * 1000)) for end in (first, last)] if last else None,
        ticks=plots.time_ticks(first, last, 100),
        bins=BINS,
        plots=plots,
        endpoint=endpoint,
        subject=subject,
        sources=SOURCES,
    )
    file.writelines(part.encode() for part in page)
