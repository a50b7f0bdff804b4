"""The geometry of the page's plots."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from botsieve.learning.report.tables import Report, name_of

WIDTH, HEIGHT = 280, 170
_MAX_CLASSES_PLOTTED = 6


class Chart(NamedTuple):
    title: str
    across: str
    paths: dict[str, str]
    """An SVG path for each series."""
    ticks: list[list[tuple[float, str]]]
    """Across, then up."""
    dots: bool
    diagonal: bool


def chart(
    title: str,
    across: str,
    series: Mapping[str, Any],
    dots: bool = False,
    shares: bool = False,
    diagonal: bool = False,
) -> Chart:
    """Each series is a list of points. With `shares`, both axes run from 0 to 1."""
    points = {name: np.array(own, np.float64)[:, :2] for name, own in series.items()}
    together = np.vstack([[0, 0], [1, 1]] if shares else list(points.values()))
    low, span = together.min(axis=0), np.ptp(together, axis=0)
    span[span == 0] = 1
    paths = {}
    for name, own in points.items():
        placed = (own - low) / span * (WIDTH, -HEIGHT) + (0, HEIGHT)
        texts = [f"{x:.1f} {y:.1f}" for x, y in placed.tolist()]
        paths[name] = "M" + ("h0M" if dots else "L").join(texts) + "h0"
    ticks = [
        [(at, f"{low[axis] + at * span[axis]:.3g}") for at in (0, 0.25, 0.5, 0.75, 1)]
        for axis in (0, 1)
    ]
    return Chart(title, across, paths, ticks, dots, diagonal)


def curve_charts(reports: list[Report]) -> Iterator[Chart]:
    """Malicious against benign, with a line for each recipe."""
    for key, title, across in (
        ("roc", "Share of malicious rows flagged", "share of benign rows flagged"),
        ("precision_recall", "Precision", "share of malicious rows flagged"),
        ("reliability", "Share that are malicious", "score"),
    ):
        if series := {name_of(one): one["curves"][key] for one in reports if one.get("curves")}:
            yield chart(title, across, series, shares=True, diagonal=key != "precision_recall")


def part_charts(part: Report) -> Iterator[Chart]:
    if losses := part.get("losses"):
        steps = np.linspace(0, 1, len(losses))
        yield chart("Loss", "share of the training", {"": np.column_stack([steps, losses])})
    largest = sorted(part.get("generated", {}).items(), key=lambda one: -one[1]["generated_rows"])
    for name, own in largest[:_MAX_CLASSES_PLOTTED]:
        points = dict(zip(("real", "generated"), own["points"], strict=True))
        yield chart(f"{name}: rows", "the real rows' two principal components", points, dots=True)
        steps = np.linspace(0, 1, len(own["quantiles"][0]))
        lines = (np.column_stack([values, steps]) for values in own["quantiles"])
        series = dict(zip(points, lines, strict=True))
        yield chart(f"{name}: share below, in the least alike column", own["worst_column"], series)
