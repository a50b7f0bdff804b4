"""One open sink. Every call into a sink plugin goes through here."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from botsieve.contracts import Event
from botsieve.delivery.batch import Batch
from botsieve.delivery.choices import TYPES, Choice, Written, choose
from botsieve.delivery.failures import Rejected
from botsieve.errors import BotsieveError, SettingsError
from botsieve.registry import Registry


@dataclass
class Outcome:
    left: Batch
    """Neither delivered nor rejected."""
    rejected: list[tuple[Event, str]] = field(default_factory=list)
    error: BotsieveError | None = None


class Outlet:
    def __init__(self, choice: Choice) -> None:
        self._entry, self._sink = choice.entry, choice.entry.create(choice.options)
        self.kind = choice.entry.declared.name
        name = choice.common.name or getattr(self._sink, "label", choice.label)
        self.name = name.encode(errors="backslashreplace").decode()
        self.types = set(choice.common.types or getattr(self._sink, "types", TYPES))
        self.queue_bytes = choice.common.queue_mb * 1e6

    def _call(self, method: str, *arguments: Any) -> Any:
        with self._entry.running():
            return getattr(self._sink, method)(*arguments) if hasattr(self._sink, method) else None

    def tick(self) -> None:
        self._call("tick")

    def close(self) -> None:
        self._call("close")

    def mark(self) -> Any:
        """Where the next write will go, if the sink can tell afterwards what arrived."""
        return self._call("mark")

    def missing(self, mark: Any, batch: Batch) -> Batch:
        """The events that a write begun at `mark` did not deliver."""
        held = None if mark is None else self._call("recover", mark, batch)
        return batch.without(held) if held else batch

    def send(self, batch: Batch, enough: Callable[[], bool] = bool) -> Outcome:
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

    def _pieces(self, batch: Batch) -> Iterator[Batch]:
        most_events = getattr(self._sink, "batch_events", len(batch))
        most_bytes = getattr(self._sink, "batch_bytes", None)
        start = 0
        while start < len(batch):
            count = min(most_events, len(batch) - start)
            while most_bytes and count > 1:
                if (size := sum(map(len, batch.lines[start : start + count]))) <= most_bytes:
                    break
                count = max(1, int(count * 0.95 * most_bytes / size))
            yield batch[start : start + count]
            start += count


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
