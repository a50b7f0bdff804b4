"""Expands what the user typed into files."""

import glob
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from botsieve.errors import SourceError
from botsieve.reading.logfile import STDIN, LogFile
from botsieve.reading.remote import remote_files
from botsieve.settings import url_scheme


def find_files(
    paths: Iterable[str | Path], remote: Callable[[str], Iterable[LogFile]] = remote_files
) -> list[LogFile]:
    """Each file once, however many links or arguments lead to it."""
    found: dict[object, LogFile] = {}
    for text in map(str, paths):
        if text == STDIN:
            if sys.stdin is None:
                raise SourceError("standard input is closed")
            found.setdefault(STDIN, LogFile(STDIN))
            continue
        if url_scheme(text):
            for file in remote(text):
                found.setdefault(text if file.is_pipe else file.name, file).chosen |= file.chosen
            continue
        try:
            for path, chosen in _expand(text):
                status = path.stat()
                file = found.setdefault((status.st_dev, status.st_ino), LogFile(str(path), chosen))
                file.chosen |= chosen
        except OSError as error:
            raise SourceError(f"{error.filename or text}: {error.strerror}") from None
    return list(found.values())


def _expand(text: str) -> Iterator[tuple[Path, bool]]:
    path = Path(os.path.expanduser(text))  # noqa: PTH111 (Path's raises for an unknown user)
    if text and path.exists():
        matches = [path]
    elif not (matches := [Path(m) for m in sorted(glob.glob(str(path), recursive=True)) if text]):  # noqa: PTH207
        raise SourceError(f"{text}: no such file or folder")
    for match in matches:
        if match.is_dir():
            yield from ((file, False) for file in _below(match, set()))
        else:
            yield match, match == path


def _below(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """Links are followed, since zeekctl's `current` is one. Hidden files are not data."""
    if folder.resolve() in visited:
        return
    visited.add(folder.resolve())
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_dir():
            yield from _below(path, visited)
        elif path.is_file():
            yield path
