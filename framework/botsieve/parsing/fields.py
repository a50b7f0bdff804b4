"""The types that a log's values can have, and the type of each core flow column."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum

from botsieve.parsing.values import FIRST_TIME, LAST_TIME, MICRO
from botsieve.schema import PROTOCOL_NAMES, UNKNOWN_PROTOCOL, State


class Type(IntEnum):
    COUNT = 0
    SECONDS = 1
    TIME = 2
    """Seconds since 1970, milliseconds where seconds cannot be meant, or ISO 8601."""
    MILLISECOND_TIME = 3
    """As `TIME`, but every whole number is in milliseconds."""
    ADDRESS = 4
    WORD = 5
    """One of `Field.words` in any letter case, or its number."""
    FLAG = 6
    HEX = 7
    LIST_LENGTH = 8
    TEXT = 9


@dataclass(frozen=True)
class Field:
    """One value of a record."""

    type: Type
    expected: str
    """For messages: "a port"."""
    low: int = 0
    high: int = 10**16
    words: Mapping[str, int] = field(default_factory=dict)
    other_words: int | None = None
    """What any other word means; by default it is an error."""
    required: bool = False
    """A record without it is bad."""
    name: str = ""
    """What the log calls it."""

    def named(self, name: str) -> Field:
        return replace(self, name=name)


TEXT = Field(Type.TEXT, "text")
COUNT = Field(Type.COUNT, "a count")
PORT = Field(Type.COUNT, "a port", high=65535)
TIME = Field(Type.TIME, "a time", FIRST_TIME, LAST_TIME)
_ADDRESS = Field(Type.ADDRESS, "an IP address", required=True)
_FLAG = Field(Type.FLAG, "true or false", high=1, words={"t": 1, "true": 1, "f": 0, "false": 0})
_PROTOCOLS = {name: number for number, name in PROTOCOL_NAMES.items()} | {
    "ipv6-icmp": 1,
    "icmp6": 1,
    "unknown_transport": UNKNOWN_PROTOCOL,
}
_STATES = {state.name: state.value for state in State}

_CORE = {
    "start": replace(TIME, required=True),
    "duration": Field(Type.SECONDS, "a number of seconds", -(10**10) * MICRO, 10**10 * MICRO),
    "proto": Field(Type.WORD, "a protocol", high=255, words=_PROTOCOLS, required=True),
    "src_ip": _ADDRESS,
    "dst_ip": _ADDRESS,
    "src_port": PORT,
    "dst_port": PORT,
    "src_packets": COUNT,
    "dst_packets": COUNT,
    "src_bytes": COUNT,
    "dst_bytes": COUNT,
    "state": Field(Type.WORD, "a connection state", high=max(State), words=_STATES),
    "src_local": _FLAG,
    "dst_local": _FLAG,
}


def column_field(column: str, name: str) -> Field:
    """The field that fills a flow column, in a log that calls it `name`."""
    return _CORE.get(column, TEXT).named(name)
