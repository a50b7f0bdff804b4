"""Which of a conn log's columns fills which flow column."""

import re
from collections.abc import Iterable, Mapping, Sequence

import pyarrow as pa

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
_INTERIM_LOGS = ("conn_long", "open_conn")
"""Packages that log a connection while it is open; conn.log has it again when it ends."""
_OFTEN_UNSET = ("duration", "service")


def _plain(name: str) -> str:
    """A name without the letter case and scope separator that sites vary."""
    name = re.sub(r"[\W_]", "", name.lower())
    return _SYNONYMS.get(name, name)


def zeek_name(column: str) -> str:
    return ZEEK_NAMES.get(column, column)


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
        self._time_name = re.compile(rf"(?:^|[\t,;|]) *(?:{names}) *(?:$|[\t,;|\r])".encode(), re.I)

    def _key(self, name: str) -> str:
        return self._plain_rename.get(_plain(name), _plain(name))

    def find(self, names: Iterable[str], columns: Iterable[str]) -> dict[str, str]:
        """For each flow column that is among a log's `names`, what the log calls it."""
        by_key = {self._key(name): name for name in reversed(list(names))}
        found = {column: by_key.get(_plain(zeek_name(column))) for column in columns}
        return {column: name for column, name in found.items() if name is not None}

    def spellings(self, column: str) -> list[str]:
        """The JSON keys that may hold a flow column."""
        name = zeek_name(column)
        renamed = [theirs for theirs in self._rename if self._key(theirs) == _plain(name)]
        return [*dict.fromkeys([name, name.replace(".", "_"), *renamed])]

    def is_conn(self, path: str, names: Iterable[str]) -> bool:
        if path in _INTERIM_LOGS:
            return False
        return path == "conn" or bool(self.find(names, ["state", "src_packets", "src_bytes"]))

    def require(self, found: Iterable[str], required: Iterable[str]) -> None:
        missing = [column for column in required if column not in found]
        if missing:
            names = ", ".join(repr(zeek_name(column)) for column in missing)
            advice = "; if the site renamed its columns, map them back in [sources.zeek.rename]"
            raise SourceError(
                f"no {names} column{'s' * (len(missing) > 1)}"
                + (advice if missing[0] in FLOW_COLUMNS else "")
            )

    def check_records(self, records: Sequence[Mapping[str, object]], wanted: Wanted) -> None:
        """Refuse JSON whose first records all lack a key that Zeek always writes."""
        keys = {key for record in records for key in record}
        for record in records:
            if isinstance(nested := record.get("id"), dict):
                keys.update(f"id.{key}" for key in nested)
        if self.is_conn("", keys) or "_path" in keys:
            always = [c for c in wanted.required if c in FLOW_COLUMNS and c not in _OFTEN_UNSET]
            self.require([c for c in always if keys.intersection(self.spellings(c))], always)

    def has_early_milliseconds(self, records: Sequence[Mapping[str, object]]) -> bool:
        """Whether these are TS_MILLIS times from a lab clock that started in 1970."""
        times = [r[key] for key in self.spellings("start") for r in records if key in r]
        whole = [time for time in times if isinstance(time, int)]
        return bool(whole) and len(whole) == len(times) and min(whole) < 10**9

    def next_header_row(self, buffer: bytearray, at: int, stop: int) -> int:
        """Where the next line starts that is a bare row of column names, or `stop`."""
        if buffer.startswith(b"{", at):
            return stop
        text = buffer[at:stop].lower()
        hit = 0
        while (hit := text.find(b"proto", hit)) >= 0:
            start, hit = text.rfind(b"\n", 0, hit) + 1, text.index(b"\n", hit)
            line = bytes(text[start:hit])
            if not line.startswith((b"#", b"{")) and self._time_name.search(line):
                return at + start
        return stop

    def adapt(self, table: pa.Table, wanted: Wanted) -> pa.Table | None:
        if not self.is_conn("", table.column_names):
            return None
        if "_path" in table.column_names:
            import pyarrow.compute as pc

            table = table.filter(pc.equal(table["_path"].cast(pa.string()), "conn").fill_null(True))
        found = self.find(table.column_names, wanted.names)
        self.require(found, wanted.required)
        return pa.table({column: table[name] for column, name in found.items()})
