"""Words the queues' troubles as health events, at a limited rate."""

import threading
import time
from collections import Counter, defaultdict
from typing import Any, Literal

from botsieve.contracts import Event
from botsieve.delivery.store import FINDING, RANKS
from botsieve.health import health_event
from botsieve.summary import counted

REPEAT_SECONDS = 60


class Notices:
    """Safe to use from any thread."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._events: list[Event] = []
        self._shed: dict[str, Counter[int]] = defaultdict(Counter)
        self._aside: dict[str, tuple[int, str]] = {}
        self._told: dict[tuple[str, str], float] = {}

    def tell(
        self,
        kind: str,
        sink: str,
        text: str,
        severity: Literal["low", "medium", "high"],
        **more: Any,
    ) -> None:
        with self._lock:
            self._events.append(
                health_event(kind, f"{sink}: {text}", None, severity, sink=sink, **more)
            )

    def shed(self, sink: str, lost: Counter[int]) -> None:
        # A report that pushes an earlier one out of a full queue is not worth another.
        if lost.keys() - {RANKS["health"]}:
            with self._lock:
                self._shed[sink] += lost

    def set_aside(self, sink: str, rejected: list[tuple[Event, str]]) -> None:
        if reasons := [reason for event, reason in rejected if event["type"] != "health"]:
            with self._lock:
                self._aside[sink] = self._aside.get(sink, (0, ""))[0] + len(reasons), reasons[-1]

    def _due(self, kind: str, sink: str) -> bool:
        if due := time.monotonic() >= self._told.get((kind, sink), 0):
            self._told[kind, sink] = time.monotonic() + REPEAT_SECONDS
        return due

    def take(self) -> list[Event]:
        with self._lock:
            for sink in [sink for sink in self._shed if self._due("shed", sink)]:
                lost = self._shed.pop(sink)
                counts = {
                    name: lost[rank] for name, rank in (RANKS | {"incident": FINDING}).items()
                }
                text = (
                    f"the queue is full; shed {counted(counts['verdict'], 'verdict')}, "
                    f"{counted(counts['health'], 'health event')} and "
                    f"{counted(counts['incident'], 'incident revision')}"
                )
                self.tell(
                    "sink_shed", sink, text, "high" if lost[FINDING] else "medium", shed=counts
                )
            for sink in [sink for sink in self._aside if self._due("aside", sink)]:
                count, reason = self._aside.pop(sink)
                text = f"set aside {counted(count, 'event')} for `botsieve sinks replay`: {reason}"
                self.tell("sink_rejected", sink, text, "medium", set_aside=count)
            events, self._events = self._events, []
        return events
