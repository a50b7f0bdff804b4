"""A detector that says what it saw."""

from typing import Self

import numpy as np
import pyarrow as pa

from botsieve import Evidence
from botsieve.arrays import Array, numbers


class Nearest:
    def fit(self, X: Array, y: Array) -> Self:
        self.means_ = np.array([np.nanmean(X[y == label], axis=0) for label in np.unique(y)])
        return self

    def predict_proba(self, X: Array) -> Array:
        closeness = 1 / (1e-6 + np.square(X[:, None] - self.means_).sum(axis=2))
        return np.asarray(closeness / closeness.sum(axis=1, keepdims=True))

    def evidence(self, X: Array, flows: pa.RecordBatch) -> list[Evidence]:
        strength, sent = 1 - self.predict_proba(X)[:, 0], numbers(flows["src_bytes"])
        return [Evidence("size", strength, "sending {sent:.0f} bytes like a bot", {"sent": sent})]
