"""NetFlow and IPFIX: what `nfdump` prints, and nfcapd files by way of `nfdump`."""

import re
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import TYPE_CHECKING

from botsieve import Block, Input, Parsed, Wanted
from botsieve.blocks import read_blocks
from botsieve.parsing import head_records
from botsieve_plugins.sources.records.header import find_header
from botsieve_plugins.sources.records.source import RecordSource

if TYPE_CHECKING:
    from botsieve_plugins.sources.records.layout import Dialect

_NAMES = {
    # nfdump up to 1.7.4 has the short names, and later versions the long ones.
    "start": "ts firstseen",
    "end": "te lastseen",
    "duration": "td duration",
    "proto": "pr proto",
    "src_ip": "sa srcaddr",
    "dst_ip": "da dstaddr",
    "src_port": "sp srcport",
    "dst_port": "dp dstport",
    "flags": "flg flags",
    "src_packets": "ipkt packets inpackets",
    "src_bytes": "ibyt bytes inbytes",
    "dst_packets": "opkt outpackets",
    "dst_bytes": "obyt outbytes",
    "icmp_type": "icmptype",
    "icmp_code": "icmpcode",
    "milliseconds": "af",  # Only `-o csv-fast` has this column, and it counts in those.
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names.split()}
_FILE_MAGIC = re.compile(rb"\x0c\xa5[\x01-\x03]\x00")
_JSON_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:\[\s*\{|\{[ \r]*\n)")
_JSON_KEYS = re.compile(rb'"in_(?:packets|bytes)"\s*:'), re.compile(rb'"(?:t_)?first"\s*:')
_NO_FLOWS = re.compile(rb"\s*(\[\s*)?No match(ing|ed) flows\s*\]?\s*")
_RAW_START = re.compile(rb"\s*Flow Record: *\r?\n")
_TIME, _ADDRESS = rb"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", rb"[\da-f]*[.:][\da-f.:]+"
_BARE_CSV = {
    # What `nfdump -q` prints, and the header that it leaves out.
    re.compile(rb"%b,%b,[\d.]+,%b,%b(,[^,\n]*){10,}" % (_TIME, _TIME, _ADDRESS, _ADDRESS)): (
        b"ts,te,td,sa,da,sp,dp,pr,flg,fwd,stos,ipkt,ibyt,opkt,obyt"
    ),
    re.compile(rb"%b\.\d{3},[\d.]+,\d+,%b,\d+,%b,[\d.]+(,\d+){3}" % (_TIME, _ADDRESS, _ADDRESS)): (
        b"firstSeen,duration,proto,srcAddr,srcPort,dstAddr,dstPort,packets,bytes,flows"
    ),
}


class Netflow(RecordSource):
    """Reads nfdump's output and files. `timezone` is the one that nfdump printed its times in;
    `time_format` is needed only where a spreadsheet has made the dates ambiguous.
    """

    roles = _ROLES
    empty_hint = "they have no addresses"
    _json: Callable[[Block], Parsed] | None = None

    def recognise(self, head: bytes, name: str) -> str | None:
        found = find_header(head, self.roles)
        if (found and found[0].places.keys() >= {"start", "dst_port"}) or _missing_header(head):
            return "csv"
        keys = {key for record in head_records(head, 5) for key in record}
        return "json" if "in_bytes" in keys and keys & {"first", "t_first"} else None

    def recognise_file(self, start: bytes, name: str) -> str | None:
        if _FILE_MAGIC.match(start):
            return None if name.startswith("nfcapd.current") else "nfcapd"
        if _NO_FLOWS.fullmatch(start):
            return "json"
        if _JSON_START.match(start) and all(key.search(start) for key in _JSON_KEYS):
            return "json"
        return "raw" if _RAW_START.match(start) else None

    def explain(self, head: bytes) -> str | None:
        if _FILE_MAGIC.match(head):
            return "nfcapd is still writing it; give the files that nfcapd has rotated"
        if re.match(rb"(Date (first|flow) |Event time ).*Src IP Addr", head):
            return (
                "it is nfdump's table, which rounds counts; use nfdump -o csv, or the nfcapd files"
            )
        return None

    def dialect(self) -> Dialect:
        from botsieve_plugins.sources.netflow.dialect import NETFLOW

        return NETFLOW

    def begin(self, head: bytes, wanted: Wanted) -> None:
        super().begin(head, wanted)
        self._kind = self.recognise_file(head, "") or self.recognise(head, "")
        self._json = None
        if self._kind == "nfcapd":
            from botsieve_plugins.sources.netflow.files import HEADER, locate_nfdump

            locate_nfdump()
            self._begin_text(HEADER)
        elif self._kind == "csv":
            self._begin_text(_missing_header(head) + head)
        else:
            from botsieve_plugins.sources.netflow.objects import json_parser

            self._json = json_parser(head, wanted, self.timezone)

    def parse(self, block: Block) -> Callable[[], Parsed]:
        parser = self._json
        return (lambda: parser(block)) if parser else super().parse(block)

    def read(self, file: Input) -> Iterator[Callable[[], Parsed]]:
        from botsieve_plugins.sources.netflow.files import printed
        from botsieve_plugins.sources.netflow.objects import OneObjectALine, raw_as_json

        if self._kind == "nfcapd":
            with closing(printed(file)) as blocks:
                yield from self._parse_all(blocks)
            return
        with file.open() as stream:
            if self._kind == "raw":
                yield from self._parse_all(raw_as_json(read_blocks(stream)))
            else:
                yield from self._parse_all(read_blocks(OneObjectALine(stream)))


def _missing_header(head: bytes) -> bytes:
    line = head[:2000].partition(b"\n")[0].rstrip()
    for record, header in _BARE_CSV.items():
        if record.fullmatch(line):
            return header + b"," * (line.count(b",") - header.count(b",")) + b"\n"
    return b""
