"""The 248 discriminators of Moore, Zuev and Crogan, "Discriminators for use in flow-based
classification" (2005). docs/moore.md defines each, and says which definitions are inferred.

They take packets, so the pcap source measures them, with `measure`, and this only gathers them.
"""

import numpy as np
import pyarrow as pa

from botsieve import FeatureSet
from botsieve.arrays import Array, numbers
from botsieve_plugins.features.moore.columns import FEATURES, NAMES


class Moore(FeatureSet):
    needs = NAMES
    features = FEATURES

    def transform(self, flows: pa.RecordBatch) -> Array:
        out = np.empty((len(NAMES), flows.num_rows), np.float32)
        for values, column in zip(out, flows.select(NAMES).columns, strict=True):
            if not pa.types.is_floating(column.type):  # As read back from a table.
                column = column.cast(pa.float64(), safe=False)
            values[:] = numbers(column, np.nan)
        return out.T
