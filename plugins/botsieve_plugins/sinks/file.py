"""Appends events to a file, one JSON object a line."""

import errno
import os
from collections.abc import Sequence
from pathlib import Path

from botsieve import Event
from botsieve.errors import OutputError
from botsieve.jsonl import event_lines


class File:
    def __init__(self, path: str) -> None:
        self.path = path
        self.write([])  # Refuse an unusable path before any work is done.

    def write(self, events: Sequence[Event]) -> None:
        # Opened anew each time, so that the file can be rotated.
        try:
            with Path(self.path).expanduser().open("ab") as file:
                file.write(event_lines(events))
                file.flush()
                _sync(file.fileno())
        except OSError as error:
            raise OutputError(f"cannot write to {self.path}: {error.strerror}") from None


def _sync(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # A pipe or terminal has no disk.
            raise
