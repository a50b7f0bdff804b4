"""Turns round a table of flows that runs newest first, as search tools export them."""

from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from botsieve.arrays import to_arrow
from botsieve.contracts import Parsed
from botsieve.ordering import runs_backwards

_NOTE = "turned round {n} flow{s} that ran newest first"
Task = Callable[[], Parsed]


def oldest_first(tasks: Iterator[Task], notes: Counter[str]) -> Iterator[Task]:
    """The first batch decides. A table that must be turned round is held in memory."""
    if not (task := next(tasks, None)):
        return
    first = task()
    if not (first.batches and runs_backwards(first.batches[0], witnesses=10)):
        yield lambda: first
        yield from tasks
        return
    for task in tasks:
        first.extend(task())
    notes[_NOTE] += sum(map(len, first.batches))
    for place, batch in enumerate(first.batches):
        first.batches[place] = batch.take(to_arrow(np.arange(len(batch))[::-1]))
    first.batches.reverse()
    yield lambda: first
