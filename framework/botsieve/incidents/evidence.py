"""Lays the detectors' evidence for a batch out as the arrays that the tally reads."""

import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from botsieve.arrays import Array
from botsieve.contracts import MAX_MEASUREMENTS
from botsieve.errors import PluginError
from botsieve.incidents.tally import KIND
from botsieve.model import Judgement


class Kind(NamedTuple):
    """All that is fixed about one kind of evidence from one detector."""

    model: str
    detector: str
    name: str
    sentence: str = ""
    measurements: tuple[str, ...] = ()

    @property
    def id(self) -> int:
        return zlib.crc32(json.dumps(self).encode())


@dataclass
class Packed:
    lanes: Array
    """Each detector's strength for each row."""
    evidence: tuple[Array, Array, Array]
    kinds: dict[int, Kind]


def pack(judgements: Sequence[Judgement]) -> Packed:
    table, kinds = [], {}
    strengths: list[Array] = []
    measurements: list[Array] = []
    nothing = np.zeros(len(judgements[0].scores), np.float32)

    def add(lane: int, kind: Kind, strength: Array, values: Sequence[Array]) -> None:
        table.append((lane, known := kind.id, len(measurements), len(values)))
        kinds[known] = kind
        strengths.append(strength)
        measurements.extend(values)

    for lane, judged in enumerate(judgements):
        add(lane, Kind(judged.model, judged.detector, "flagged"), nothing, ())
        for seen in judged.evidence:
            names = tuple(seen.measurements)
            kind = Kind(judged.model, judged.detector, seen.kind, seen.sentence, names)
            _check(kind)
            add(lane, kind, seen.strength, list(seen.measurements.values()))
    lanes = np.array([judged.strengths for judged in judgements], np.float32)
    matrices = np.array(strengths, np.float32), np.array(measurements or [nothing], np.float32)
    return Packed(lanes, (np.array(table, KIND), *matrices), kinds)


def _check(kind: Kind) -> None:
    where = f"evidence {kind.name!r} of detector {kind.detector!r}"
    if len(kind.measurements) > MAX_MEASUREMENTS:
        raise PluginError(f"{where} has more than {MAX_MEASUREMENTS} measurements")
    try:
        kind.sentence.format_map(dict.fromkeys(kind.measurements, 0.0))
    except (LookupError, ValueError, AttributeError, TypeError) as error:
        raise PluginError(f"{where}: its sentence does not fit its measurements: {error}") from None
