"""Gives each flow of a capture its class: from a column, or from its originating host."""

from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from botsieve.arrays import Array, numbers
from botsieve.learning.captures import Capture
from botsieve.model import BENIGN, MALICIOUS
from botsieve.schema import ADDRESS, Direction

UNLABELLED = -1
BENIGN_WORDS = (BENIGN, "normal", "clean", "legitimate", "0", "0.0", "false", "f", "no")
UNKNOWN_WORDS = ("", "-", "unknown", "background")


class Labeller(Protocol):
    classes: list[str]
    """Benign first."""
    columns: tuple[str, ...]
    description: str

    def __call__(self, flows: pa.RecordBatch, capture: Capture) -> Array:
        """Indexes into `classes`, or `UNLABELLED`."""


class ColumnLabels:
    def __init__(self, column: str, benign: Sequence[str] = ()) -> None:
        self.classes = [BENIGN]
        self.columns: tuple[str, ...] = (column,)
        self.description = f"column {column!r}"
        self._codes = dict.fromkeys(UNKNOWN_WORDS, UNLABELLED)
        self._codes |= {word.strip().lower(): 0 for word in (BENIGN, *(benign or BENIGN_WORDS))}

    def __call__(self, flows: pa.RecordBatch, capture: Capture) -> Array:
        coded = flows[self.columns[0]].cast(pa.string()).dictionary_encode()
        words = [word.strip().lower() for word in coded.dictionary.to_pylist()]
        for word in words:
            if word not in self._codes:
                self._codes[word] = len(self.classes)
                self.classes.append(word)
        codes = np.array([*(self._codes[word] for word in words), UNLABELLED])
        return codes[numbers(coded)]


class HostLabels:
    """Only a call that an infected host makes can show the infection; all else is benign."""

    columns: tuple[str, ...] = ()
    description = "originating host"

    def __init__(self, routine_ports: Sequence[int]) -> None:
        self.classes = [BENIGN, MALICIOUS]
        self._routine_ports = routine_ports

    def __call__(self, flows: pa.RecordBatch, capture: Capture) -> Array:
        def sent_by(hosts: Iterable[bytes]) -> Array:
            return numbers(pc.is_in(flows["src_ip"], pa.array(hosts, ADDRESS)))

        direction, infected = numbers(flows["direction"]), sent_by(capture.infected)
        routine = np.isin(numbers(flows["dst_port"]), self._routine_ports)
        labels = (infected & (direction <= Direction.INTERNAL) & ~routine).astype(np.int64)
        if capture.others_unknown:
            listed = infected | sent_by(capture.clean)
            labels[~listed & (direction != Direction.INBOUND)] = UNLABELLED
        return labels
