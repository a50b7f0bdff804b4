"""Events that come to `correlate` by a transport, such as Kafka."""

from typing import Any

from botsieve.campaigns.eventfiles import Line
from botsieve.contracts import Fetched
from botsieve.errors import SourceError
from botsieve.transports import Link, Subscription


class GapError(SourceError):
    """Some events are missing. The inlet can be read on."""


class EventTopic:
    def __init__(self, link: Link) -> None:
        self.name, self._link, self.caught_up = link.name, link, False
        self._subscription: Subscription | None = None
        self._after_gap: Fetched | None = None

    def resume(self, position: Any) -> None:
        self._position, self._subscription = position, Subscription(self._link, position)

    def read(self) -> list[Line]:
        assert self._subscription
        problem, self.caught_up = self._subscription.problem, False
        fetched, self._after_gap = self._after_gap or self._subscription.take(), None
        if not fetched:
            if problem:
                raise SourceError(problem)
            self.caught_up = self._subscription.caught_up
            return []
        if fetched.gaps:
            self._after_gap = fetched._replace(gaps=())
            raise GapError(f"{self.name}: events may be missing: {'; '.join(fetched.gaps)}")
        self._position = fetched.position
        return [(self.name, line) for line in fetched.lines.split(b"\n") if line.strip()]

    def position(self) -> Any:
        return self._position

    def committed(self) -> None:
        self._link.stored(self._position)

    def close(self) -> None:
        if self._subscription:
            self._subscription.close()
