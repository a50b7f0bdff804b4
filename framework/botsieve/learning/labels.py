"""Gives each flow of a capture its class: from a column, or from its originating host."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from botsieve.arrays import Array, numbers
from botsieve.errors import ModelError
from botsieve.learning.captures import Capture
from botsieve.learning.identifiers import words
from botsieve.model import BENIGN, MALICIOUS
from botsieve.parsing.tabular.names import own_name
from botsieve.parsing.tabular.spelling import each_value, level
from botsieve.recipe import Training
from botsieve.schema import ADDRESS, Direction

UNLABELLED = -1
MAX_CLASSES = 100
_BENIGN_NAMES = (BENIGN, "normal", "clean", "legitimate")
_OTHER_NAMES = ("non", "not", "or", "vs", "and", "attack", "malicious", "botnet")
BENIGN_WORDS = (*_BENIGN_NAMES, "background", "none", "normal.", "benigntraffic", "normal traffic")
UNKNOWN_WORDS = ("", "?", "nan", "n/a", "null", "unknown", "background")
_NO, _YES = ("0", "f", "no"), ("1", "t", "yes")


class Labeller(Protocol):
    classes: list[str]
    """Benign first."""
    columns: tuple[str, ...]
    description: str

    def __call__(self, flows: pa.RecordBatch, capture: Capture) -> Array:
        """Indexes into `classes`, or `UNLABELLED`."""


def class_in_name(path: str) -> str:
    """A file's name without its endings, or benign where it says so, as benign_traffic.csv does."""
    name = re.sub(r"(\.(csv|tsv|txt|parquet|gz|bz2|zst))+$", "", Path(path).name, flags=re.I)
    return BENIGN if _says_benign(name) else level(name)


def _says_benign(name: str) -> bool:
    said = set(words(name))
    return bool(said.intersection(_BENIGN_NAMES)) and not said.intersection(_OTHER_NAMES)


class ColumnLabels:
    def __init__(self, column: str, benign: Sequence[str] = ()) -> None:
        name = own_name(column) or column
        self.classes = [BENIGN]
        self.columns: tuple[str, ...] = (column,)
        self.description = f"column {name!r}"
        # In a column called Normal or is_benign, it is the yes that is benign.
        usual = (*BENIGN_WORDS, *(_YES if _says_benign(name) else _NO))
        self._renamed = dict.fromkeys(_NO if _says_benign(name) and not benign else (), MALICIOUS)
        self._codes = dict.fromkeys(UNKNOWN_WORDS, UNLABELLED)
        self._codes |= {_word(word): 0 for word in (BENIGN, *(benign or usual))}

    def __call__(self, flows: pa.RecordBatch, capture: Capture) -> Array:
        if capture.label:
            return np.full(flows.num_rows, self._code(capture.label))
        return each_value(flows[self.columns[0]].cast(pa.string()), self._code, self._code(""))

    def _code(self, value: str) -> int:
        word = self._renamed.get(word := _word(value), word)
        if word not in self._codes:
            self._codes[word] = len(self.classes)
            self.classes.append(word)
            if len(self.classes) > MAX_CLASSES:
                raise ModelError(
                    f"the labels have more than {MAX_CLASSES} classes; is it the right column?"
                )
        return self._codes[word]


def _word(value: str) -> str:
    """Logs write an unset value as a dash."""
    return level(value) if value.strip(" -") else ""


class HostLabels:
    """Only a call that an infected host makes can show the infection; all else is benign."""

    columns: tuple[str, ...] = ()
    description = "originating host"

    def __init__(self, training: Training) -> None:
        self.classes, self._training = [BENIGN], training

    def __call__(self, flows: pa.RecordBatch, capture: Capture) -> Array:
        def sent_by(hosts: Iterable[bytes]) -> Array:
            return numbers(pc.is_in(flows["src_ip"], pa.array(hosts, ADDRESS)))

        direction, infected = numbers(flows["direction"]), sent_by(capture.infected)
        routine = np.isin(numbers(flows["dst_port"]), self._training.routine_ports)
        name = (self._training.families and capture.infected and capture.family) or MALICIOUS
        if name not in self.classes:
            self.classes.append(name)
        calls = infected & (direction <= Direction.INTERNAL) & ~routine
        labels: Array = calls * self.classes.index(name)
        if capture.others_unknown:
            listed = infected | sent_by(capture.clean)
            labels[~listed & (direction != Direction.INBOUND)] = UNLABELLED
        return labels
