"""Accuracy figures from true and predicted classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from botsieve.arrays import Array

_CURVE_POINTS, _RELIABILITY_BINS = 120, 10


def share(part: float, whole: float) -> float | None:
    return round(float(part / whole), 6) if whole else None


def confusion(truth: Array, predicted: Array, size: int) -> Array:
    return np.bincount(truth * size + predicted, minlength=size * size).reshape(size, size)


def row_figures(truth: Array, predicted: Array, classes: Sequence[str]) -> dict[str, Any]:
    """Both index `classes`, benign first. Macro figures are over the classes in `truth`."""
    return matrix_figures(confusion(truth, predicted, len(classes)), classes)


def matrix_figures(matrix: Array, classes: Sequence[str]) -> dict[str, Any]:
    occurring = set(np.flatnonzero(matrix.sum(axis=0) + matrix.sum(axis=1)).tolist())
    order = [0, *sorted(occurring - {0}, key=classes.__getitem__)]
    matrix, total = matrix[np.ix_(order, order)], int(matrix.sum())
    right, rows, named = matrix.diagonal(), matrix.sum(axis=1), matrix.sum(axis=0)
    scores = {
        "precision": right / np.maximum(named, 1),
        "recall": right / np.maximum(rows, 1),
        "f1": 2 * right / np.maximum(rows + named, 1),
    }
    return {
        "rows": total,
        "accuracy": share(right.sum(), total),
        **{
            f"macro_{k}": share(v[rows > 0].sum(), int((rows > 0).sum())) for k, v in scores.items()
        },
        "false_positive_rate": share(matrix[0, 1:].sum(), rows[0]),
        "detection_rate": share(matrix[1:, 1:].sum(), rows[1:].sum()),
        "classes": {
            classes[code]: {"rows": int(rows[at])} | {k: share(v[at], 1) for k, v in scores.items()}
            for at, code in enumerate(order)
            if rows[at]
        },
        "confusion": {"classes": [classes[code] for code in order], "matrix": matrix.tolist()},
    }


def _areas(wanted: Array, scores: Array) -> dict[str, float | None]:
    from sklearn.metrics import average_precision_score, roc_auc_score

    if wanted.all() or not wanted.any():
        return {"roc_auc": None, "pr_auc": None}
    return {
        "roc_auc": share(roc_auc_score(wanted, scores), 1),
        "pr_auc": share(average_precision_score(wanted, scores), 1),
    }


def scored_figures(
    truth: Array, predicted: Array, chances: Array, classes: Sequence[str]
) -> dict[str, Any]:
    """`row_figures`, and those that rest on the chances, which have a column for each class."""
    figures, chances = row_figures(truth, predicted, classes), np.nan_to_num(chances)
    malicious, scores = truth > 0, 1 - chances[:, 0].astype(np.float64)
    for name, own in figures["classes"].items():
        own |= _areas(truth == (code := classes.index(name)), chances[:, code])
    figures |= _areas(malicious, scores)
    figures["brier_score"] = share(np.square(scores - malicious).sum(), len(truth))
    return figures | {"curves": _curves(malicious, scores) if figures["roc_auc"] else {}}


def _curves(malicious: Array, scores: Array) -> dict[str, Any]:
    from sklearn.metrics import precision_recall_curve, roc_curve

    def thinned(across: Array, up: Array) -> Any:
        """Evenly along the curve, so that its corners stay."""
        walked = np.cumsum(np.hypot(np.diff(across, prepend=0), np.diff(up, prepend=0)))
        stops = np.searchsorted(walked, np.linspace(walked[0], walked[-1], _CURVE_POINTS))
        return np.column_stack([across, up])[np.unique(stops)].round(6).tolist()

    precision, recall, _ = precision_recall_curve(malicious, scores)
    bins = np.clip(scores * _RELIABILITY_BINS, 0, _RELIABILITY_BINS - 1).astype(np.int64)
    sums = np.bincount(bins), np.bincount(bins, scores), np.bincount(bins, malicious)
    return {
        "roc": thinned(*roc_curve(malicious, scores)[:2]),
        "precision_recall": thinned(recall[::-1], precision[::-1]),
        "reliability": [
            [share(score, int(rows)), share(hits, int(rows)), int(rows)]
            for rows, score, hits in zip(*sums, strict=True)
            if rows
        ],
    }
