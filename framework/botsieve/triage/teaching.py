"""Gives `train` the class of each flow, from an analyst's labels or a site's clean logs."""

import logging
from pathlib import Path

import numpy as np
import pyarrow as pa

from botsieve.arrays import Array, address_words, numbers
from botsieve.errors import SettingsError
from botsieve.learning.captures import Capture
from botsieve.learning.labels import UNLABELLED
from botsieve.model import BENIGN, MALICIOUS
from botsieve.schema import Direction
from botsieve.summary import counted
from botsieve.triage.labels import Label, read_labels
from botsieve.triage.rules import address_number

log = logging.getLogger(__name__)
_SECOND = 1_000_000
_NAMED = 5


def _is(words: Array, address: int) -> Array:
    high, low = np.frombuffer(address.to_bytes(16), np.int64)
    return (words[:, 1] == low) & (words[:, 0] == high)  # type: ignore[no-any-return]


class CleanLabels:
    columns: tuple[str, ...] = ()
    description = "clean logs"

    def __init__(self) -> None:
        self.classes = [BENIGN]

    def __call__(self, flows: pa.RecordBatch, capture: Capture) -> Array:
        return np.zeros(flows.num_rows, np.int64)


class IncidentLabels:
    """While a true incident lasted, its host's calls to its peers are malicious.

    A false one makes all of its host's calls benign, from the first to one of its peers: until
    then, the address may be another site's. No one has judged the other flows.
    """

    columns: tuple[str, ...] = ()
    description = "labelled incidents"

    def __init__(self, path: Path) -> None:
        self.classes = [BENIGN, MALICIOUS]
        self._labels = sorted(read_labels(path), key=lambda label: label.infected)
        self._met: set[Label] = set()
        if not self._labels:
            raise SettingsError(f"{path} holds no label; `botsieve label` records them")

    def __call__(self, flows: pa.RecordBatch, capture: Capture) -> Array:
        classes = np.full(flows.num_rows, UNLABELLED, np.int64)
        src, dst = address_words(flows["src_ip"]), address_words(flows["dst_ip"])
        start, port = numbers(flows["start"]) // _SECOND, numbers(flows["dst_port"])
        calls = numbers(flows["direction"]) <= Direction.INTERNAL
        for label in self._labels:
            rows = np.flatnonzero(calls & _is(src, address_number(label.host)))
            first, last = label.first_seen.timestamp(), label.last_seen.timestamp()
            rows = rows[(start[rows] >= first) & (start[rows] <= last)]
            named = np.zeros(len(rows), np.bool_)
            for peer, number in label.peers:
                at_peer = peer is None or _is(dst[rows], peer)
                named |= at_peer & (number is None or port[rows] == number)
            if not label.infected:
                named = np.logical_or.accumulate(named) | (label in self._met)
            if named.any():
                self._met.add(label)
            classes[rows[named]] = label.infected
        return classes

    def warn_of_unused(self) -> None:
        if unused := [label.host for label in self._labels if label not in self._met]:
            hosts = ", ".join(unused[:_NAMED]) + (", ..." if len(unused) > _NAMED else "")
            log.warning("the logs hold no flow of %s (%s)", counted(len(unused), "label"), hosts)
