"""The sequence of events that a sink is given."""

from collections.abc import Iterable, Iterator, Sequence, Set
from functools import cached_property
from itertools import groupby
from typing import Any

from pydantic_core import from_json

from botsieve.contracts import Event
from botsieve.jsonl import event_lines

MAX_BATCH_EVENTS = 10_000


def _type_of(line: bytes) -> str:
    return "verdict" if line.startswith(b'{"type":"verdict",') else str(from_json(line)["type"])


class Batch(Sequence[Event]):
    """Events as lines of native JSON, which are parsed only if someone looks inside."""

    def __init__(self, lines: list[bytes]) -> None:
        self.lines = lines

    @classmethod
    def of(cls, events: Sequence[Event]) -> "Batch":
        return events if isinstance(events, Batch) else cls(event_lines(events).splitlines())

    @cached_property
    def _events(self) -> list[Event]:
        events: list[Event] = from_json(b"[%b]" % b",".join(self.lines), cache_strings="keys")
        return events

    def __len__(self) -> int:
        return len(self.lines)

    def __iter__(self) -> Iterator[Event]:
        return iter(self._events)

    def __getitem__(self, where: Any) -> Any:
        return Batch(self.lines[where]) if isinstance(where, slice) else self._events[where]

    def by_type(self) -> Iterator[tuple[str, list[bytes]]]:
        """Each run of events of one type."""
        return ((kind, list(lines)) for kind, lines in groupby(self.lines, _type_of))

    def only(self, types: Set[str]) -> "Batch":
        return Batch([line for line in self.lines if _type_of(line) in types])

    def without(self, positions: Iterable[int]) -> "Batch":
        gone = set(positions)
        return Batch([line for at, line in enumerate(self.lines) if at not in gone])
