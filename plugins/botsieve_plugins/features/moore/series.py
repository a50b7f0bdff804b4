"""Statistics of a series of sizes or times. Each writes to the start of `out`."""

import math

import numpy as np

from botsieve.arrays import Array
from botsieve.jit import helper

SPECTRUM_POINTS = 64
_GAPS = np.array([1, 4, 10, 23, 57, 132, 301, 701, 1750, 3937, 8858, 19930, 44842, 1 << 62])
"""Ciura's, for Shell's sort, which needs no memory."""

with np.errstate(all="ignore"):
    _TURNS = np.arange(SPECTRUM_POINTS) / np.arange(SPECTRUM_POINTS + 1)[:, None]
    _COSINES, _SINES = np.cos(2 * np.pi * _TURNS), np.sin(2 * np.pi * _TURNS)
_ARCTANS = np.arctan(_TURNS)
_RANK_STEPS = 1 << 30
"""Powers are compared in this many steps, so that rounding does not decide a tie."""


@helper
def _sort(values: Array) -> None:
    size, level = np.uint64(len(values)), 0
    while 2 * _GAPS[level + 1] < len(values) and level < len(_GAPS) - 2:
        level += 1
    for gap_number in range(level, -1, -1):
        gap = np.uint64(_GAPS[gap_number])
        for start in range(gap, size):
            value, at = values[start], np.uint64(start)
            while at >= gap and values[at - gap] > value:
                values[at] = values[at - gap]
                at -= gap
            values[at] = value


@helper
def _quartile(values: Array, number: int) -> float:
    at, part = (len(values) - 1) * number >> 2, (len(values) - 1) * number & 3
    return values[at] + (values[at + (part > 0)] - values[at]) * (part * 0.25)  # type: ignore[no-any-return]


@helper
def spread(values: Array, unit: float, out: Array) -> None:
    """Least, first quartile, median, mean, third quartile, greatest and variance. Sorts."""
    if len(values) == 1:
        for column in range(6):
            out[column] = values[0] * unit
        out[6] = 0
        return
    _sort(values)
    total = squares = 0.0
    for row in range(len(values)):
        above = float(values[row] - values[0])
        total, squares = total + above, squares + above * above
    mean = total / len(values)
    out[0], out[3], out[5] = values[0] * unit, (values[0] + mean) * unit, values[-1] * unit
    out[1], out[2] = _quartile(values, 1) * unit, _quartile(values, 2) * unit
    out[4] = _quartile(values, 3) * unit
    out[6] = max(squares / len(values) - mean * mean, 0.0) * unit * unit


@helper
def spectrum(gaps: Array, ranks: Array, out: Array) -> None:
    """The arctangents of the strongest frequencies, in cycles a packet. `ranks` is scratch."""
    size = min(len(gaps), SPECTRUM_POINTS)
    count, total = size // 2, 1.0
    cosines, sines = _COSINES[size], _SINES[size]
    for row in range(size):
        total += gaps[row]
    for frequency in range(1, count + 1):
        real, imaginary, turn = 0.0, 0.0, 0
        for row in range(size):
            real += gaps[row] * cosines[np.uint64(turn)]
            imaginary += gaps[row] * sines[np.uint64(turn)]
            turn += frequency if turn + frequency < size else frequency - size
        strength = int(math.sqrt(real * real + imaginary * imaginary) / total * _RANK_STEPS + 0.5)
        ranks[frequency - 1] = frequency - strength * SPECTRUM_POINTS
    _sort(ranks[:count])
    for rank in range(min(count, len(out))):
        out[rank] = _ARCTANS[size, ranks[rank] & (SPECTRUM_POINTS - 1)]


@helper
def effective_bandwidth(times: Array, sizes: Array, seconds: int, loads: Array) -> float:
    """log(mean(exp(load / peak))) * peak, over the bits in each of a flow's `seconds`.

    `times` are microseconds from its start, in order. `loads` is scratch.
    """
    busy, second, peak = 0, -1, 1
    for row in range(len(times)):
        if times[row] // 1_000_000 != second:
            second, loads[busy] = times[row] // 1_000_000, 0
            busy += 1
        loads[busy - 1] += sizes[row]
        peak = max(peak, loads[busy - 1])
    if seconds == 1:
        return 8.0 * peak
    excess = 0.0
    for row in range(busy):
        excess += math.exp(loads[row] / peak) - 1
    return 8.0 * peak * math.log1p(excess / seconds)
