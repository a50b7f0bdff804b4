"""Finds how much of an interrupted write reached a file, which may have been rotated since."""

import bz2
import errno
import gzip
import lzma
import os
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

_CODECS: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma, ".zst": zstd}
_ENDING_BYTES = 512
_CLOCK_SLACK_SECONDS = 2
_OTHER_WRITERS_BYTES = 16 << 20
_SEARCHES = 5


def sync(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # A pipe or terminal has no disk.
            raise


def ending(file: IO[bytes]) -> bytes:
    size = os.fstat(file.fileno()).st_size
    return os.pread(file.fileno(), min(size, _ENDING_BYTES), max(0, size - _ENDING_BYTES))


class Place(NamedTuple):
    """The end of a file just before a write. A copy of the file is known by `checksum`."""

    path: str
    inode: int
    offset: int
    checksum: int
    modified: float

    @classmethod
    def at_end(cls, path: Path, file: IO[bytes]) -> Place:
        status, checksum = os.fstat(file.fileno()), zlib.crc32(ending(file))
        return cls(str(path.resolve()), status.st_ino, status.st_size, checksum, status.st_mtime)


class _Found(NamedTuple):
    lines: int
    """Whole lines."""
    part: int
    """The bytes of the next line, with which the file ends."""
    plain: bool
    path: Path


def finish_write(place: Place, lines: list[bytes]) -> int:
    """How many of `lines` were written after `place`, once a half-written one is completed."""
    for _ in range(_SEARCHES):
        files = sorted(_suspects(place))
        with suppress(FileNotFoundError):
            best = max((_search(path, place, lines) for path, _ in files), default=None)
            if sorted(_suspects(place)) == files:
                return _complete(best, lines) if best else 0
    raise OSError(errno.EAGAIN, "it is being rotated")


def _complete(found: _Found, lines: list[bytes]) -> int:
    count = found.lines
    if found.part:
        rest = lines[count][found.part :] + b"\n"
        # A copy may be closed to us; the line then goes whole into the live file.
        with suppress(PermissionError), found.path.open("ab") as file:
            # Each codec reads on into a stream that is appended.
            file.write(rest if found.plain else _CODECS[found.path.suffix].compress(rest))
            count += 1
    if count:
        with found.path.open("rb") as file:
            sync(file.fileno())
    return count


def _entries(folder: Path | str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except FileNotFoundError, NotADirectoryError, PermissionError:
        return []


def _suspects(place: Place) -> Iterator[tuple[Path, int]]:
    """The file and its copies, in its folder or one below, that have changed since."""
    live = Path(place.path)
    entries = _entries(live.parent)
    for folder in [entry for entry in entries if entry.is_dir(follow_symlinks=False)]:
        entries += _entries(folder.path)
    for entry in entries:
        alike = entry.name.startswith(live.stem) or entry.inode() == place.inode
        if alike and entry.is_file(follow_symlinks=False) and os.access(entry, os.R_OK):
            with suppress(FileNotFoundError):
                if entry.stat().st_mtime >= place.modified - _CLOCK_SLACK_SECONDS:
                    yield Path(entry), entry.inode()


@contextmanager
def _maybe_damaged() -> Iterator[None]:
    """A packed copy may be unfinished."""
    try:
        yield
    except (EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
        if getattr(error, "errno", None):  # The disk's fault, which says nothing of the content.
            raise


def _search(path: Path, place: Place, lines: list[bytes]) -> _Found:
    codec = None if str(path) == place.path else _CODECS.get(path.suffix)
    opener: Callable[..., IO[bytes]] = codec.open if codec else open
    size, text = sum(map(len, lines)) + len(lines), b""
    with _maybe_damaged(), opener(path, "rb") as file:
        before = file.seek(max(0, place.offset - _ENDING_BYTES))
        last = file.read(min(place.offset, _ENDING_BYTES))
        same = (before + len(last), zlib.crc32(last)) == (place.offset, place.checksum)
        if same and (place.offset or path.stat().st_ino == place.inode):
            text = file.read(size + _OTHER_WRITERS_BYTES)
            text = text[max(0, text.find(lines[0] + b"\n")) :]
        else:  # A rotation may have come between the mark and the write.
            file.seek(0)
            text = file.read(size)
    *whole, last = text.split(b"\n")
    count = 0
    while count < min(len(whole), len(lines)) and whole[count] == lines[count]:
        count += 1
    half = count == len(whole) < len(lines) and lines[count].startswith(last)
    return _Found(count, len(last) if half else 0, codec is None, path)
