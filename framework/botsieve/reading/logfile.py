"""One input: a file, which can be read again, or a pipe, which cannot."""

import sys
from codecs import BOM_UTF8
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from io import BufferedIOBase
from itertools import chain
from pathlib import Path
from typing import cast

from botsieve.blocks import BLOCK_BYTES, Block, LastLine, LongLine, read_blocks
from botsieve.errors import SourceError
from botsieve.reading.streams import Stream

HEAD_BYTES = 64 << 10
STDIN = "-"


class LogFile:
    def __init__(self, name: str, chosen: bool = True) -> None:
        path = None if name == STDIN else Path(name)
        size = path.stat().st_size if path and path.is_file() else None
        self._begin(name if path else "standard input", chosen, path, size)

    def _begin(self, name: str, chosen: bool, path: Path | None, size: int | None) -> None:
        self.name, self.chosen = name, chosen
        """The user named it; otherwise it was found in a folder."""
        self.path, self.is_pipe, self.size = path, size is None, size or 0
        self._stream: Stream | None = None
        self._ended: tuple[int, str | None] = 0, None
        self._pipe: Iterator[Block | LongLine] | None = None
        self._pipe_head = b""
        self._pipe_start: bytes | None = None

    @property
    def position(self) -> int:
        """How much of the file itself the latest reading has taken."""
        return self._stream.position if self._stream else self._ended[0]

    @property
    def fault(self) -> str | None:
        """Why the archive ended early."""
        return self._stream.fault if self._stream else self._ended[1]

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        try:
            yield
        except SourceError as error:
            raise SourceError(f"{self.name}: {error}") from None
        except OSError as error:
            raise SourceError(f"{self.name}: {error.strerror or error}") from None

    def stored(self) -> BufferedIOBase:
        """Its bytes as they are, packed or not."""
        stdin = cast(BufferedIOBase, sys.stdin and sys.stdin.buffer)
        return self.path.open("rb") if self.path else stdin

    @contextmanager
    def open(self) -> Iterator[Stream]:
        """Its bytes from the first, unpacked."""
        if self.is_pipe:
            self._stream = self._stream or Stream(self.stored())
            yield self._stream
            return
        with self.stored() as file:
            self._stream = stream = Stream(file)
            try:
                yield stream
            finally:
                self._stream, self._ended = None, (stream.position, stream.fault)

    def start(self) -> bytes:
        """The first bytes, unpacked. Of a pipe, ask before anything else."""
        if self._pipe_start is None:
            with self.open() as stream:
                start = stream.peek(HEAD_BYTES)
            self._pipe_start = start if self.is_pipe else None
            return start
        return self._pipe_start

    def head(self) -> bytes:
        """The first lines, unpacked."""
        if self._pipe:
            return self._pipe_head
        blocks = self._read(BLOCK_BYTES if self.is_pipe else HEAD_BYTES)
        taken, head = [], b""
        for block in blocks:
            taken.append(block)
            if isinstance(block, Block):
                end = block.buffer.find(b"\n", block.start + HEAD_BYTES, block.stop) + 1
                head += block.buffer[block.start : end or block.stop]
            if len(head) >= HEAD_BYTES // 2:
                break
        if self.is_pipe:
            self._pipe, self._pipe_head = chain(taken, blocks), head
        else:
            blocks.close()
        return head

    def blocks(self, block_bytes: int = BLOCK_BYTES) -> Iterator[Block | LongLine]:
        """All its lines. Of an archive that is cut off, a `LastLine` is a broken record."""
        if self._pipe:
            yield from self._pipe
        else:
            with closing(self._read(block_bytes)) as blocks:
                yield from blocks

    def _read(self, block_bytes: int) -> Generator[Block | LongLine]:
        with self.open() as stream:
            for number, block in enumerate(read_blocks(stream, block_bytes)):
                if not number and isinstance(block, Block) and block.buffer.startswith(BOM_UTF8):
                    kind = LastLine if isinstance(block, LastLine) else Block
                    block = kind(block.buffer, len(BOM_UTF8), block.stop)
                yield block
