"""Tells which of a dataset's columns would give the label away, and so are no features."""

import ipaddress
import re
from collections.abc import Sequence

from botsieve.parsing.tabular.names import USUAL_NAMES, column_key
from botsieve.parsing.tabular.spelling import is_time

IDENTIFIER, OTHER_LABEL = "identifiers", "other labels"
_IDENTIFIER_KEY = re.compile(
    "|".join(
        [
            *(USUAL_NAMES[name] for name in ("start", "src_ip", "dst_ip", "src_port", "flow_id")),
            r"(src|source|dst|dest|destination|eth)?(mac|oui)(addr|address|src|dst)?",
            r"ip|ipaddr(ess)?|addr(ess)?|host(name)?|sensor|(source)?file(name)?",
            r"te|ltime|time|date|(flow)?(end|last|stop)(time)?|(start|end)date|framenumber",
            r"(unix|epoch|frame)time(epoch)?|flow(start|end)(milli|micro)?seconds",
            r".*(timestamp|(first|last)seen)(ms|us|ns)?",
            r"year|month|week|day|weekday|dayofweek|hour|minute|second",
            r"#|no|nr|row(no|num|number)?|index|idx|level0|seq|unnamed\d+|indexlevel\d+",
            r"(row|record|session|conn|connection|event|community|sensor|device|uu|gu)id",
        ]
    )
)
_LABEL_KEY = re.compile(r"y|type|target|cat|result|outcome|stage|activity|.*labels?")
_LABEL_WORDS = frozenset(
    "label labels class category subcategory attack attacks anomaly malware malicious bot botnet "
    "family threat benign normal verdict".split()
)
_MAC = re.compile(r"[0-9a-f]{2}([:-][0-9a-f]{2}){5}")


def words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


def role_by_name(name: str) -> str | None:
    name = re.sub(r"\.\d+$", "", name)  # A repeated column.
    parts, key = words(name), column_key(name)
    run_together = key.startswith(("attack", "botnet"))
    if _LABEL_KEY.fullmatch(key) or run_together or _LABEL_WORDS.intersection(parts):
        return OTHER_LABEL
    return IDENTIFIER if _IDENTIFIER_KEY.fullmatch(key) or parts[-1:] == ["id"] else None


def are_identifiers(values: Sequence[str]) -> bool:
    """Whether most of these different values are addresses or times."""

    def is_one(text: str) -> bool:
        try:
            return bool(_MAC.fullmatch(text) or is_time(text) or ipaddress.ip_address(text))
        except ValueError:
            return bool(re.fullmatch(r"\d{1,4}([/.-])\d\d?\1\d{1,4}|\d\d?:\d\d:[\d.]+", text))

    return 2 * sum(map(is_one, values)) > len(values)


def are_epoch_times(low: float, high: float) -> bool:
    """Whether all of a column lies within ten years from 2001 to 2040, in some unit since 1970."""
    return low < high and any(
        1e9 * unit <= low and high <= min(2.2e9 * unit, low + 3.2e8 * unit)
        for unit in (1, 1e3, 1e6, 1e9)
    )
