"""Parses a run of Zeek records that share one header."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from botsieve import Block, Parsed, Wanted
from botsieve.arrays import coded_array, numbers, text_bytes
from botsieve.parsing import (
    COUNT,
    Converter,
    Field,
    JsonSplitter,
    Records,
    Spans,
    Type,
    column_field,
    split_delimited,
)
from botsieve.schema import DICTIONARIES, FLOW_COLUMNS, UNKNOWN_PROTOCOL, flow_batch
from botsieve_plugins.sources.zeek_columns import Columns, zeek_name
from botsieve_plugins.sources.zeek_header import Header, unescape

Layout = Callable[[Block], Parsed]
_IP_PROTO = "ip_proto"
_PROTOCOL_NUMBER = "protocol number"


def _field(column: str, name: str) -> Field:
    return COUNT.named(name) if column == _PROTOCOL_NUMBER else column_field(column, name)


def _finish(records: Records, wanted: Wanted) -> Parsed:
    columns = records.columns
    protocol = numbers(columns["proto"])
    if _PROTOCOL_NUMBER in columns and (other := protocol == UNKNOWN_PROTOCOL).any():
        number = numbers(columns[_PROTOCOL_NUMBER], UNKNOWN_PROTOCOL)
        protocol = np.where(other, np.minimum(number, UNKNOWN_PROTOCOL), protocol)
        columns["proto"] = coded_array(protocol, DICTIONARIES["proto"])
    return records.parsed(flow_batch(columns, wanted.names, records.rows))


def json_layout(header: Header, columns: Columns, wanted: Wanted) -> Layout:
    fields: dict[str, tuple[int, Field]] = {}
    keys = {"_path": 0}
    for column in (*wanted.names, _PROTOCOL_NUMBER):
        name = _IP_PROTO if column == _PROTOCOL_NUMBER else zeek_name(column)
        value = keys.get(name, max(keys.values()) + 1)
        keys |= dict.fromkeys([name, *columns.spellings(column, header.json_keys)], value)
        field = _field(column, name)
        if column == "start" and header.milliseconds:
            field = replace(field, type=Type.MILLISECOND_TIME)
        elif column == "state":  # Without `_path`, this is what tells conn from dns or ssl.
            field = replace(field, required=column in wanted.required)
        fields[column] = value, field
    splitter, converter = JsonSplitter(keys, 0, header.json_logs), Converter(fields)
    return lambda block: _finish(converter.convert(splitter.split(block)), wanted)


def tsv_layout(header: Header, columns: Columns, wanted: Wanted) -> Layout:
    if not columns.is_conn(header.path, header.fields):
        return lambda block: Parsed(other=block.lines)
    # IoT-23 appends its label columns to the last one with spaces, not tabs.
    places = {
        name: (value, part)
        for value, cell in reversed(list(enumerate(header.fields)))
        for part, name in enumerate(re.split(" {2,}", cell))
    }
    found = columns.find(places, wanted.names)
    columns.require(found, wanted.required)
    if _IP_PROTO in places:
        found[_PROTOCOL_NUMBER] = _IP_PROTO
    fields = {column: (places[name][0], _field(column, name)) for column, name in found.items()}
    converter = Converter(fields, header.unset.encode())
    texts = [column for column in found if fields[column][1].type is Type.TEXT]

    def parse(block: Block) -> Parsed:
        records = converter.convert(_split(block, header))
        for column in texts:
            text = records.columns[column]
            value, part = places[found[column]]
            if "  " in header.fields[value] and column not in FLOW_COLUMNS:
                text = _part(text, part, header.unset)
            records.columns[column] = _without_empty_marker(text, header.empty)
        return _finish(records, wanted)

    return parse


def _split(block: Block, header: Header) -> Spans:
    """Zeek neither quotes values nor pads lines, but a log that a spreadsheet saved may."""
    separator, width = header.separator.encode(), len(header.fields)
    gap = re.escape(separator)
    is_export = separator != b"\t" or not header.has_directives
    if is_export and block.buffer.find(b'"', block.start, block.stop) >= 0:

        def escaped(quoted: re.Match[bytes]) -> bytes:
            return quoted[1].replace(b'""', b'"').replace(separator, rb"\x%02x" % separator[0])

        quoted = rb'"(?<![^%b\n]")((?:[^"\n]++|"")*+)"(?=[%b\r\n])' % (gap, gap)
        block = Block.of(re.sub(quoted, escaped, bytes(block)))
    spans = split_delimited(block, separator, width, unescape)
    if spans.rows == block.lines:
        return spans
    padded = rb"(?m)^((?:[^%b\n]*+%b){%d}[^%b\n]*+)%b++\r?$" % (gap, gap, width - 1, gap, gap)
    text = bytes(block)
    if separator + b"\n" not in text and separator + b"\r" not in text:
        return spans
    return split_delimited(Block.of(re.sub(padded, rb"\1", text)), separator, width, unescape)


def _part(text: pa.Array, part: int, unset: str) -> pa.Array:
    import pyarrow.compute as pc

    pattern = rf"^(?:.*? {{2,}}){{{part}}}(?P<part>.*?)(?: {{2,}}|$)"
    text = pc.struct_field(pc.extract_regex(text, pattern), "part")
    return pc.if_else(pc.equal(text, unset), None, text)


def _without_empty_marker(text: pa.Array, marker: str) -> pa.Array:
    data, offsets = text_bytes(text)
    if not marker or not (np.diff(offsets) == len(marker)).any():
        return text
    if marker.encode() not in data[: offsets[-1]].tobytes():
        return text
    import pyarrow.compute as pc

    return pc.if_else(pc.equal(text, marker), "", text)
