"""Argus records: what `ra` prints, binetflow files, and binary files by way of `ra`."""

import re
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import TYPE_CHECKING

from botsieve import Block, Input, Parsed, Wanted
from botsieve.blocks import LongLine
from botsieve.errors import SourceError
from botsieve_plugins.sources.records.header import find_header
from botsieve_plugins.sources.records.source import DamageError, RecordSource

if TYPE_CHECKING:
    from botsieve_plugins.sources.records.layout import Dialect

_COLUMNS = [
    # The role, the name in a header, and the name for `ra -s`.
    ("start", "StartTime", "stime"),
    ("duration", "Dur", "dur"),
    ("encapsulation", "Flgs", "flgs"),
    ("proto", "Proto", "proto"),
    ("src_ip", "SrcAddr", "saddr"),
    ("src_port", "Sport", "sport"),
    ("direction", "Dir", "dir"),
    ("dst_ip", "DstAddr", "daddr"),
    ("dst_port", "Dport", "dport"),
    ("state", "State", "state"),
    ("src_packets", "SrcPkts", "spkts"),
    ("dst_packets", "DstPkts", "dpkts"),
    ("src_bytes", "SrcBytes", "sbytes"),
    ("dst_bytes", "DstBytes", "dbytes"),
    ("src_vlan", "sVlan", "svlan"),
    ("dst_vlan", "dVlan", "dvlan"),
]
_OTHER_NAMES = {"lasttime": "end", "totpkts": "packets", "totbytes": "bytes"}
_BINARY = re.compile(rb"[\x80-\x8f].{7}\xe5\x71[\x2d\x50]\xcb", re.DOTALL)
"""A management record with Argus's cookie: version 3, or version 5."""
_HEADERLESS = re.compile(rb"[^\n]{8,80}\b(tcp|udp|arp)\b[^\n]{8,80}[ ,](<?[-?]>|who)[ ,\t]")
_ONE_SIDES_FLAGS = re.compile(rb"(?m)\btcp\b.{0,300}[ ,;|\t]F?S?R?PA[EC]*([ ,;|\t\r]|$)")
_BOTH_SIDES_FLAGS = re.compile(rb"\btcp\b.{0,300}[ ,;|\t][FSRPAUEC]*_")


class Argus(RecordSource):
    """Reads Argus records. `timezone` is that of times which name none; `time_format` is the
    site's RA_TIME_FORMAT, needed only where its dates are ambiguous.
    """

    roles = {name.lower(): role for role, name, _ in _COLUMNS} | _OTHER_NAMES
    empty_hint = "they are Argus's management records, or not IP"

    def recognise(self, head: bytes, name: str) -> str | None:
        found = find_header(head, self.roles)
        return "text" if found and found[0].places.keys() & {"start", "end"} else None

    def recognise_file(self, start: bytes, name: str) -> str | None:
        return "binary" if _BINARY.match(start) else None

    def explain(self, head: bytes) -> str | None:
        if (found := find_header(head, self.roles)) and "src_port" in found[0].places:
            return "it looks like Argus records without a time; add stime to the fields of ra -s"
        if _HEADERLESS.search(head[:2000]):
            return "it looks like Argus records without their header; ra -L0 prints it"
        return None

    def dialect(self) -> Dialect:
        from botsieve_plugins.sources.argus.dialect import ARGUS

        return ARGUS

    def begin(self, head: bytes, wanted: Wanted) -> None:
        super().begin(head, wanted)
        if _BINARY.match(head):
            from botsieve_plugins.sources.records.program import locate

            self._ra = locate("ra", "argus-client", "a binary Argus file")
            head = ",".join([*(name for _, name, _ in _COLUMNS), "Label"]).encode() + b"\n"
        elif _ONE_SIDES_FLAGS.search(head) and not _BOTH_SIDES_FLAGS.search(head):
            # A lone S would be taken for the SYN-ACK that `ra -z` means by it.
            raise SourceError("its State has only one side's TCP flags; print it with ra -Z b")
        self._begin_text(head)

    def read(self, file: Input) -> Iterator[Callable[[], Parsed]]:
        with closing(self._printed(file)) as blocks:
            yield from self._parse_all(blocks)

    def _printed(self, file: Input) -> Generator[Block | LongLine]:
        from botsieve_plugins.sources.argus.framing import Framed
        from botsieve_plugins.sources.records.program import output_of

        # The file goes in through a pipe, since ra reads meaning into the parts of a name.
        options = "-X -n -u -p 6 -Z b -c , -L -1 -r - -s".split()
        command = [self._ra, *options, *(field for _, _, field in _COLUMNS), "label"]
        with file.open() as stream:
            yield from output_of(command, framed := Framed(stream))
        if not framed.is_whole:
            raise DamageError("ra could not read on from here: the file is cut off or damaged")
