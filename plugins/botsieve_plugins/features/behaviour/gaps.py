"""The gaps between a channel's latest bursts, and how regular they are."""

from typing import Any

import numpy as np

from botsieve.arrays import Array
from botsieve.jit import helper
from botsieve_plugins.features.behaviour.history import GAPS

BURST_MS = 2000
"""Flows that start within this of a burst's start belong to it: retries, parallel requests."""
MIN_GAPS_FOR_JITTER = 3
_NONE = np.float32(np.inf)
_SORTING_NETWORK = np.array(
    [
        (0, 1), (2, 3), (4, 5), (6, 7), (0, 2), (1, 3), (4, 6), (5, 7), (1, 2), (5, 6),
        (0, 4), (3, 7), (1, 5), (2, 6), (1, 4), (3, 6), (2, 4), (3, 5), (3, 4),
    ]
)  # fmt: skip


@helper
def add_start(channel: Any, start: int) -> bool:
    """Put a start among the channel's latest ones. Say whether it is a burst that came late."""
    gaps, count = channel["gaps"], channel["gap_count"]
    at, after = 0, 0.0
    gap = float(start - channel["last"])
    late = gap < 0
    if late:  # Walk back to the gap that it splits.
        gap = -gap
        while at < count and gap >= gaps[at]:
            gap -= gaps[at]
            at += 1
        if at < count:
            after = gaps[at] - gap
            if after < BURST_MS:
                return False
    if gap < BURST_MS or at == GAPS:
        return gap >= BURST_MS
    for position in range(GAPS - 1, 0, -1):
        gaps[position] = gaps[position - 1] if position > at else gaps[position]
    gaps[at] = gap
    if after and at + 1 < GAPS:
        gaps[at + 1] = after
    channel["gap_count"] = min(count + 1, GAPS)
    channel["last"] = max(channel["last"], start)
    return late


@helper
def _medians(columns: Array, counts: Array, out: Array) -> None:
    """The median of the first `counts` values of each column. All columns are sorted at once."""
    for line in range(GAPS):
        values = columns[line]
        for at in range(len(out)):
            values[at] = values[at] if line < counts[at] else _NONE
    for pair in _SORTING_NETWORK:
        lows, highs = columns[pair[0]], columns[pair[1]]
        for at in range(len(out)):
            low, high = lows[at], highs[at]
            lows[at] = low if low < high else high
            highs[at] = high if low < high else low
    for at in range(np.uint64(len(out))):
        count = np.uint64(max(counts[at], 1))
        lower, upper = (count - np.uint64(1)) >> np.uint64(1), count >> np.uint64(1)
        out[at] = (columns[lower, at] + columns[upper, at]) * np.float32(0.5)


@helper
def measure(gaps: Array, counts: Array, seconds: Array, jitter: Array) -> None:
    """From a column of gaps a row, which is spoiled: their median, and their spread around it."""
    _medians(gaps, counts, seconds)
    for line in range(GAPS):
        values = gaps[line]
        for at in range(len(seconds)):
            values[at] = abs(values[at] - seconds[at])
    _medians(gaps, counts, jitter)
    unknown = np.float32(np.nan)
    for at in range(len(seconds)):
        jitter[at] = jitter[at] / seconds[at] if counts[at] >= MIN_GAPS_FOR_JITTER else unknown
        seconds[at] = seconds[at] / np.float32(1000) if counts[at] else unknown
