"""Which of a conn log's columns fills which flow column."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from botsieve import Wanted
from botsieve.errors import SettingsError, SourceError, unknown
from botsieve.schema import FLOW_COLUMNS

ZEEK_NAMES = {
    "start": "ts",
    "flow_id": "uid",
    "src_ip": "id.orig_h",
    "src_port": "id.orig_p",
    "dst_ip": "id.resp_h",
    "dst_port": "id.resp_p",
    "proto": "proto",
    "service": "service",
    "duration": "duration",
    "state": "conn_state",
    "src_local": "local_orig",
    "dst_local": "local_resp",
    "src_packets": "orig_pkts",
    "src_bytes": "orig_ip_bytes",
    "dst_packets": "resp_pkts",
    "dst_bytes": "resp_ip_bytes",
    "label": "label",
    "detailed_label": "detailedlabel",
}
_UNUSED = ("orig_bytes", "resp_bytes", "missed_bytes", "history", "tunnel_parents", "ip_proto")
_SYNONYMS = {"detlabel": "detailedlabel"}
REPEATING_LOGS = ("conn_long", "open_conn", "conn_agg")
"""These have conn's columns, but hold connections that are still open, or sums of several."""
_OFTEN_UNSET = ("duration", "service")


def _plain(name: str) -> str:
    """A name without the letter case and scope separator that sites vary."""
    name = re.sub(r"[\W_]", "", name.lower())
    return _SYNONYMS.get(name, name)


def zeek_name(column: str) -> str:
    return ZEEK_NAMES.get(column, column)


def preferred_logs(paths: Iterable[str]) -> tuple[str, ...]:
    """Corelight's conn_red is an excerpt of conn, so it serves only in conn's absence."""
    found = set(paths) - set(REPEATING_LOGS)
    return tuple(sorted(found - {"conn_red"} if "conn" in found else found))


def record_keys(records: Iterable[Mapping[str, object]]) -> tuple[str, ...]:
    keys: set[str] = set()
    for record in records:
        keys.update(record)
        if isinstance(nested := record.get("id"), dict):
            keys.update(f"id.{key}" for key in nested)
    return tuple(sorted(key for key in keys if key.isascii()))


class Columns:
    """Matches a site's column names to Zeek's."""

    def __init__(self, rename: Mapping[str, str]) -> None:
        known = [*ZEEK_NAMES.values(), *_UNUSED]
        for theirs, zeeks in rename.items():
            if _plain(zeeks) not in map(_plain, known):
                raise SettingsError(
                    f"source 'zeek': rename.{theirs}: {unknown('Zeek column', zeeks, known)}"
                    ' (write the site\'s name first, as in src = "id.orig_h")'
                )
        self._rename = rename
        self._plain_rename = {_plain(theirs): _plain(zeeks) for theirs, zeeks in rename.items()}
        names = "|".join(map(re.escape, self.spellings("start")))
        self._time_name = re.compile(
            rf"(?:^|[\t,;|])[ \x22]*(?:{names})[ \x22]*(?:$|[\t,;|\r])".encode(), re.I
        )

    def _key(self, name: str) -> str:
        return self._plain_rename.get(_plain(name), _plain(name))

    def find(self, names: Iterable[str], columns: Iterable[str]) -> dict[str, str]:
        """For each flow column that is among a log's `names`, what the log calls it."""
        by_key = {self._key(name): name for name in reversed(list(names))}
        found = {column: by_key.get(_plain(zeek_name(column))) for column in columns}
        return {column: name for column, name in found.items() if name is not None}

    def spellings(self, column: str, seen: Sequence[str] = ()) -> list[str]:
        """The JSON keys that may hold a flow column, given some keys that the log has."""
        name = zeek_name(column)
        others = () if name in seen else seen
        alike = [key for key in (*self._rename, *others) if self._key(key) == _plain(name)]
        return [*dict.fromkeys([name, name.replace(".", "_"), *alike])]

    def is_conn(self, path: str, names: Iterable[str]) -> bool:
        if path in REPEATING_LOGS:
            return False
        return path == "conn" or bool(self.find(names, ["state", "src_packets", "src_bytes"]))

    def conn_logs(self, records: Iterable[Mapping[str, object]]) -> tuple[str, ...]:
        """The `_path` values of conn records: sites split the conn log, and name the parts."""
        examples = {path: one for one in records if isinstance(path := one.get("_path"), str)}
        return preferred_logs(path for path, keys in examples.items() if self.is_conn(path, keys))

    def require(self, found: Iterable[str], required: Iterable[str]) -> None:
        missing = [column for column in required if column not in found]
        if missing:
            names = ", ".join(repr(zeek_name(column)) for column in missing)
            advice = "; if the site renamed its columns, map them back in [sources.zeek.rename]"
            raise SourceError(
                f"no {names} column{'s' * (len(missing) > 1)}"
                + (advice if missing[0] in FLOW_COLUMNS else "")
            )

    def check_keys(self, keys: Sequence[str], wanted: Wanted) -> None:
        """Refuse JSON whose first records all lack a key that Zeek always writes."""
        if self.is_conn("", keys) or "_path" in keys:
            always = [c for c in wanted.required if c in FLOW_COLUMNS and c not in _OFTEN_UNSET]
            self.require(self.find(keys, always), always)

    def has_early_milliseconds(self, records: Sequence[Mapping[str, object]]) -> bool:
        """Whether these are TS_MILLIS times from a lab clock that started in 1970."""
        times = [r[key] for key in self.spellings("start") for r in records if key in r]
        whole = [time for time in times if isinstance(time, int)]
        return bool(whole) and len(whole) == len(times) and min(whole) < 10**9

    def header_rows(self, buffer: bytearray, at: int, stop: int) -> Iterator[int]:
        """Where each line starts that is a bare row of column names."""
        if buffer.startswith(b"{", at):
            return
        text = buffer[at:stop].lower()
        proto = self.spellings("proto")[-1].lower().encode()
        hit = 0
        while (hit := text.find(proto, hit)) >= 0:
            start, hit = text.rfind(b"\n", 0, hit) + 1, text.index(b"\n", hit)
            line = bytes(text[start:hit])
            if not line.startswith((b"#", b"{")) and self._time_name.search(line):
                yield at + start
