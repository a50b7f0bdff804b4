"""What `score` prints."""

from botsieve.cli.terminal import printable
from botsieve.cli.triage import table
from botsieve.incidents.revision import Revision
from botsieve.incidents.rules import MEDIUM, SEVERITIES
from botsieve.scoring import Result
from botsieve.summary import counted

MAX_WEAK_HOSTS = 20
_RULES_NAMED = 5


def _why(own: list[Revision]) -> str:
    reasons = own[0].reasons()
    more = [counted(len(reasons) - 1, "more reason")] if len(reasons) > 1 else []
    more += [counted(len(own) - 1, "other incident")] if len(own) > 1 else []
    return "".join(reasons[:1]) + (f" [{', '.join(more)}]" if more else "")


def host_table(result: Result, with_sensor: bool) -> str:
    """A line for each host, from its worst incident."""
    summary, hosts = result.summary, result.hosts
    judged = counted(summary.flows - summary.not_judged, "judged flow")
    if not hosts:
        return f"No host looks infected in {judged}." if summary.flows else "No flows to judge."
    alerts = sum(own[0].level >= MEDIUM for own in hosts)
    with_sensor = with_sensor or len({own[0].sensor for own in hosts}) > 1
    rows = [
        (SEVERITIES[own[0].level], f"{own[0].score:.2f}", own[0].sensor, own[0].host, _why(own))
        for own in hosts[: alerts + MAX_WEAK_HOSTS]
    ]
    total = f"{counted(alerts, 'alert')} and {counted(len(hosts) - alerts, 'weak sighting')}"
    total += f" in {judged}."
    if len(hosts) > len(rows):
        total += f" The weakest {len(hosts) - len(rows):,} are only in --format jsonl."
    header = "SEVERITY", "SCORE", "SENSOR" if with_sensor else None, "HOST", "WHY"
    return f"{table(header, rows)}\n\n{total}"


def hidden_line(result: Result) -> str:
    named = [f"{count:,} by {rule}" for rule, count in result.hidden.most_common(_RULES_NAMED)]
    if len(result.hidden) > _RULES_NAMED:
        named.append(f"the rest by {counted(len(result.hidden) - _RULES_NAMED, 'other rule')}")
    total = counted(result.hidden.total(), "flow")
    return printable(f"Allow rules hid {total}{': ' if named else ''}{'; '.join(named)}.")
