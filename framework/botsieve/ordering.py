"""Tells flows that run newest first, as SIEMs export them, from a log's usual disorder."""

import numpy as np
import pyarrow as pa

from botsieve.arrays import Array, numbers
from botsieve.clock import end_seconds
from botsieve.errors import SourceError

_NEARLY_ALL, _PAIRS_ACROSS = 0.9, 25


def _falling(before: Array, after: Array, witnesses: int) -> float:
    """The share of the changes that go back in time, or 0 if there are too few to tell."""
    changes = np.count_nonzero(before != after)
    return float(np.count_nonzero(after < before) / changes) if changes >= witnesses else 0.0


def runs_backwards(flows: pa.RecordBatch, witnesses: int) -> bool:
    """From flow to flow; or on the whole, since sensors keep neither starts nor ends in order."""
    starts = numbers(flows["start"])
    if (stepwise := _falling(starts[:-1], starts[1:], witnesses)) > _NEARLY_ALL:
        return True
    ends, half = end_seconds(flows), len(flows) // 2
    across = _falling(ends[:half], ends[len(ends) - half :], _PAIRS_ACROSS)
    # Two logs that were joined in the wrong order fall on the whole too, but not step by step.
    return across > _NEARLY_ALL and stepwise > 0.5


def refuse_backwards(flows: pa.RecordBatch) -> None:
    """A host's history read backwards gives wrong alerts."""
    if runs_backwards(flows, witnesses=49):
        raise SourceError("its flows run newest first; sort them oldest first, below any header")
