"""Times as ISO 8601 text, in UTC."""

from functools import lru_cache

import numpy as np
import pyarrow as pa

from botsieve.arrays import numbers, packed_text, present

_DAY = 86_400_000_000
_TEMPLATE = np.frombuffer(b"0000-00-00T00:00:00.000000Z", np.uint8)
_PAIRS = np.array([f"{number:02}" for number in range(100)], "S2").view(np.uint16)


@lru_cache(4096)
def iso_time(milliseconds: int) -> str:
    """To the second."""
    return f"{np.datetime64(milliseconds // 1000, 's')}Z"


def iso_times(column: pa.Array) -> pa.Array:
    """To the microsecond. Several times as fast as Arrow's strftime."""
    days, rest = np.divmod(numbers(column, 0), _DAY)
    text = np.tile(_TEMPLATE, (len(column), 1))
    distinct, day = np.unique(days, return_inverse=True)
    text[:, :10].view("S10")[:, 0] = distinct.astype("datetime64[D]").astype("S10")[day]
    for at, base in ((24, 100), (22, 100), (20, 100), (17, 60), (14, 60), (11, 24)):
        above = rest // base
        text[:, at : at + 2].view(np.uint16)[:, 0] = _PAIRS[rest - above * base]
        rest = above
    offsets = np.arange(len(column) + 1, dtype=np.int32) * np.int32(len(_TEMPLATE))
    return packed_text(text, offsets, present(column))
