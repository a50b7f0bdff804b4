"""One input: a file, which can be read again, or a pipe, which cannot."""

import sys
from codecs import BOM_UTF8
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, nullcontext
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
        self.name = "standard input" if name == STDIN else name
        self.chosen = chosen
        """The user named it; otherwise it was found in a folder."""
        self.path = None if name == STDIN else Path(name)
        self.is_pipe = self.path is None or not self.path.is_file()
        self.size = 0 if self.path is None or self.is_pipe else self.path.stat().st_size
        self.fault: str | None = None
        self.position = 0
        self._pipe: Iterator[Block | LongLine] | None = None
        self._pipe_head = b""

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        try:
            yield
        except SourceError as error:
            raise SourceError(f"{self.name}: {error}") from None
        except OSError as error:
            raise SourceError(f"{self.name}: {error.strerror or error}") from None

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

    def _read(self, block_bytes: int) -> Generator[Block | LongLine, None, None]:
        stdin = cast(BufferedIOBase, sys.stdin and sys.stdin.buffer)
        with self.path.open("rb") if self.path else nullcontext(stdin) as file:
            stream = Stream(file)
            for number, block in enumerate(read_blocks(stream, block_bytes)):
                if not number and isinstance(block, Block) and block.buffer.startswith(BOM_UTF8):
                    kind = LastLine if isinstance(block, LastLine) else Block
                    block = kind(block.buffer, len(BOM_UTF8), block.stop)
                self.position, self.fault = stream.position, stream.fault
                yield block
            self.position, self.fault = stream.position, stream.fault
