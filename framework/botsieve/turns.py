"""Reads many streams at once, so that one that is long or stalled holds up no other."""

import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from queue import Empty, SimpleQueue
from typing import Any

MAX_OPEN = 8
"""Streams of files that are under way at once, unless there are more threads. Bounds memory."""
STALL_SECONDS = 2.0
"""A step that takes longer no longer counts against the limits."""
TURN_STEPS = 16
"""How long a stream goes on before it lets others in. A short one ends in its first turn."""
_END = object()


def take_turns[T](
    files: Sequence[Iterator[T]], pipes: Sequence[Iterator[T]], threads: int
) -> Iterator[T]:
    """Each stream's items in order. The streams under way take turns of a few steps.

    `files` begin in the order given. `pipes` may wait for ever, so they stand outside the limits.
    """
    unopened, ready, unlimited = deque(files), deque[Iterator[T]](), set(map(id, pipes))
    began: dict[int, float] = {}
    steps: Counter[int] = Counter()
    done: SimpleQueue[tuple[Iterator[T], Any]] = SimpleQueue()

    def step(stream: Iterator[T]) -> None:
        _stdin = sys.stdin  # Python aborts if it closes this at exit while a step waits in it.
        try:
            done.put((stream, next(stream, _END)))
        except BaseException as error:
            done.put((stream, error))

    def start(stream: Iterator[T]) -> None:
        began[id(stream)] = time.monotonic()
        # Not a pool's thread, which would keep an interrupted process from ending.
        threading.Thread(target=step, args=(stream,), name="botsieve-sensor", daemon=True).start()

    def count_busy() -> int:
        recent = time.monotonic() - STALL_SECONDS
        return sum(at > recent and key not in unlimited for key, at in began.items())

    def fill() -> None:
        busy = count_busy()
        while busy < threads and (ready or unopened):
            has_room = unopened and busy + len(ready) < max(MAX_OPEN, threads)
            start((unopened if has_room else ready).popleft())
            busy += 1

    for stream in pipes:
        start(stream)
    fill()
    while began:
        try:
            stream, item = done.get(timeout=STALL_SECONDS)
        except Empty:
            fill()
            continue
        del began[id(stream)]
        if isinstance(item, BaseException):
            raise item
        if item is not _END:
            steps[id(stream)] += 1
            goes_on = steps[id(stream)] % TURN_STEPS and count_busy() < threads
            (start if id(stream) in unlimited or goes_on else ready.append)(stream)
        fill()
        if item is not _END:
            yield item
