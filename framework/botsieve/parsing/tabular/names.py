"""Finds a table's columns by name, however the name is written."""

import re
from collections.abc import Iterable, Sequence

from botsieve.contracts import Wanted

NUMBER, TEXT = "number:", "text:"
"""Before a name in `Wanted`: a dataset's own column, which may be called as a flow column is."""

_SRC, _DST = "(src|source|orig|client)", "(dst|dest|destination|resp|server)"
_ADDRESS = "(id|ip|ipv[46])?{}(ip|ipv[46])?(addr|address|h)?|{}(a|addr|ip)"
_PORT = "(id|l4|tcp|udp)?{}(port|pt|p)|{}(p|port)"
USUAL_NAMES = {
    "start": "ts|stime|timestamp|datetime|(flow)?start(time)?|(date)?firstseen",
    "proto": "pr|proto|protocol(type)?",
    "src_ip": _ADDRESS.format(_SRC, "s"),
    "dst_ip": _ADDRESS.format(_DST, "d"),
    "src_port": _PORT.format(_SRC, "s"),
    "dst_port": _PORT.format(_DST, "ds?"),
    "flow_id": "flowid|uid",
}
"""Patterns for the keys under which datasets hold a row's time and endpoints."""
_ENDS = ("start", "src_ip", "dst_ip")
_COUNTS = ("src_packets", "dst_packets", "src_bytes", "dst_bytes")
_NAMES_SHOWN = 5


def column_key(name: str) -> str:
    """A name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold()) or name


def own_name(wanted_name: str) -> str | None:
    """The dataset's column that a wanted name stands for, if it stands for one."""
    return wanted_name.partition(":")[2] if wanted_name.startswith((NUMBER, TEXT)) else None


def wants_dataset(wanted: Wanted) -> bool:
    return any(map(own_name, wanted.names))


def distinct_names(header: Iterable[str]) -> list[str]:
    """A header's names, trimmed. Empty and repeated ones are named as pandas names them."""
    names: dict[str, None] = {}
    repeats: dict[str, int] = {}
    for place, cell in enumerate(header):
        name = first = " ".join(cell.split()) or f"Unnamed: {place}"
        while name in names:
            repeats[first] = repeats.get(first, 0) + 1
            name = f"{first}.{repeats[first]}"
        names[name] = None
    return list(names)


def find_columns(names: Sequence[str], wanted: Iterable[str]) -> dict[str, str]:
    """For each of `wanted` that is among a table's `names`, what the table calls it."""
    exact, by_key = set(names), {column_key(name): name for name in reversed(names)}
    found = {}
    for column in wanted:
        name = own_name(column) or column
        if match := name if name in exact else by_key.get(column_key(name)):
            found[column] = match
    return found


def find_usual(names: Sequence[str]) -> dict[str, str]:
    """The flow columns that a dataset holds under one of their usual names."""
    return {
        column: name
        for column, pattern in USUAL_NAMES.items()
        for name in reversed(names)
        if re.fullmatch(pattern, column_key(name))
    }


def lacking_for_flows(names: Sequence[str]) -> list[str]:
    """The columns without which a table is not one of flows. Verdicts, say, have no counts."""
    found = find_columns(names, (*_ENDS, *_COUNTS))
    counts = () if found.keys() & _COUNTS else _COUNTS
    return [column for column in (*_ENDS, *counts) if column not in found]


def not_flows(names: Sequence[str]) -> str:
    return (
        f"it is a table, but not of flows, having no column {listed(lacking_for_flows(names))}; "
        "only a model trained on its own columns can judge it: botsieve train FILE --label COLUMN "
        "--recipe xgboost, then score with --model"
    )


def listed(names: Sequence[str], limit: int = _NAMES_SHOWN) -> str:
    """The first few names, for a message."""
    shown = ", ".join(f"{own_name(name) or name!r:.60}" for name in names[:limit])
    return shown + (f" and {len(names) - limit:,} more" if len(names) > limit else "")
