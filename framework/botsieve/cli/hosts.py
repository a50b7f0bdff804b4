"""What `score` prints."""

from collections.abc import Collection

from botsieve.cli.campaigns import campaign_table, first_reason
from botsieve.cli.terminal import printable
from botsieve.cli.triage import table
from botsieve.incidents.rules import MEDIUM, SEVERITIES
from botsieve.reading.frames import HOSTLESS
from botsieve.scoring import Result
from botsieve.summary import counted

MAX_WEAK_HOSTS = 20
_RULES_NAMED = 5


def host_table(result: Result, given_sensors: Collection[str]) -> str:
    summary, hosts = result.summary, result.revisions
    judged = counted(summary.flows - summary.not_judged, "judged flow")
    if summary.flows and summary.notes[HOSTLESS] == summary.flows:
        return (
            "The rows name no hosts, so there are no incidents; "
            "--verdicts FILE writes each row's score."
        )
    if not hosts:
        return f"No host looks infected in {judged}." if summary.flows else "No flows to judge."
    alerts = sum(one.level >= MEDIUM for one in hosts)
    with_sensor = len({*given_sensors, *(one.sensor for one in hosts)}) > 1
    rows = [
        (
            SEVERITIES[one.level],
            f"{one.score:.2f}",
            one.sensor,
            one.host,
            first_reason(one.reasons()),
        )
        for one in hosts[: alerts + MAX_WEAK_HOSTS]
    ]
    total = f"{counted(alerts, 'alert')} and {counted(len(hosts) - alerts, 'weak sighting')}"
    total += f" in {judged}."
    if len(hosts) > len(rows):
        total += f" The weakest {len(hosts) - len(rows):,} are only in --format jsonl."
    header = "SEVERITY", "SCORE", "SENSOR" if with_sensor else None, "HOST", "WHY"
    tables = [table(header, rows)]
    if result.campaigns:
        tables.append(campaign_table(result.campaigns))
        total += f" {counted(len(result.campaigns), 'campaign')}."
    return "\n\n".join([*tables, total])


def hidden_line(result: Result) -> str:
    named = [f"{count:,} by {rule}" for rule, count in result.hidden.most_common(_RULES_NAMED)]
    if len(result.hidden) > _RULES_NAMED:
        named.append(f"the rest by {counted(len(result.hidden) - _RULES_NAMED, 'other rule')}")
    total = counted(result.hidden.total(), "flow")
    return printable(f"Allow rules hid {total}{': ' if named else ''}{'; '.join(named)}.")
