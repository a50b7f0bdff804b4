"""An open log: what it is known by, and its whole lines from any position."""

import hashlib
import os
import re
import zlib
from codecs import BOM_UTF8
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from botsieve.blocks import (
    BLOCK_BYTES,
    MAX_LINE_BYTES,
    PADDING,
    Block,
    LastLine,
    LongLine,
    without_long_lines,
)
from botsieve.reading.logfile import HEAD_BYTES
from botsieve.reading.streams import Stream

_CHECK_BYTES = 1024
_MAX_ZEROS = 1 << 30
_TIME = re.compile(rb"\d{4}|\d:\d\d")
_HEADER_ROWS = 3


class ChangedError(Exception):
    """The file no longer holds what was read from it."""


class Position(NamedTuple):
    offset: int = 0
    """Bytes of unpacked content; of a file that its source reads whole, flows."""
    check: int = 0
    """Of the bytes before the offset."""
    in_long_line: bool = False


class Cut(NamedTuple):
    blocks: list[Block | LongLine]
    position: Position
    """After them."""


def digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=12).hexdigest()


def first_record(start: bytes) -> tuple[int, int] | None:
    """Where the first line that tells one log from the next begins and ends, once it is whole.

    Headers repeat from file to file, and records have a time. No source is asked, so that a log
    is known by the same bytes whichever plugins are installed.
    """
    at, rows = len(BOM_UTF8) if start.startswith(BOM_UTF8) else 0, 0
    while end := start.find(b"\n", at) + 1:
        if (line := start[at:end].strip()) and not line.startswith(b"#"):
            if _TIME.search(line) or rows == _HEADER_ROWS:
                return at, end
            rows += 1
        at = end
    return (0, len(start)) if len(start) == HEAD_BYTES else None


class Content:
    """It stays open, so that the rest can be read after the file is renamed or deleted."""

    def __init__(self, path: str) -> None:
        self._file = Path(path).open("rb")  # noqa: SIM115
        try:
            self.status = os.fstat(self._file.fileno())
            self._open()
        except BaseException:
            self.close()
            raise
        self._offset, self._tail, self._rest, self._in_long_line = 0, b"", b"", False
        self._goal: Position | None = None
        self.is_level = False
        """The last `take` reached the end of a plain file."""

    def _open(self) -> None:
        stream = Stream(self._file)
        raw = os.pread(self._file.fileno(), 4, 0)
        self.packed = stream.peek(4) != raw and bool(raw)
        self._stream, self._base, self._ahead = stream, 0, b""
        # After copytruncate, a writer that does not append leaves a hole where the old lines were.
        if raw.startswith(b"\0"):
            with suppress(OSError):
                self._base = os.lseek(self._file.fileno(), 0, os.SEEK_DATA)
        start, limit = b"", self._base + _MAX_ZEROS
        while len(start) < HEAD_BYTES and self._base < limit:
            buffer = bytearray(HEAD_BYTES - len(start))
            if not (more := bytes(buffer[: self._read(memoryview(buffer), len(start))])):
                break
            kept = more if start else more.lstrip(b"\0")
            self._base += len(more) - len(kept)
            start += kept
        self.start = self._ahead = start
        """The first bytes, unpacked."""

    def close(self) -> None:
        self._file.close()

    def _read(self, buffer: memoryview, offset: int) -> int:
        if not self.packed:
            return os.preadv(self._file.fileno(), [buffer], self._base + offset)
        ahead, self._ahead = self._ahead[: len(buffer)], self._ahead[len(buffer) :]
        buffer[: len(ahead)] = ahead
        return len(ahead) + self._stream.readinto(buffer[len(ahead) :])

    def _at(self, offset: int, count: int) -> bytes:
        return os.pread(self._file.fileno(), count, self._base + offset)

    @property
    def fault(self) -> str | None:
        """Why the archive ended early."""
        return self._stream.fault

    def stat(self) -> os.stat_result:
        return os.fstat(self._file.fileno())

    def length(self) -> int:
        """Of a plain file, as it is now. Of a gzip, what its trailer says, if it has one."""
        if not self.packed:
            return self.stat().st_size - self._base
        trailer = os.pread(self._file.fileno(), 4, max(self.status.st_size - 4, 0))
        return (int.from_bytes(trailer, "little") - self._base) % (1 << 32)

    def holds(self, position: Position) -> bool:
        """Whether a plain file has the bytes that were read before `position`."""
        count = min(position.offset, _CHECK_BYTES)
        return zlib.crc32(self._at(position.offset - count, count)) == position.check

    def sync(self) -> None:
        """What was read must outlast a power cut, if the position after it is to."""
        with suppress(OSError):
            os.fsync(self._file.fileno())

    def seek(self, position: Position) -> None:
        """Call once. An archive gets there in the course of `take`."""
        if self.packed:
            self._goal = position if position.offset else None
        elif not self.holds(position):
            raise ChangedError
        else:
            count = min(position.offset, _CHECK_BYTES)
            self._offset, self._tail = position.offset, self._at(position.offset - count, count)
        self._in_long_line = position.in_long_line

    def has_grown(self) -> bool:
        """Of a plain file: whether `take` would give anything, or raise."""
        status = self.stat()
        changed, self.status = status.st_mtime_ns != self.status.st_mtime_ns, status
        if status.st_size - self._base != self._offset + len(self._rest):
            return True
        return changed and not self._is_intact()

    def _is_intact(self) -> bool:
        start, latest = self.start[: 4 * _CHECK_BYTES], self._tail + self._rest[:_CHECK_BYTES]
        at = self._offset - len(self._tail)
        return self._at(0, len(start)) == start and self._at(at, len(latest)) == latest

    def take(self) -> Cut | None:
        """The next whole lines, or None at the end. Half a line waits for its newline."""
        if self._goal:
            return self._skip(self._goal)
        held = len(self._rest)
        size = BLOCK_BYTES if self.packed else self.length() - self._offset - held
        buffer = bytearray(held + min(max(size, 0), BLOCK_BYTES) + PADDING)
        buffer[:held] = self._rest
        count = self._read(memoryview(buffer)[held:-PADDING], self._offset + held)
        # Checked after reading, since the file may be truncated at any moment before that.
        if not self.packed and (size < 0 or not self._is_intact()):
            raise ChangedError
        self.is_level = not self.packed and count < BLOCK_BYTES
        if not count:
            return None
        size = held + count
        start = len(BOM_UTF8) if not self._offset and buffer.startswith(BOM_UTF8) else 0
        if self._in_long_line:
            newline = buffer.find(b"\n", 0, size)
            start, self._in_long_line = newline + 1 or size, newline < 0
        stop = buffer.rfind(b"\n", start, size) + 1 or start
        blocks = list(without_long_lines(buffer, start, stop))
        if size - stop > MAX_LINE_BYTES:
            blocks.append(LongLine())
            stop, self._in_long_line = size, True
        self._rest = bytes(buffer[stop:size])
        return Cut(blocks, self._pass(buffer, stop))

    def _pass(self, buffer: bytearray, count: int) -> Position:
        self._offset += count
        self._tail = (self._tail + buffer[max(count - _CHECK_BYTES, 0) : count])[-_CHECK_BYTES:]
        return Position(self._offset, zlib.crc32(self._tail), self._in_long_line)

    def _skip(self, goal: Position) -> Cut | None:
        buffer = bytearray(min(goal.offset - self._offset, BLOCK_BYTES))
        if not (count := self._read(memoryview(buffer), self._offset)):
            return None
        if (reached := self._pass(buffer, count)).offset == goal.offset:
            if reached != goal:
                raise ChangedError
            self._goal = None
        return Cut([], goal)

    def last_line(self) -> Cut | None:
        """What follows the last newline. It stays unread, in case the file goes on."""
        if not self._rest.strip():
            return None
        check = zlib.crc32((self._tail + self._rest)[-_CHECK_BYTES:])
        return Cut([LastLine.of(self._rest)], Position(self._offset + len(self._rest), check))
