"""nfdump's JSON, NDJSON and raw listing, all read as one JSON object a line."""

import json
import re
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from botsieve import Block, Parsed, Wanted
from botsieve.arrays import Array
from botsieve.blocks import LongLine, Readable
from botsieve.jit import kernel
from botsieve.parsing import JsonSplitter
from botsieve.parsing.wallclock import WallClock
from botsieve_plugins.sources.netflow.dialect import NETFLOW
from botsieve_plugins.sources.records.layout import Layout

_KEYS = {
    "start": "first t_first",
    "end": "last t_last",
    "proto": "proto",
    "src_ip": "src4_addr src6_addr",
    "dst_ip": "dst4_addr dst6_addr",
    "src_port": "src_port",
    "dst_port": "dst_port",
    "flags": "tcp_flags",
    "src_packets": "in_packets",
    "src_bytes": "in_bytes",
    "dst_packets": "out_packets",
    "dst_bytes": "out_bytes",
    "icmp_type": "icmp_type",
    "icmp_code": "icmp_code",
}
_KEY = re.compile(rb'"(\w+)"\s*:')
_NO_LINES = np.zeros(0, np.int64)
_NEWLINE, _SPACE, _QUOTE, _BACKSLASH, _OPEN, _CLOSE = b'\n "\\{}'
_RAW_VALUE = re.compile(
    rb"(?m)^(?:Flow Record:|  (first|last|msec_first|msec_last|proto|tcp flags|ICMP"
    rb"|(?:src|dst) (?:addr|port)|(?:in |\(in\)|out )(?:packets|bytes)) *= *(\S+))"
)
_RAW_KEYS = {"src_addr": "src4_addr", "dst_addr": "dst4_addr", "ICMP": "dst_port"}


def json_parser(head: bytes, wanted: Wanted, zone: str) -> Callable[[Block], Parsed]:
    spellings = [keys.split() for keys in _KEYS.values()]
    roles = {role: keys[0] for role, keys in zip(_KEYS, spellings, strict=True)}
    names = [key.decode() for key in dict.fromkeys(_KEY.findall(head))]
    layout = Layout(NETFLOW, roles, names, wanted, WallClock(zone, milliseconds=True))
    values = {name: value for value, name in enumerate(layout.names)}
    splitter = JsonSplitter(values | {key: values[keys[0]] for keys in spellings for key in keys})
    return lambda block: layout.parse(splitter.split(block), _NO_LINES)


@kernel
def _flatten(data: Array, state: Array) -> None:
    """No record holds an object in its first column, so a brace there ends a broken one."""
    depth, quoted, escaped, ended, previous = state[0], state[1], state[2], state[3], state[4]
    for at in range(len(data)):
        byte = data[at]
        if quoted and byte != _NEWLINE:
            if not escaped and byte == _QUOTE:
                quoted = 0
            escaped = 1 if byte == _BACKSLASH and not escaped else 0
        elif byte == _OPEN:
            if depth and previous == _NEWLINE:
                depth, data[max(at - 1, 0)] = 0, _NEWLINE
            depth += 1
        elif not depth:
            data[at], ended = _NEWLINE if ended else _SPACE, 0
        elif byte == _NEWLINE:
            data[at], quoted, escaped = _SPACE, 0, 0
        elif byte == _QUOTE:
            quoted = 1
        elif byte == _CLOSE:
            depth, ended = depth - 1, 1
        previous = byte
    state[0], state[1], state[2], state[3], state[4] = depth, quoted, escaped, ended, previous


class OneObjectALine:
    """A stream of JSON objects, in an array or not, with each on one line and nothing between."""

    def __init__(self, stream: Readable) -> None:
        self._stream, self._state = stream, np.zeros(5, np.int64)

    def readinto(self, buffer: memoryview) -> int:
        count = self._stream.readinto(buffer)
        _flatten(np.frombuffer(buffer, np.uint8, count), self._state)
        return count


def raw_as_json(blocks: Iterable[Block | LongLine]) -> Iterator[Block | LongLine]:
    """`nfdump -o raw`, which has a paragraph of `name = value` for each record."""
    record: dict[str, str] | None = None
    for block in blocks:
        if isinstance(block, LongLine):
            yield block
            continue
        lines = []
        for name, value in _RAW_VALUE.findall(bytes(block)):
            if not name:
                lines += [] if record is None else [_json_line(record)]
                record = {}
            elif record is not None:
                key = re.sub(r"[ )]", "_", name.decode().lstrip("("))
                record[_RAW_KEYS.get(key, key)] = value.decode(errors="replace")
        yield Block.of(b"".join(lines))
    if record is not None:
        yield Block.of(_json_line(record))


def _json_line(record: dict[str, str]) -> bytes:
    for time in ("first", "last"):
        if time in record and f"msec_{time}" in record:  # nfdump 1.6
            record[time] += record[f"msec_{time}"].zfill(3)
    return json.dumps(record).encode() + b"\n"
