"""The table of campaigns."""

from collections.abc import Sequence

from botsieve.cli.triage import table
from botsieve.contracts import Event
from botsieve.summary import counted

_NAMED_SENSORS, _ID_LENGTH = 3, 8


def first_reason(reasons: Sequence[str]) -> str:
    first, *rest = reasons or [""]
    return first + (f" [{counted(len(rest), 'more reason')}]" if rest else "")


def campaign_table(campaigns: Sequence[Event]) -> str:
    def sensors(names: list[str]) -> str:
        more = len(names) - _NAMED_SENSORS
        return ",".join(names[:_NAMED_SENSORS]) + (f" +{more:,}" if more > 0 else "")

    rows = [
        (
            one["severity"],
            one["id"][:_ID_LENGTH],
            f"{one['hosts']:,}",
            sensors(one["sensors"]),
            first_reason(one["reasons"]),
        )
        for one in campaigns
    ]
    return table(("SEVERITY", "CAMPAIGN", "HOSTS", "SENSORS", "WHY"), rows)
