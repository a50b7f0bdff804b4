"""Checks that a binary Argus file is a chain of records. `ra` stops without a word where not."""

import numpy as np

from botsieve.arrays import Array
from botsieve.blocks import Readable
from botsieve.jit import kernel

_HEADER_BYTES = 4
"""A record's type, its cause, and its length in words."""
_AHEAD, _HEADER, _HAS, _BROKEN = range(4)


@kernel
def _walk(data: Array, state: Array) -> None:
    at = state[_AHEAD]
    while at < len(data) and not state[_BROKEN]:
        state[_HEADER] = (state[_HEADER] << 8 | data[at]) & 0xFFFFFFFF
        state[_HAS] = (state[_HAS] + 1) % _HEADER_BYTES
        at += 1
        if not state[_HAS]:
            words = state[_HEADER] & 0xFFFF
            state[_BROKEN] = words == 0
            at += 4 * words - _HEADER_BYTES
    state[_AHEAD] = at - len(data)


class Framed:
    """Passes a stream through."""

    def __init__(self, stream: Readable) -> None:
        self._stream, self._state = stream, np.zeros(4, np.int64)

    def readinto(self, buffer: memoryview) -> int:
        count = self._stream.readinto(buffer)
        _walk(np.frombuffer(buffer, np.uint8, count), self._state)
        return count

    @property
    def is_whole(self) -> bool:
        """Whether what has been read ends where a record does."""
        return not self._state[[_AHEAD, _HAS, _BROKEN]].any()
