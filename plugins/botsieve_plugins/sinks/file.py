"""Appends events to a file, one a line."""

import fcntl
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from botsieve import Event
from botsieve.errors import OutputError
from botsieve.files import is_regular
from botsieve.formats import Format, render_lines
from botsieve_plugins.sinks.rendering import rendered
from botsieve_plugins.sinks.rotated import Place, ending, finish_write, sync


class File:
    """Opens the file anew for each write, so that it can be rotated."""

    def __init__(self, path: str, format: Format = "json") -> None:
        self.path, self.format, self._is_stdout = Path(path), format, path == "-"

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OutputError(f"cannot write to {self.path}: {error.strerror or error}") from None

    @contextmanager
    def _appending(self) -> Iterator[IO[bytes]]:
        """The file, ending in a whole line. Other writers of ours wait meanwhile."""
        regular = self._is_regular()
        with self._reporting(), self._open("a+b" if regular else "ab") as file:
            if regular:
                fcntl.flock(file, fcntl.LOCK_EX)
                if ending(file)[-1:] not in b"\n":
                    file.write(b"\n")
                    file.flush()
            yield file

    def _open(self, mode: str) -> IO[bytes]:
        return os.fdopen(os.dup(1), "wb") if self._is_stdout else self.path.open(mode)

    def _is_regular(self) -> bool:
        return not self._is_stdout and is_regular(self.path)

    def tick(self) -> None:
        """Create the file, or say why it cannot be. A pipe's reader would take that for the end."""
        with self._reporting():
            if not self.path.is_fifo():
                self._open("ab").close()

    def write(self, events: Sequence[Event]) -> None:
        text = render_lines(events, self.format)
        with self._appending() as file:
            file.write(text)
            file.flush()
            sync(file.fileno())
            if self._is_stdout:
                return
            status = os.fstat(file.fileno())
            if status.st_size == len(text):  # A new file's name has to outlive a power cut too.
                _sync_folder(self.path.resolve().parent)
            if status.st_size and not status.st_nlink and not self.path.is_symlink():
                raise OutputError(f"{self.path} was removed during a write")

    def mark(self) -> Any:
        if not self._is_regular():
            return None
        with self._appending() as file:
            return {"format": self.format, "place": Place.at_end(self.path, file)}

    def recover(self, mark: Any, events: Sequence[Event]) -> range:
        self.tick()  # A folder that is away would look as if nothing had been written.
        with self._reporting():
            return range(finish_write(Place(*mark["place"]), rendered(events, mark["format"])))


def _sync_folder(folder: Path) -> None:
    if os.access(folder, os.R_OK):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            sync(descriptor)
        finally:
            os.close(descriptor)
