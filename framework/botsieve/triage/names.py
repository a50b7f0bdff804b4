"""Reads the names that a sensor's own logs give to addresses. Nothing is ever resolved."""

import re
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv6Address
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from botsieve.arrays import numbers
from botsieve.blocks import Block, LastLine, read_blocks
from botsieve.errors import SourceError
from botsieve.reading.logfile import HEAD_BYTES, STDIN
from botsieve.reading.paths import find_files
from botsieve.reading.streams import Stream
from botsieve.triage.namings import DNS, HTTP, KINDS, TLS, ZEEK_FIELDS, Naming, from_json, from_zeek
from botsieve.triage.rules import address_number

MAX_NEEDLES = 2000
"""With more, parsing every line is quicker than searching for them first."""
MAX_NAMES = 5
"""Shown for one peer, of each kind."""
SOURCES = {DNS: "DNS answer", TLS: "claimed in TLS SNI", HTTP: "claimed in HTTP Host"}
_NAME_LENGTH = 253
_ZEEK_LOGS = {DNS: "dns", TLS: "ssl", HTTP: "http"}
_ZEEK_ENDS = ("id_orig_h", "id_resp_h", "id_resp_p")
_JSON_MARKS = {DNS: "answers|grouped", TLS: "server_name|sni", HTTP: "uri|hostname"}
"""A JSON line that gives a name has one of these keys."""
_JSON_KEYS = {DNS: "query|trans_id", TLS: "server_name|cipher", HTTP: "uri|trans_depth"}
"""Zeek's JSON logs have one of these near their start."""


def _zeek_rows(lines: list[bytes], fields: list[str], kind: str) -> list[dict[str, Any]]:
    """zat takes only a plain file, in which a quote or `#` would end a value or a line early."""
    from zat.log_to_dataframe import LogToDataFrame

    whole = b"".join(one for one in lines if one.count(b"\t") == len(fields) - 1 and one[0] != 35)
    text = whole.decode(errors="replace").replace("\r\n", "\n")
    text = re.sub(r'["#\r\0]', lambda found: f"\\x{ord(found[0]):02x}", text)
    types = "\tstring" * len(fields)  # So that one bad number does not cost the other lines.
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".log") as file:
        file.write("\t".join(["#fields", *fields]) + f"\n#types{types}\n{text}")
        file.flush()
        wanted = [*_ZEEK_ENDS, *ZEEK_FIELDS[kind][: 1 + (kind == DNS)]]
        frame = LogToDataFrame().create_dataframe(file.name, False, False, list(wanted))
    rows: list[dict[str, Any]] = frame[wanted].dropna().drop_duplicates().to_dict("records")
    name = ZEEK_FIELDS[kind][0]
    return [row | {name: row[name].replace("\\x22", '"').replace("\\x23", "#")} for row in rows]


def _lines(block: Block, patterns: Sequence[str]) -> list[bytes]:
    """Those that have every pattern."""
    import pyarrow.compute as pc

    ends = np.flatnonzero(block.data[block.start : block.stop] == 10) + (block.start + 1)
    buffers = [None, pa.py_buffer(np.append(block.start, ends)), pa.py_buffer(block.buffer)]
    lines = pa.Array.from_buffers(pa.large_binary(), len(ends), buffers)
    for pattern in patterns:
        if numbers(found := pc.match_substring_regex(lines, pattern, ignore_case=True)).any():
            lines = lines.filter(found)
        else:
            return []
    return list(lines.to_pylist())


@dataclass
class NameLog:
    path: Path
    head: bytes
    """Its first bytes, unpacked."""
    packed: bool
    fields: list[str]
    """Of a Zeek TSV log; none for JSON."""
    end: int = 0
    """Where the whole lines ended, at the latest reading."""

    @classmethod
    def recognise(cls, path: Path, kinds: Sequence[str] = KINDS) -> NameLog | None:
        try:
            with path.open("rb") as file:
                head = Stream(file).peek(HEAD_BYTES)
                packed = file.seek(0) == 0 and file.read(4) != head[:4]
        except OSError:
            return None
        if header := re.search(rb"(?m)^#fields\t([!-~\t]+?)\r?\n", head):
            log = cls(path, head, packed, header[1].decode().replace(".", "_").split("\t"))
            return (
                log if log._zeek_kind in kinds and len(set(log.fields)) == len(log.fields) else None
            )
        keys = "|".join(["event_type", *(_JSON_KEYS[kind] for kind in kinds)])
        return cls(path, head, packed, []) if re.search(f'"({keys})" *:'.encode(), head) else None

    @property
    def _zeek_kind(self) -> str | None:
        has = set(self.fields).issuperset
        return next((kind for kind in KINDS if has(("ts", *_ZEEK_ENDS, *ZEEK_FIELDS[kind]))), None)

    def read(self, kinds: Sequence[str], needles: Collection[str], at: int = 0) -> Iterator[Naming]:
        """At least the records, from byte `at`, that mention one of `needles`."""
        if not needles:
            return
        marks = "|".join(_JSON_MARKS[kind] for kind in kinds)
        patterns = [] if self.fields else [f'"({marks})"']
        if len(needles) <= MAX_NEEDLES:
            patterns.append("|".join(map(re.escape, needles)))
        with self.path.open("rb") as file:
            file.seek(at)
            stream, unfinished = Stream(file), 0
            for block in read_blocks(stream):
                if isinstance(block, LastLine):
                    unfinished = block.stop - 1
                if isinstance(block, Block) and not (unfinished and self.fields):
                    yield from (n for n in self._parse(_lines(block, patterns)) if n.kind in kinds)
            self.end = at + stream.position - unfinished

    def _parse(self, lines: list[bytes]) -> Iterator[Naming]:
        kind = self._zeek_kind
        for record in _zeek_rows(lines, self.fields, kind) if kind and lines else lines:
            with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
                yield from_zeek(record) if isinstance(record, dict) else from_json(record)


def candidate_files(paths: Iterable[str], kinds: Sequence[str] = KINDS) -> list[Path]:
    """The files that `paths` name, and the dns, ssl or http log beside each conn log."""
    found: dict[Path, Path] = {}
    for path in (Path(text) for text in paths if text != STDIN):
        names = [path.name.replace("conn", _ZEEK_LOGS[kind], 1) for kind in kinds]
        for name in dict.fromkeys([path.name, *names]):
            with suppress(SourceError):
                for file in find_files([path.parent / name]):
                    if file.path and not file.is_pipe:
                        found.setdefault(file.path.resolve(), file.path)
    return list(found.values())


def address_needles(addresses: Iterable[int]) -> set[str]:
    """Each address as Zeek writes it, and as Suricata does."""
    ips = [ip.ipv4_mapped or ip for ip in map(IPv6Address, addresses)]
    return {text for ip in ips for text in (ip.compressed, ip.exploded)}


def peer_names(
    paths: Iterable[str], pairs: Iterable[tuple[str, str]]
) -> dict[tuple[str, str], dict[str, list[str]]]:
    """For each host and peer, the peer's names by kind.

    DNS names are those that the host looked up or, if it looked up none, those that others did.
    """
    wanted = {(address_number(host), address_number(peer)): (host, peer) for host, peer in pairs}
    peers = {peer for _, peer in wanted}
    found: dict[tuple[int | None, int, str], dict[str, None]] = {}
    logs = filter(None, map(NameLog.recognise, candidate_files(paths) if peers else ()))
    for log in logs:
        with suppress(OSError):  # Rotated away.
            for naming in log.read(KINDS, address_needles(peers)):
                for peer in peers.intersection(naming.addresses):
                    own = (naming.client, peer) in wanted
                    if own or naming.kind == DNS:
                        key = naming.client if own else None, peer, naming.kind
                        if len(names := found.setdefault(key, {})) < MAX_NAMES:
                            names[naming.name[:_NAME_LENGTH]] = None
    return {
        pair: {
            kind: list(names)
            for kind in KINDS
            if (names := found.get((host, peer, kind)) or found.get((None, peer, kind), {}))
        }
        for (host, peer), pair in wanted.items()
    }
