"""One open sink. Every call into a sink plugin goes through here."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from botsieve.contracts import Event
from botsieve.delivery.choices import TYPES, Choice, Written, choose
from botsieve.delivery.failures import Rejected
from botsieve.errors import BotsieveError, OutputError, PluginError, SettingsError
from botsieve.jsonl import EventLines
from botsieve.registry import Registry

log = logging.getLogger(__name__)
MAX_BATCH_EVENTS = 10_000


def storable(text: str) -> str:
    """A file name that is not UTF-8 holds surrogates, which SQLite refuses."""
    return text.encode(errors="backslashreplace").decode()


def only(events: EventLines, types: Set[str]) -> EventLines:
    if types == TYPES:
        return events
    return EventLines(b"".join(run.text for kind, run in events.runs() if kind in types))


@dataclass
class Outcome:
    left: EventLines
    """Neither delivered nor rejected."""
    rejected: list[tuple[Event, str]] = field(default_factory=list)
    error: BotsieveError | None = None

    @property
    def why(self) -> str:
        """The reason for the last failure, if there was one."""
        return str(self.error or (self.rejected[-1][1] if self.rejected else ""))


class Outlet:
    def __init__(self, choice: Choice) -> None:
        try:
            self._entry, self._sink = choice.entry, choice.entry.create(choice.options)
        except OutputError as error:
            raise SettingsError(f"{choice.entry}: {error}") from None
        self.kind = choice.entry.declared.name
        self.name = storable(choice.common.name or getattr(self._sink, "label", choice.label))
        self.known_types = set(getattr(self._sink, "types", TYPES))
        self.types = set(choice.common.types) or self.known_types
        self.queue_bytes = choice.common.queue_mb * 1e6

    def _call(self, method: str, *arguments: Any) -> Any:
        with self._entry.running():
            return getattr(self._sink, method)(*arguments) if hasattr(self._sink, method) else None

    def tick(self, allowed: Mapping[str, Any] | None = None) -> None:
        """`allowed` has each sensor's allow-list, if they are new."""
        if allowed is not None:
            self._call("allow", allowed)
        self._call("tick")

    def close(self) -> None:
        self._call("close")

    def mark(self) -> Any:
        """Where the next write will go, if the sink can tell afterwards what arrived."""
        return self._call("mark")

    def missing(self, mark: Any, batch: EventLines) -> EventLines:
        """The events that a write begun at `mark` did not deliver."""
        if mark is None or not batch:
            return batch
        try:
            held = set(self._call("recover", mark, batch) or ())
        except PluginError as error:  # It would fail on this mark for ever, and hold the queue up.
            log.warning("%s: %s; its last batch is sent again", self.name, error)
            return batch
        lines = enumerate(batch.text.splitlines(keepends=True))
        return EventLines(b"".join(line for at, line in lines if at not in held))

    def send(self, batch: EventLines, enough: Callable[[], bool] = bool) -> Outcome:
        """Write piece by piece, until one fails, or one is done and it is `enough`."""
        outcome, pieces, done = Outcome(batch), list(self._pieces(batch))[::-1], 0
        while pieces and not (done and enough()):
            piece = pieces.pop()
            try:
                with self._entry.running():
                    self._sink.write(piece)
            except Rejected as refusal:
                if not refusal.reasons and len(piece) > 1:
                    pieces += piece[len(piece) // 2 :], piece[: len(piece) // 2]
                    continue
                reasons = refusal.reasons or {0: str(refusal)}
                outcome.rejected += [(piece[at], why) for at, why in reasons.items()]
            except BotsieveError as error:
                outcome.error = error
                break
            done += len(piece)
        outcome.left = batch[done:]
        return outcome

    def _pieces(self, batch: EventLines) -> Iterator[EventLines]:
        most_events = getattr(self._sink, "batch_events", MAX_BATCH_EVENTS)
        most_bytes = getattr(self._sink, "batch_bytes", len(batch.text))
        start = 0
        while start < len(batch):
            fitting = (
                int(batch.offsets.searchsorted(batch.offsets[start] + most_bytes, "right")) - 1
            )
            stop = max(start + 1, min(start + most_events, fitting))
            yield batch[start:stop]
            start = stop


def open_outlets(sinks: Iterable[Written], registry: Registry) -> Sequence[Outlet]:
    """Check every sink's options. No connection is made yet."""
    choices = [choose(written, registry) for written in sinks]
    outlets: dict[str, Outlet] = {}
    with ExitStack() as opened:
        for choice in (one for at, one in enumerate(choices) if one not in choices[:at]):
            outlet = Outlet(choice)
            opened.callback(outlet.close)
            if outlets.setdefault(outlet.name, outlet) is not outlet:
                raise SettingsError(f"two sinks are called {outlet.name}; give each a name option")
        opened.pop_all()
    return list(outlets.values())
