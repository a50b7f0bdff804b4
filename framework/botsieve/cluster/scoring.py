"""Scores each named input on a worker. Sinks, files and campaigns stay with the caller."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import replace

from botsieve.cluster.parts import anywhere, portable, spread
from botsieve.errors import SettingsError
from botsieve.incidents.revision import Revision
from botsieve.inputs import Inputs, is_table
from botsieve.modelfile import model_bytes, read_model
from botsieve.reading.logfile import STDIN
from botsieve.tasks import Piece, Task, load_models


def run_on_cluster(tasks: Sequence[Task], inputs: Inputs) -> Iterator[Piece]:
    """The models are sent along, so that the workers need only see the logs."""
    sent = [replace(t, data=_paths(t), settings=portable(t.settings)) for t in tasks]
    models = list(map(model_bytes, load_models(inputs)))
    return (piece for own in spread(_score, models, sent, inputs, ordered=False) for piece in own)


def _paths(task: Task) -> object:
    if is_table(task.data):
        return task.data
    if STDIN in task.data:
        raise SettingsError("workers cannot read standard input; give a file, or no --scheduler")
    return list(map(anywhere, task.data))


def _score(files: Sequence[bytes], task: Task, inputs: Inputs) -> list[Piece]:
    """Nothing is given before the task is whole, so one that is redone repeats nothing."""
    models = [read_model(io.BytesIO(file), "on a worker", inputs.registry) for file in files]
    pieces: list[Piece] = []
    latest: dict[object, Revision] = {}
    for piece in task.run_with(inputs, models, task.data):
        latest.update((revision.key, revision) for revision in piece.revisions)
        pieces.append(replace(piece, revisions=[]))
    pieces[0].revisions = list(latest.values())  # The earlier ones matter only as events.
    return pieces
