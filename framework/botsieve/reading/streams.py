"""Reads a file's bytes, unpacking it if it is an archive."""

from collections.abc import Callable
from io import BufferedIOBase
from typing import Any

_PIECE_BYTES = 256 << 10


def _decompressor(magic: bytes) -> Callable[[], Any] | None:
    if magic.startswith(b"\x1f\x8b"):
        from isal import igzip_lib

        return lambda: igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP)
    if magic.startswith(b"BZh"):
        from bz2 import BZ2Decompressor

        return BZ2Decompressor
    if magic.startswith(b"\x28\xb5\x2f\xfd") or magic[1:] == b"\x2a\x4d\x18":
        from compression.zstd import ZstdDecompressor

        return ZstdDecompressor
    return None


def is_archive(magic: bytes) -> bool:
    return _decompressor(magic) is not None


class Stream:
    """The libraries' file objects drop what they had unpacked when an archive ends too soon."""

    def __init__(self, file: BufferedIOBase) -> None:
        self._file = file
        self._pending = file.read(4)
        self._new_member = _decompressor(self._pending)
        self._member: Any = None
        self.position = len(self._pending)
        """How much of the file itself has been read."""
        self.fault: str | None = None
        """Why the archive ended early."""
        self._peeked = b""

    def peek(self, count: int) -> bytes:
        """The first bytes, which are then read again."""
        buffer = bytearray(count)
        self._peeked = bytes(buffer[: self.readinto(memoryview(buffer))])
        return self._peeked

    def readinto(self, buffer: memoryview) -> int:
        size = 0
        while size < len(buffer) and (count := self._read_some(buffer[size:])):
            size += count
        return size

    def _read_some(self, buffer: memoryview) -> int:
        if self._peeked:
            data, self._peeked = self._peeked[: len(buffer)], self._peeked[len(buffer) :]
        elif self._new_member:
            data = self._unpack(self._new_member, min(len(buffer), _PIECE_BYTES))
        elif self._pending:
            data, self._pending = self._pending[: len(buffer)], self._pending[len(buffer) :]
        else:
            count = self._file.readinto(buffer)
            self.position += count
            return count
        buffer[: len(data)] = data
        return len(data)

    def _unpack(self, new_member: Callable[[], Any], limit: int) -> bytes:
        while not self.fault:
            packed, ended = b"", False
            if self._member is None or self._member.needs_input:
                if not self._pending:
                    self._pending = self._file.read(_PIECE_BYTES)
                    self.position += len(self._pending)
                packed, self._pending, ended = self._pending, b"", not self._pending
            if self._member is None:
                if ended:
                    break
                if not (packed := packed.lstrip(b"\0")):
                    continue
                self._member = new_member()
            try:
                data: bytes = self._member.decompress(packed, limit)
            except Exception as error:  # Each library has an error of its own.
                self.fault = f"the archive is damaged ({error})"
                break
            if self._member.eof:
                self._pending, self._member = self._member.unused_data, None
            elif ended and not data:
                self.fault = "the archive is cut off"
            if data:
                return data
        return b""
