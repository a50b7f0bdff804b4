"""Inputs that are given as URLs: files that pyarrow's file systems open, and transports."""

import glob
import logging
import re
from collections.abc import Iterator
from contextlib import closing
from io import BufferedIOBase, BufferedReader, RawIOBase
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import quote, unquote

import pyarrow as pa

from botsieve.errors import SourceError
from botsieve.reading.logfile import LogFile
from botsieve.settings import url_scheme

if TYPE_CHECKING:
    from botsieve.transports import Link

log = logging.getLogger(__name__)
_URL = re.compile(r"([^/]*//)([^/@]*@)?(.*?)(\?[\w.-]+=.*)?", re.DOTALL)
_MAGIC = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_BUFFER_BYTES = 256 << 10


class RemoteFile(LogFile):
    def __init__(self, name: str, chosen: bool, system: Any, found: Any) -> None:
        self._system, self._key = system, found.path
        self._begin(name, chosen, None, found.size)

    def stored(self) -> BufferedIOBase:
        """Each read is a request, so small ones are buffered."""
        file = _Raw(self._system.open_input_file(self._key))
        return cast(BufferedIOBase, BufferedReader(file, _BUFFER_BYTES))


class _Raw(RawIOBase):
    """An Arrow file, as Python's buffered reader needs it."""

    def __init__(self, file: Any) -> None:
        self._file = file

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        return int(self._file.seek(offset, whence))

    def readinto(self, buffer: Any) -> int:
        return int(self._file.readinto(buffer))

    def close(self) -> None:
        self._file.close()
        super().close()


def shown(path: object) -> str:
    """A PATH without the login and options that a URL may hold."""
    found = _URL.fullmatch(text := str(path))
    return found[1] + found[3] if found and url_scheme(text) else text


def remote_files(url: str) -> Iterator[LogFile]:
    """A file, a folder or a glob. A login and options are kept out of names and messages."""
    from pyarrow.fs import FileSelector, FileSystem, FileType

    scheme, login, place, query = cast(re.Match[str], _URL.fullmatch(url)).groups("")
    parts = place.rstrip("/").split("/")
    fixed = next((n for n, part in enumerate(parts) if glob.has_magic(part)), len(parts))
    top, pattern = "/".join(parts[:fixed]), _pattern("/".join(parts[fixed:]))
    try:
        system, key = FileSystem.from_uri(scheme + login + quote(top, "/:%") + query)
        found = system.get_file_info(key)
        below = system.get_file_info(FileSelector(key, True, True)) if not found.is_file else []
    except (OSError, pa.ArrowException, ImportError, ValueError) as error:
        reason = str(error).replace(login or "\0", "").replace(query or "\0", "")
        raise SourceError(f"{scheme}{place}: {reason}") from None
    if found.is_file and fixed == len(parts):
        yield RemoteFile(scheme + unquote(top), True, system, found)
        return
    named = {one.path[len(key) :].lstrip("/"): one for one in below if one.is_file}
    names = [name for name in sorted(named) if pattern.match(name) and "/." not in f"/{name}"]
    if not names and (found.type == FileType.NotFound or fixed < len(parts)):
        raise SourceError(f"{scheme}{place}: no such file or folder")
    for name in names:
        yield RemoteFile(f"{scheme}{unquote(top)}/{name}", False, system, named[name])


def _pattern(text: str) -> re.Pattern[str]:
    """Matches the names that a glob does, and all that is below those."""

    def translate(found: re.Match[str]) -> str:
        if len(part := found[0]) > 2 and part[0] == "[":
            return part.replace("[!", "[^", 1)
        return _MAGIC.get(part) or re.escape(part)

    try:
        body = re.sub(r"\*\*/?|\[[^][]+]|.", translate, text)
        return re.compile(body and f"{body}(/|$)")
    except re.error:
        raise SourceError(f"{text}: not a valid glob") from None


class Backlog(LogFile):
    """What a transport holds now, read once, as a pipe is."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._begin(link.name, True, None, None)

    def stored(self) -> BufferedIOBase:
        return cast(BufferedIOBase, BufferedReader(_Joined(self._lines())))

    def _lines(self) -> Iterator[bytes]:
        with closing(self._link.read()) as reading:
            for fetched in reading:
                for gap in fetched.gaps:
                    log.warning("%s: %s", self.name, gap)
                yield fetched.lines
                if fetched.caught_up:
                    return


class _Joined(RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._rest = filter(None, pieces), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size
