"""Reads many streams at once, so that one that is long or stalled holds up no other."""

import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
MAX_OPEN = 8
"""Streams of files that are under way at once, unless there are more threads. Bounds memory."""
STALL_SECONDS = 2.0
"""A step that takes longer no longer counts against the limits."""
_END = object()


def take_turns(
    files: Sequence[Iterator[T]], pipes: Sequence[Iterator[T]], threads: int
) -> Iterator[T]:
    """Each stream's items in order. The streams under way take one step each in turn.

    `files` begin in the order given. `pipes` may wait for ever, so they stand outside the limits.
    """
    unopened, ready, unlimited = deque(files), deque[Iterator[T]](), set(map(id, pipes))
    began: dict[int, float] = {}
    done: SimpleQueue[tuple[Iterator[T], Any]] = SimpleQueue()

    def step(stream: Iterator[T]) -> None:
        try:
            done.put((stream, next(stream, _END)))
        except BaseException as error:
            done.put((stream, error))

    def start(stream: Iterator[T]) -> None:
        began[id(stream)] = time.monotonic()
        # Not a pool's thread, which would keep an interrupted process from ending.
        threading.Thread(target=step, args=(stream,), name="botsieve-sensor", daemon=True).start()

    def fill() -> None:
        recent = time.monotonic() - STALL_SECONDS
        busy = sum(at > recent and key not in unlimited for key, at in began.items())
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
            (start if id(stream) in unlimited else ready.append)(stream)
        fill()
        if item is not _END:
            yield item
