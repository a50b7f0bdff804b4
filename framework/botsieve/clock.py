"""A sensor's clock, which follows its flows' end times and ignores lone outliers."""

from typing import Any

import numpy as np
import pyarrow as pa

from botsieve.arrays import Array, numbers, to_arrow
from botsieve.contracts import Stateful
from botsieve.jit import kernel
from botsieve.schema import TIME

_HOUR = 3_600_000_000
TRUSTED_STEP = _HOUR
"""One flow may move the clock this far ahead. A longer jump takes `WITNESSES` flows in a row."""
WITNESSES = 3
STRAY_DISTANCE = 7 * 24 * _HOUR
"""A flow that starts this far from the clock is stray: it is scored, but joins no history."""


@kernel
def _tick(state: Array, starts: Array, durations: Array, clock: Array, stray: Array) -> None:
    running, now, candidate, witnesses = state[0], state[1], state[2], state[3]
    for row in range(np.uint64(len(starts))):
        start = starts[row] // 1000 * 1000
        lasted = int(max(durations[row], 0.0) * 1000) * 1000
        end = start + lasted
        if not running:
            running, now = 1, start + min(lasted, STRAY_DISTANCE)
        if -STRAY_DISTANCE <= end - now <= TRUSTED_STEP:
            now, witnesses = max(now, end), 0
        else:
            agrees = witnesses > 0 and abs(end - candidate) < abs(end - now)
            witnesses = witnesses + 1 if agrees else 1
            candidate = end
            if witnesses == WITNESSES:
                now, witnesses = end, 0
        clock[row] = now
        stray[row] = abs(start - now) > STRAY_DISTANCE
    state[0], state[1], state[2], state[3] = running, now, candidate, witnesses


def end_seconds(flows: pa.RecordBatch) -> Array:
    return numbers(flows["start"]) / 1e6 + numbers(flows["duration"], 0)


def middle_end(flows: pa.RecordBatch) -> float:
    """The median, so that one stray time counts for nothing."""
    return float(np.sort(end_seconds(flows))[(len(flows) - 1) // 2])


class Clock(Stateful):
    def __init__(self) -> None:
        self._state = np.zeros(4, np.int64)

    def advance(self, flows: pa.RecordBatch) -> tuple[pa.Array, pa.Array]:
        """The `clock` column, as it stands after each flow, and the `stray` column."""
        clock, stray = np.empty(flows.num_rows, np.int64), np.empty(flows.num_rows, np.bool_)
        _tick(self._state, numbers(flows["start"]), numbers(flows["duration"], 0), clock, stray)
        return to_arrow(clock, TIME), to_arrow(stray)

    def get_state(self) -> Any:
        return self._state.tolist()

    def set_state(self, state: Any) -> None:
        self._state[:] = state
