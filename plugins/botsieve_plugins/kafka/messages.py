"""Turns messages into the lines of a log."""

import json
import re
from collections.abc import Sequence

_TAGGED = re.compile(rb'\{("[\w-]+"): ?\{("(?:ts|_\w+)".*\})\}')
"""As zeek-kafka's `tag_json` wraps a record: {"conn": {"ts": ...}}."""


def as_lines(messages: Sequence[bytes]) -> bytes:
    """A message holds one record, however it is laid out, or several lines of them."""
    lines = [_unfolded(one) if 10 in one else one for one in messages if one]
    lines = [_untagged(one) if one.endswith(b"}}") else one for one in lines]
    return b"\n".join([*lines, b""])


def _unfolded(message: bytes) -> bytes:
    if 10 not in (message := message.strip(b"\r\n")):
        return message
    try:
        json.loads(message)
    except ValueError, RecursionError:
        return message
    return b"".join(line.strip() for line in message.splitlines())


def _untagged(line: bytes) -> bytes:
    found = _TAGGED.fullmatch(line)
    return b'{"_path":%b,%b' % found.groups() if found else line
