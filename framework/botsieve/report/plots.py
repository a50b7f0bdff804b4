"""The geometry of the page's pictures. All of it is numbers, and none of it log text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from botsieve.arrays import Array
from botsieve.report.activity import GAP, RECEIVED, SENT, START, Sample

WIDTH, HEIGHT, MARGINAL = 400, 120, 56
STRIP_HEIGHT = 20
MAX_DOTS = 300
BURST_SECONDS = 1.0
"""Closer connections are one burst, and say nothing of the rhythm."""
STEADY = 0.1
_MARGINAL_BINS = 30
_MINUTE, _HOUR, _DAY = 60, 3600, 86_400
_TIME_STEPS = (
    *(1, 5, 15), *(_MINUTE * n for n in (1, 2, 5, 10, 15, 30)),
    *(_HOUR * n for n in (1, 2, 3, 6, 12)), *(_DAY * 2**n for n in range(24)),
)  # fmt: skip
_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()
_GAP_TICKS = (0.1, 1, 10, _MINUTE, 10 * _MINUTE, _HOUR, 6 * _HOUR, _DAY, 7 * _DAY)
_SIZE_TICKS = tuple(10**n for n in range(1, 11))


class Tick(NamedTuple):
    at: float
    text: str


@dataclass
class Plot:
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    dots: dict[str, str]
    """An SVG path for each series."""
    caption: str
    marginal: str = ""
    lines: list[float] = field(default_factory=list)


def span_text(seconds: float) -> str:
    for unit, size, least in (("d", _DAY, _DAY), ("h", _HOUR, _HOUR), ("min", _MINUTE, 600)):
        if seconds >= least:
            return f"{round(seconds / size, 1):g} {unit}"
    return f"{seconds:.3g} s"


def size_text(size: float) -> str:
    power = min(int(math.log10(max(size, 1)) // 3), 4)
    return f"{round(size / 1000**power, 1):g} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"


def time_ticks(first: float, last: float, width: float) -> list[Tick]:
    span = max(last - first, 1)
    step = next((step for step in _TIME_STEPS if span / step <= 5), _TIME_STEPS[-1])
    ticks = []
    for second in range(math.ceil(first / step) * step, int(last) + 1, step):
        day, clock = str(np.datetime64(second, "s")).split("T")
        text = clock[: 5 if step >= _MINUTE else 8]
        if not second % _DAY:
            text = day if span > 300 * _DAY else f"{int(day[-2:])} {_MONTHS[int(day[-5:-3]) - 1]}"
        ticks.append(Tick(round((second - first) / span * width, 1), text))
    return ticks


def bars(counts: Array, most: int) -> str:
    """One unit wide each. Heights go by the logarithm, so that one call shows beside thousands."""
    heights = np.log1p(counts) / math.log1p(max(most, 1)) * (STRIP_HEIGHT - 3) + 3
    return "".join(f"M{at} {STRIP_HEIGHT}v-{heights[at]:.0f}" for at in np.flatnonzero(counts))


class _Frame:
    """Time across, and a logarithmic scale up that spans whole ticks."""

    def __init__(self, starts: Array, values: Array, ticks: Sequence[float]) -> None:
        self.first, self.last = float(starts.min()), float(starts.max())
        low = max(np.searchsorted(ticks, values.min() / 2, "right") - 1, 0)
        high = max(min(np.searchsorted(ticks, values.max() * 2), len(ticks) - 1), 2)
        self.ticks = ticks[min(low, high - 2) : high + 1]
        self.x_ticks = time_ticks(self.first, self.last, WIDTH)

    def y(self, values: Array | float) -> Array:
        low, high = self.ticks[0], self.ticks[-1]
        share = np.log(np.clip(values, low, high) / low) / math.log(high / low)
        return np.round(HEIGHT * (1 - share), 1)  # type: ignore[no-any-return]

    def dots(self, rows: Array, column: int) -> str:
        inside = (rows[:, START] >= self.first) & (rows[:, START] <= self.last)
        rows = rows[inside & (rows[:, column] >= 0)][:MAX_DOTS]
        across = (rows[:, START] - self.first) / max(self.last - self.first, 1) * WIDTH
        points = zip(across.round().tolist(), self.y(rows[:, column]).tolist(), strict=True)
        return "".join(f"M{x:g} {y:g}h0" for x, y in sorted(set(points)))


def _steadiness(values: Array) -> tuple[float, float]:
    """The middle of the densest cluster, and the share that lie close to it.

    A beacon among other calls to its peer would not be the median.
    """
    ordered = np.sort(values)
    low = np.searchsorted(ordered, ordered * (1 - STEADY))
    high = np.searchsorted(ordered, ordered * (1 + STEADY), "right")
    best = np.argmax(high - low)
    usual = float(ordered[(low[best] + high[best] - 1) // 2])
    return usual, float(np.mean(np.abs(values - usual) <= STEADY * usual))


def gap_plot(sample: Sample) -> Plot:
    rows = sample.rows
    gaps = rows[rows[:, GAP] >= 0, GAP]
    frame = _Frame(rows[:, START], gaps, _GAP_TICKS)
    counts, edges = np.histogram(frame.y(gaps), _MARGINAL_BINS, (0, HEIGHT))
    marginal = "".join(
        f"M0 {(edges[at] + edges[at + 1]) / 2:g}h{max(counts[at] / counts.max() * MARGINAL, 1):.0f}"
        for at in np.flatnonzero(counts)
    )
    y_ticks = [Tick(float(frame.y(t)), "1 min" if t == 60 else span_text(t)) for t in frame.ticks]
    if frame.ticks[0] == _GAP_TICKS[0]:
        y_ticks[0] = Tick(HEIGHT, f"≤ {y_ticks[0].text}")
    caption, lines = f"All are under {span_text(BURST_SECONDS)}.", []
    if len(apart := gaps[gaps >= BURST_SECONDS]):
        usual, share = _steadiness(apart)
        lines = [float(frame.y(usual))]
        caption = f"Most often {span_text(usual)}; {share:.0%} lie within {STEADY:.0%} of it"
        bursts = 1 - len(apart) / len(gaps)
        caption += f", leaving out the {bursts:.0%} under 1 s." if bursts >= 0.005 else "."
    return Plot(frame.x_ticks, y_ticks, {"named": frame.dots(rows, GAP)}, caption, marginal, lines)


def size_plot(sample: Sample, others: Sample) -> Plot:
    rows = sample.rows
    sizes = np.concatenate([rows[:, SENT], rows[:, RECEIVED], others.rows[:MAX_DOTS, RECEIVED]])
    sizes = sizes[sizes >= 0]
    frame = _Frame(rows[:, START], sizes if len(sizes) else np.ones(1), _SIZE_TICKS)
    half = others.rows[::2], others.rows[1::2]
    dots = {
        "other": frame.dots(half[0], SENT) + frame.dots(half[1], RECEIVED),
        "received": frame.dots(rows, RECEIVED),
        "named": frame.dots(rows, SENT),
    }
    said = []
    for name, column in (("sent", SENT), ("received", RECEIVED)):
        if len(values := rows[rows[:, column] >= 0, column]):
            usual, share = _steadiness(values)
            said.append(f"{size_text(usual)} {name} ({share:.0%} within {STEADY:.0%})")
    caption = f"Most often {', '.join(said)}." if said else "The log has no sizes."
    y_ticks = [Tick(float(frame.y(tick)), size_text(tick)) for tick in frame.ticks]
    if frame.ticks[0] == _SIZE_TICKS[0]:
        y_ticks[0] = Tick(HEIGHT, f"≤ {y_ticks[0].text}")
    return Plot(frame.x_ticks, y_ticks, dots, caption)
