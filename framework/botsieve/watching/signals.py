"""What wakes the watcher: a signal, a new file, or the time."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue


class Signals:
    def __init__(self) -> None:
        self.stop = self.reload = False
        self._calls: SimpleQueue[None] = SimpleQueue()  # Unlike an Event, safe in a signal handler.

    def wake(self) -> None:
        if self._calls.empty():
            self._calls.put(None)

    def wait(self, seconds: float) -> None:
        with suppress(Empty):
            self._calls.get(timeout=seconds)

    def _handle(self, number: int, _: object) -> None:
        if number == signal.SIGHUP:
            self.reload = True
        else:
            self.stop = True
        self.wake()

    @contextmanager
    def caught(self) -> Iterator[None]:
        numbers = signal.SIGTERM, signal.SIGINT, signal.SIGHUP
        before = {number: signal.signal(number, self._handle) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
