"""Cuts a byte stream into blocks of whole lines."""

from collections.abc import Iterator
from functools import cached_property
from typing import Protocol

import numpy as np

from botsieve.arrays import Array
from botsieve.jit import count_bits, find_bytes, kernel

BLOCK_BYTES = 4 << 20
MAX_LINE_BYTES = 1 << 20
PADDING = 128
"""Spare bytes after a block, so that kernels may load whole vectors at its end."""


class Readable(Protocol):
    def readinto(self, buffer: memoryview, /) -> int:
        """Fill `buffer`, unless the stream ends first."""


@kernel
def _count_lines(data: Array, start: int, stop: int) -> int:
    lines = 0
    whole = stop - (stop - start) % 64
    for at in range(start, whole, 64):
        lines += count_bits(find_bytes(data, at, 10))
    return lines + count_bits(find_bytes(data, whole, 10) & ~(-1 << (stop - whole)))


class Block:
    """`buffer[start:stop]`: lines that each end in a newline."""

    def __init__(self, buffer: bytearray, start: int, stop: int) -> None:
        if not 0 <= start <= stop <= len(buffer) - PADDING:
            raise ValueError("a block needs padding after it")
        if start < stop and buffer[stop - 1] != 10:
            raise ValueError("a block must end in a newline")
        self.buffer, self.start, self.stop = buffer, start, stop
        self.data: Array = np.frombuffer(buffer, np.uint8)

    @classmethod
    def of(cls, lines: bytes) -> Block:
        if lines and not lines.endswith(b"\n"):
            lines += b"\n"
        return cls(bytearray(lines + bytes(PADDING)), 0, len(lines))

    def __bytes__(self) -> bytes:
        return self.data[self.start : self.stop].tobytes()

    @cached_property
    def lines(self) -> int:
        return _count_lines(self.data, self.start, self.stop)


class LongLine:
    """Stands for a line over `MAX_LINE_BYTES`, which was not kept."""


class LastLine(Block):
    """The end of a stream that has no final newline. It may be half a record."""


def read_blocks(stream: Readable, block_bytes: int = BLOCK_BYTES) -> Iterator[Block | LongLine]:
    rest = b""
    discarding = False
    while True:
        buffer = bytearray(len(rest) + block_bytes + PADDING)
        buffer[: len(rest)] = rest
        size = len(rest) + stream.readinto(memoryview(buffer)[len(rest) : -PADDING])
        start = 0
        if discarding:
            start = buffer.find(b"\n", 0, size) + 1
            discarding = not start
        if not discarding:
            stop = max(start, buffer.rfind(b"\n", start, size) + 1)
            yield from without_long_lines(buffer, start, stop)
            rest = bytes(buffer[stop:size])
            if len(rest) > MAX_LINE_BYTES:
                yield LongLine()
                rest, discarding = b"", True
        if size < len(buffer) - PADDING:
            break
    if rest:
        yield LastLine.of(rest)


def without_long_lines(buffer: bytearray, start: int, stop: int) -> Iterator[Block | LongLine]:
    at = start
    while stop - at > MAX_LINE_BYTES + 1:
        if (newline := buffer.rfind(b"\n", at, at + MAX_LINE_BYTES + 1)) >= 0:
            at = newline + 1
            continue
        if start < at:
            yield Block(buffer, start, at)
        yield LongLine()
        start = at = buffer.index(b"\n", at) + 1
    if start < stop:
        yield Block(buffer, start, stop)
