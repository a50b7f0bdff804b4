"""Turns a detector's scores into frequencies (Platt, 1999)."""

import math
from typing import NamedTuple

import numpy as np

from botsieve.arrays import Array

_SURE = 1e-7


def _log_odds(chances: Array) -> Array:
    benign, others = np.clip(_sides(chances), _SURE, 1)
    return np.log(others / benign)  # type: ignore[no-any-return]


def _sides(chances: Array) -> Array:
    """Summed column by column, which gives the same whatever the batch's size."""
    columns = chances.T.astype(np.float64)
    return np.array([columns[0], sum(columns[1:])])


class Calibration(NamedTuple):
    """A rising line over the log-odds of malicious. The families keep their shares of that."""

    slope: float
    offset: float

    @classmethod
    def checked(cls, slope: float, offset: float) -> Calibration:
        if not (0 <= slope < math.inf and math.isfinite(offset)):
            raise ValueError("a calibration is not a rising line")
        return cls(slope, offset)

    @classmethod
    def fit(cls, chances: Array, malicious: Array) -> Calibration:
        from sklearn.linear_model import LogisticRegression

        # Platt's targets stop just short of 0 and 1, so rows that separate give a finite slope.
        count, others = int(malicious.sum()), int((~malicious).sum())
        target = np.where(malicious, (count + 1) / (count + 2), 1 / (others + 2))
        odds = np.tile(np.nan_to_num(_log_odds(chances)), 2)[:, None]
        line = LogisticRegression(C=1e4, solver="newton-cholesky", tol=1e-8).fit(
            odds, np.repeat([1, 0], len(target)), np.concatenate([target, 1 - target])
        )
        if (slope := float(line.coef_[0, 0])) <= 0:  # The scores say nothing.
            return cls(0.0, math.log((count + 1) / (others + 1)))
        return cls(slope, float(line.intercept_[0]))

    def apply(self, chances: Array) -> Array:
        odds = np.exp(np.clip(self.slope * _log_odds(chances) + self.offset, -80, 80))
        score, total = (odds / (1 + odds))[:, None], _sides(chances)[1][:, None]
        shares = np.full(chances[:, 1:].shape, 1 / (chances.shape[1] - 1))
        np.divide(chances[:, 1:], total, shares, where=total > 0)
        return np.hstack([1 - score, score * shares], dtype=np.float32)
