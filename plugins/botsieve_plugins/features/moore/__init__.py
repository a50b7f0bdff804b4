"""The 248 discriminators of Moore, Zuev and Crogan, "Discriminators for use in flow-based
classification" (2005). docs/moore.md defines each, and says which definitions are inferred.

They take packets, so the pcap source measures them, with `measure`, and this only gathers them.
"""

import numpy as np
import pyarrow as pa

from botsieve import FeatureSet
from botsieve.arrays import Array, numbers
from botsieve_plugins.features.moore.columns import FEATURES, NAMES


def _are_one_matrix(columns: list[pa.Array]) -> bool:
    """Whether they still lie end to end, as they were measured, which spares a copy."""
    start = columns[0].buffers()[1]
    return all(
        column.type == pa.float32()
        and not column.null_count
        and column.offset == number * len(column)
        and column.buffers()[1].address == start.address
        for number, column in enumerate(columns)
    )


class Moore(FeatureSet):
    needs = NAMES
    features = FEATURES

    def transform(self, flows: pa.RecordBatch) -> Array:
        columns, shape = flows.select(NAMES).columns, (len(NAMES), flows.num_rows)
        if flows.num_rows and _are_one_matrix(columns):
            return np.ndarray(shape, np.float32, columns[0].buffers()[1]).T
        out = np.empty(shape, np.float32)
        for values, column in zip(out, columns, strict=True):
            if not pa.types.is_floating(column.type):  # As read back from a table.
                column = column.cast(pa.float64(), safe=False)
            values[:] = numbers(column, np.nan)
        return out.T
