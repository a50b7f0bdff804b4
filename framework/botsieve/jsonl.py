"""Events as lines of JSON.

The lines are printable ASCII, so that log text cannot reach a terminal as a control sequence.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any, overload

import numpy as np
from pydantic_core import from_json, to_json

from botsieve.arrays import Array
from botsieve.contracts import Event

_VERDICT = b'{"type":"verdict"'
_TYPE = re.compile(rb'{"type":"(\w+)"')


def _encodable(value: Any) -> Any:
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {_encodable(key): _encodable(item) for key, item in value.items()}
    return list(map(_encodable, value)) if isinstance(value, list | tuple) else value


def json_text(value: Any) -> bytes:
    """One line, without its newline."""
    try:
        text = to_json(value, ensure_ascii=True, inf_nan_mode="null")
    except ValueError:  # A file name that is not UTF-8 leaves lone surrogates.
        text = to_json(_encodable(value), ensure_ascii=True, inf_nan_mode="null")
    return text.replace(b"\x7f", b"\\u007f")


def event_lines(events: Iterable[Event]) -> bytes:
    if isinstance(events, EventLines):
        return events.text
    return b"\n".join([*map(json_text, events), b""])


class EventLines(Sequence[Event]):
    """Events that are kept as their lines, and parsed only if someone looks inside."""

    def __init__(self, text: bytes, offsets: Array | None = None) -> None:
        self.text = text
        if offsets is None:
            offsets = np.append(0, np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")) + 1)
        self.offsets: Array = offsets
        """Where each line starts, and the last one ends."""

    @classmethod
    def of(cls, events: Iterable[Event]) -> EventLines:
        return events if isinstance(events, EventLines) else cls(event_lines(events))

    @cached_property
    def _events(self) -> list[Event]:
        events: list[Event] = from_json(b"[%b]" % self.text[:-1].replace(b"\n", b","))
        return events

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[Event]:
        return iter(self._events)

    @overload
    def __getitem__(self, where: int) -> Event: ...
    @overload
    def __getitem__(self, where: slice) -> EventLines: ...
    def __getitem__(self, where: int | slice) -> Event | EventLines:
        if not isinstance(where, slice):
            return self._events[where]
        start, stop, step = where.indices(len(self))
        if step != 1:
            return EventLines.of(self._events[where])
        offsets = self.offsets[start : max(start, stop) + 1]
        return EventLines(self.text[offsets[0] : offsets[-1]], offsets - offsets[0])

    def runs(self) -> Iterator[tuple[str, EventLines]]:
        """Each stretch of events of one type, in order. Verdicts stay unparsed."""
        types: list[str] = ["verdict"] * len(self)
        heads = self.offsets[:-1, None] + np.arange(len(_VERDICT))
        starts = np.frombuffer(self.text, np.uint8).take(heads, mode="clip")
        for at in np.flatnonzero(starts.view(f"S{len(_VERDICT)}") != _VERDICT).tolist():
            first = _TYPE.match(self.text, self.offsets[at])
            types[at] = first[1].decode() if first else self[at : at + 1][0]["type"]
        start = 0
        for kind, alike in groupby(types):
            yield kind, self[start : (start := start + len(list(alike)))]

    def with_events(self, added: Sequence[tuple[int, Event]]) -> EventLines:
        """Put each added event before the one now at its position. The positions must not fall."""
        if not added:
            return self
        pieces: list[bytes | memoryview] = []
        text, done = memoryview(self.text), 0
        for position, event in added:
            pieces += text[done : (done := self.offsets[position])], json_text(event) + b"\n"
        positions = [position for position, _ in added]
        lengths = np.insert(np.diff(self.offsets), positions, list(map(len, pieces[1::2])))
        return EventLines(b"".join([*pieces, text[done:]]), np.append(0, np.cumsum(lengths)))
