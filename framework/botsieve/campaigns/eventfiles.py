"""Follows files of events. A repeated event does no harm, so when in doubt a file is read again."""

import glob
import os
import re
import zlib
from collections.abc import Generator
from pathlib import Path
from typing import Any, NamedTuple

from botsieve.blocks import Block
from botsieve.errors import SourceError
from botsieve.files import is_stream
from botsieve.reading.logfile import STDIN, LogFile
from botsieve.reading.paths import find_files
from botsieve.reading.streams import is_archive

Line = tuple[str, bytes]
"""Where it is, and its text."""
_BLOCK_BYTES, _CHECKED_BYTES = 1 << 20, 4096
_VERDICT = b'{"type":"verdict"'
_ROTATED = re.compile(r"[.-]\d[\d._-]*(\.(gz|bz2|zst))?")
_TOO_LONG = b"(a line of over 1 MiB)"


class _Mark(NamedTuple):
    stamp: str = ""
    """What the file looked like, once all of it is read."""
    offset: int = 0
    lines: int = 0
    checksum: int = 0
    """Of the bytes before the offset, to tell a file that has grown from another in its place."""


class EventFiles:
    """A file with its rotated copies, a folder or a glob. With `once`, also a pipe."""

    def __init__(self, text: str, once: bool) -> None:
        self._once, self.caught_up = once, False
        path = Path(os.path.abspath(os.path.expanduser(text)))  # noqa: PTH100, PTH111
        self.name = text if text == STDIN else str(path)
        self._is_pipe = text == STDIN or is_stream(path)
        if self._is_pipe and not once:
            raise SourceError(f"{text}: correlate follows files and folders; a pipe needs --once")
        self._marks: dict[str, _Mark] = {}
        self._looking: Generator[list[Line]] | None = None

    def resume(self, position: Any) -> None:
        """A path that was read before may be away for a while. A new one may be a slip."""
        self._marks = {name: _Mark(*mark) for name, mark in (position or {}).items()}
        awaited = glob.has_magic(self.name) or Path(self.name).parent.is_dir()
        if position is None and (self._once or not awaited) and not self._files():
            find_files([self.name])

    def position(self) -> Any:
        return {name: list(mark) for name, mark in self._marks.items()}

    def committed(self) -> None:
        pass

    def close(self) -> None:
        if self._looking:
            self._looking.close()

    def read(self) -> list[Line]:
        if self.caught_up and self._is_pipe:
            return []
        looking, self._looking = self._looking or self._look(), None
        self.caught_up = True
        if (lines := next(looking, None)) is not None:
            self._looking, self.caught_up = looking, False
        return lines or []

    def _files(self) -> list[LogFile]:
        if self._is_pipe:
            return [LogFile(self.name)]
        path, found = Path(self.name), []
        if not path.is_dir():
            names = glob.glob(glob.escape(self.name) + "[.-]*")  # noqa: PTH207
            found += sorted(n for n in names if _ROTATED.fullmatch(n, len(self.name)))
        if path.exists() or glob.glob(self.name, recursive=True):  # noqa: PTH207
            found.append(self.name)
        return find_files(found)

    def _look(self) -> Generator[list[Line]]:
        """Read what is new. A file that cannot be read is reported after the others."""
        files, problem = self._files(), None
        self._marks = {one.name: self._marks[one.name] for one in files if one.name in self._marks}
        for file in files:
            try:
                with file.naming_errors():
                    yield from self._read(file)
            except SourceError as error:
                problem = problem or error
        if problem:
            raise problem

    def _read(self, file: LogFile) -> Generator[list[Line]]:
        if file.is_pipe:
            yield from _whole(file)
            return
        path, mark = Path(file.name), self._marks.get(file.name, _Mark())
        status = path.stat()
        if (stamp := f"{status.st_ino} {status.st_size} {status.st_ctime_ns}") == mark.stamp:
            return
        with path.open("rb") as opened:

            def checksum(offset: int) -> int:
                start = max(offset - _CHECKED_BYTES, 0)
                return zlib.crc32(os.pread(opened.fileno(), offset - start, start))

            if is_archive((start := opened.read(32))[:4]):
                yield from _whole(file)
                self._marks[file.name] = _Mark(stamp)
                if file.fault:
                    raise SourceError(f"{file.fault}; its whole events were read")
                return
            if b"\0" in start and not file.chosen:  # Such as the state, in the same folder.
                return
            _, offset, count, _ = mark if checksum(mark.offset) == mark.checksum else _Mark()
            opened.seek(offset)
            while opened.tell() < status.st_size and (text := opened.readline(_BLOCK_BYTES)):
                text += opened.read(_BLOCK_BYTES) + opened.readline(_BLOCK_BYTES)
                whole = text.rfind(b"\n") + 1
                if len(text) - whole >= _BLOCK_BYTES:
                    text, whole = text[:whole] + _TOO_LONG + b"\n", len(text)
                # A last line without its newline is taken if it looks whole, and again later.
                taken = text if text.rstrip().endswith(b"}") and self._once else text[:whole]
                lines = _lines(file.name, count, taken)
                offset, count = offset + whole, count + text.count(b"\n")
                self._marks[file.name] = _Mark("", offset, count, checksum(offset))
                yield lines
                if opened.tell() != offset:
                    break
            self._marks[file.name] = _Mark(stamp, offset, count, checksum(offset))


def _lines(name: str, before: int, text: bytes) -> list[Line]:
    return [
        (f"{name}:{number}", line)
        for number, line in enumerate(text.split(b"\n"), before + 1)
        if not line.startswith(_VERDICT) and line.strip()
    ]


def _whole(file: LogFile) -> Generator[list[Line]]:
    count = 0
    for block in file.blocks(_BLOCK_BYTES):
        text = bytes(block) if isinstance(block, Block) else _TOO_LONG + b"\n"
        yield _lines(file.name, count, text)
        count += text.count(b"\n")
