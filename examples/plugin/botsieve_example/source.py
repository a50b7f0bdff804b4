"""A source for lines of `SECONDS PROTOCOL FROM TO PORT BYTES LABEL`, below a title."""

from botsieve import Block, Parsed, Source, Wanted
from botsieve.errors import SourceError
from botsieve.parsing import Converter, column_field, split_delimited
from botsieve.schema import flow_batch

TITLE = b"firewall log 1\n"
COLUMNS = ("start", "proto", "src_ip", "dst_ip", "dst_port", "src_bytes", "label")


class Firewall(Source):
    def recognise(self, head: bytes, name: str) -> str | None:
        return "text" if head.startswith(TITLE) else None

    def begin(self, head: bytes, wanted: Wanted) -> None:
        if missing := sorted(set(wanted.required) - set(COLUMNS)):
            raise SourceError(f"a firewall log has no {', '.join(missing)}")
        self._wanted = wanted
        self._converter = Converter({c: (at, column_field(c, c)) for at, c in enumerate(COLUMNS)})

    def parse(self, block: Block) -> Parsed:
        lines = Block.of(bytes(block).replace(TITLE, b"\n"))  # Later lines keep their numbers.
        spans = split_delimited(lines, b" ", len(COLUMNS), lambda raw: raw.decode(errors="replace"))
        records = self._converter.convert(spans)
        return records.parsed(flow_batch(records.columns, self._wanted.names, records.rows))
