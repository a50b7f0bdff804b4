"""Wakes the watcher when a file appears. Polling finds the same files, only later."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice

from watchdog.events import (
    FileCreatedEvent,
    FileMovedEvent,
    FileSystemEvent,
    FileSystemEventHandler,
)
from watchdog.observers import Observer

_MAX_FOLDERS = 16
"""Each takes two threads, and one of the 128 inotify instances that a user usually has."""


class Hints(FileSystemEventHandler):
    """Writes are not reported: a busy sensor makes thousands a second, and each would cost CPU."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._folders: set[tuple[str, int]] = set()
        self._observer = Observer(timeout=60)
        self._observer.start()

    def on_any_event(self, event: FileSystemEvent) -> None:
        self._wake()

    def watch(self, folders: Iterable[str]) -> None:
        """A link gives no events, and neither does a folder that was replaced."""
        found = set()
        for folder in islice(folders, _MAX_FOLDERS):
            with suppress(OSError):
                found.add((os.path.realpath(folder), os.stat(folder).st_ino))  # noqa: PTH116
        if found != self._folders:
            self._folders = found
            self._observer.unschedule_all()
            for folder, _ in found:
                with suppress(OSError):  # No watches are left, or the folder has gone.
                    kinds = [FileCreatedEvent, FileMovedEvent]
                    self._observer.schedule(self, folder, event_filter=list(kinds))

    def close(self) -> None:
        self._observer.stop()
