"""A feature set with no state."""

import numpy as np
import pyarrow as pa

from botsieve import Feature, FeatureSet
from botsieve.arrays import Array, numbers


class Size(FeatureSet):
    needs = ("src_bytes",)
    features = (Feature("log_sent_bytes", "log bytes", "The logarithm of 1 + the bytes sent"),)

    def transform(self, flows: pa.RecordBatch) -> Array:
        sent = numbers(flows["src_bytes"].cast(pa.float32(), safe=False), null=np.nan)
        return np.column_stack([np.log1p(sent)])
