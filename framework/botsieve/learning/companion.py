"""Labels a packet capture's flows from the labelled log that a sensor made of it."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from botsieve.arrays import Array, numbers
from botsieve.contracts import Wanted
from botsieve.errors import SettingsError
from botsieve.hashing import combine, row_hashes
from botsieve.inputs import Inputs
from botsieve.learning.captures import Capture
from botsieve.learning.labels import UNLABELLED, Labeller
from botsieve.reading.logfile import LogFile
from botsieve.schema import IDENTITY

_SAME_PACKET, _SLACK = 2_000, 1_000_000
"""In microseconds."""


def holds_packets(file: LogFile, inputs: Inputs) -> bool:
    with file.naming_errors():
        found = inputs.sources.recognise(file.start(), file.name, whole=True)
    return bool(found and found[1].measured_from)


def stem(path: Path) -> str:
    """Without the endings of a packet capture."""
    while path.suffix.lower() in (".gz", ".bz2", ".zst", ".pcap", ".pcapng", ".cap"):
        path = path.with_suffix("")
    return path.name


def find_companion(capture: Path) -> Path:
    names = [f"{stem(capture)}.conn.log", "conn.log", "zeek/conn.log", "bro/conn.log"]
    endings = [f"{end}{packed}" for end in (".labeled", ".labelled") for packed in ("", ".gz")]
    for path in (capture.parent / f"{name}{ending}" for name in names for ending in endings):
        if path.is_file():
            return path
    raise SettingsError(
        f"{capture}: packets have no label column. Put their labelled conn.log beside them as "
        f"{names[0]}.labeled, name it with --companion, or label by host with --hosts"
    )


def _keys(flows: pa.RecordBatch) -> Array:
    """The same whichever end was taken for the originator."""
    ends = [row_hashes(flows, (f"{end}_ip", f"{end}_port")) for end in ("src", "dst")]
    return combine(ends[0] + ends[1], numbers(flows["proto"]))


class CompanionLabels:
    """A flow has the label of the logged connection with its endpoints in which it starts, or else
    of one that starts within a second after it.
    """

    columns: tuple[str, ...] = ()

    def __init__(self, labeller: Labeller, capture: Capture, inputs: Inputs) -> None:
        self.classes, self.description = labeller.classes, labeller.description
        wanted = Wanted((*IDENTITY, "src_port", *labeller.columns), ("duration",))
        with inputs.uncounted():
            batches, _ = inputs.open([LogFile(str(capture.companion))], wanted)
            self._log = _sorted(batches, labeller, capture)

    def __call__(self, flows: pa.RecordBatch, capture: Capture) -> Array:
        keys, starts = _keys(flows), numbers(flows["start"])
        known, begins, ends, labels = self._log
        found = np.full(len(keys), UNLABELLED)
        if len(known):
            after = np.searchsorted(_pairs(known, begins), _pairs(keys, starts + _SAME_PACKET))
            for at in (np.minimum(after, len(known) - 1), np.maximum(after - 1, 0)):
                near = (begins[at] - _SLACK <= starts) & (starts <= ends[at] + _SLACK)
                found = np.where((known[at] == keys) & near, labels[at], found)
        return found


def _pairs(keys: Array, times: Array) -> Array:
    return np.rec.fromarrays([keys, times], "i8,i8")


def _sorted(
    batches: Iterable[pa.RecordBatch], labeller: Labeller, capture: Capture
) -> Sequence[Array]:
    parts = [np.zeros((4, 0), np.int64)]
    for flows in batches:
        starts, lasted = numbers(flows["start"]), numbers(flows["duration"], 0) * 1e6
        ends = starts + lasted.astype(np.int64)
        parts.append(np.array([_keys(flows), starts, ends, labeller(flows, capture)]))
    log = np.hstack(parts)
    return list(log[:, np.lexsort(log[1::-1])])
