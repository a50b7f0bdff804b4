"""Tells files from pipes, and writes a file whole or not at all."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from botsieve.errors import OutputError


def _kind(path: Path) -> int:
    """From one look, since a rotation can come between two."""
    try:
        return stat.S_IFMT(path.stat().st_mode)
    except OSError, ValueError:
        return stat.S_IFREG


def is_regular(path: Path) -> bool:
    """Whether it is an ordinary file, or absent."""
    return _kind(path) == stat.S_IFREG


def is_stream(path: Path) -> bool:
    """Whether it is a pipe, a socket or a device."""
    return _kind(path) not in (stat.S_IFREG, stat.S_IFDIR)


def hand_over(file: IO[bytes], like: Path) -> None:
    """Give a file the group and the owner of `like`, as far as this user may.

    Otherwise a file that root has edited could be closed to the service that reads it.
    """
    status = like.stat()
    with suppress(OSError):
        os.fchown(file.fileno(), -1, status.st_gid)
        os.fchown(file.fileno(), status.st_uid, -1)


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once the block has ended without an error."""
    try:
        if not is_regular(path):  # A pipe or device is written in place.
            with path.open("wb") as file:
                yield file
            return
        target = Path(os.path.realpath(path))
        draft = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.part")
        try:
            with draft.open("xb") as file:
                if replaces := target.exists():
                    hand_over(file, target)
                    draft.chmod(target.stat().st_mode)
                yield file
                if replaces and not file.closed:  # Or a power cut could lose both versions.
                    file.flush()
                    os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror or error}") from None
