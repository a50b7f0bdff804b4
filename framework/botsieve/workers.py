"""Runs independent work on several threads, and gives the results in order."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

MAX_DEFAULT_THREADS = 4
"""The stateful stages run on one thread, and three more keep it busy."""


def default_threads() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, MAX_DEFAULT_THREADS)


class Workers:
    """`threads` counts the caller's own, which takes over waiting work rather than stand idle."""

    def __init__(self, threads: int | None = None) -> None:
        self.threads = threads = threads or default_threads()
        self._pool = ThreadPoolExecutor(threads - 1, "botsieve") if threads > 1 else None
        self._ahead = min(threads, 6) + 1

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def run[T](self, tasks: Iterable[Callable[[], T]]) -> Iterator[T]:
        if self._pool is None:
            yield from (task() for task in tasks)
            return
        queue: deque[tuple[Future[T], Callable[[], T]]] = deque()
        for task in _failing_in_turn(tasks):
            queue.append((self._pool.submit(task), task))
            while len(queue) >= self._ahead or (queue and queue[0][0].done()):
                yield _next_result(queue)
        while queue:
            yield _next_result(queue)


def _failing_in_turn[T](tasks: Iterable[Callable[[], T]]) -> Iterator[Callable[[], T]]:
    """As on one thread, the results from before a failure are given first."""

    def fail(error: Exception) -> T:
        raise error

    try:
        yield from tasks
    except Exception as error:
        yield partial(fail, error)


def _next_result[T](queue: deque[tuple[Future[T], Callable[[], T]]]) -> T:
    for place in range(len(queue)):
        if queue[0][0].done():
            break
        future, task = queue[place]
        if future.cancel():
            queue[place] = (finished := Future[T]()), task
            try:
                finished.set_result(task())
            except Exception as error:
                finished.set_exception(error)
    return queue.popleft()[0].result()
