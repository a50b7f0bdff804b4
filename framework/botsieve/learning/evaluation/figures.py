"""Accuracy figures from true and predicted classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from botsieve.arrays import Array


def share(part: float, whole: float) -> float | None:
    return round(float(part / whole), 6) if whole else None


def row_figures(truth: Array, predicted: Array, classes: Sequence[str]) -> dict[str, Any]:
    """Both index `classes`, benign first. Macro figures are over the classes in `truth`."""
    order = [0, *sorted(set(np.union1d(truth, predicted).tolist()) - {0}, key=classes.__getitem__)]
    size = len(classes)
    matrix = np.bincount(truth * size + predicted, minlength=size * size).reshape(size, size)
    matrix = matrix[np.ix_(order, order)]
    right, rows, named = matrix.diagonal(), matrix.sum(axis=1), matrix.sum(axis=0)
    scores = {
        "precision": right / np.maximum(named, 1),
        "recall": right / np.maximum(rows, 1),
        "f1": 2 * right / np.maximum(rows + named, 1),
    }
    return {
        "rows": len(truth),
        "accuracy": share(right.sum(), len(truth)),
        **{f"macro_{k}": share(v[rows > 0].sum(), (rows > 0).sum()) for k, v in scores.items()},
        "false_positive_rate": share(matrix[0, 1:].sum(), rows[0]),
        "detection_rate": share(matrix[1:, 1:].sum(), rows[1:].sum()),
        "classes": {
            classes[code]: {"rows": int(rows[at])} | {k: share(v[at], 1) for k, v in scores.items()}
            for at, code in enumerate(order)
            if rows[at]
        },
        "confusion": {"classes": [classes[code] for code in order], "matrix": matrix.tolist()},
    }
