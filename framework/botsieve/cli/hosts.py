"""The table of hosts that `score` prints.

Laid out by hand, since rich takes longer over a thousand hosts than the scoring does.
"""

import shutil
import sys
import textwrap

import click

from botsieve.cli.terminal import printable
from botsieve.incidents.rules import MEDIUM, SEVERITIES
from botsieve.scoring import Result
from botsieve.summary import counted

_COLOURS = {"low": None, "medium": "yellow", "high": "red"}
_REASONS_FOR_AN_ALERT = 3
_MIN_REASON_WIDTH = 40


def host_table(result: Result, with_sensor: bool) -> str:
    summary = result.summary
    judged = counted(summary.flows - summary.not_judged, "judged flow")
    if not result.revisions:
        return f"No host looks infected in {judged}." if summary.flows else "No flows to judge."
    rows = [("SEVERITY", "SCORE", "SENSOR", "HOST")]
    rows += [
        (SEVERITIES[one.level], f"{one.score:.2f}", printable(one.sensor), one.host)
        for one in result.revisions
    ]
    shown = (0, 1, 2, 3) if with_sensor else (0, 1, 3)
    widths = {column: max(len(row[column]) for row in rows) + 2 for column in shown}
    starts = ["".join(row[column].ljust(widths[column]) for column in shown) for row in rows]
    indent = len(starts[0])
    room = max(shutil.get_terminal_size().columns - indent, _MIN_REASON_WIDTH)

    lines = [click.style(f"{starts[0]}WHY", bold=True)]
    for start, revision in zip(starts[1:], result.revisions, strict=True):
        reasons = revision.reasons(_REASONS_FOR_AN_ALERT if revision.level >= MEDIUM else 1)
        reasons = list(map(printable, reasons))
        if sys.stdout.isatty():
            reasons = [
                line
                for reason in reasons
                for line in textwrap.wrap(
                    reason, room, subsequent_indent="  ", break_on_hyphens=False
                )
            ]
        colour = _COLOURS[SEVERITIES[revision.level]]
        lines.append(click.style(start, fg=colour) + f"\n{' ' * indent}".join(reasons))
    alerts = sum(revision.level >= MEDIUM for revision in result.revisions)
    low = counted(len(result.revisions) - alerts, "weak sighting")
    return "\n".join([*lines, "", f"{counted(alerts, 'alert')} and {low} in {judged}."])
