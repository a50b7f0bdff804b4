"""Lays the detectors' evidence for a batch out as the arrays that the tally reads."""

import json
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from botsieve.arrays import Array
from botsieve.contracts import MAX_MEASUREMENTS, Evidence
from botsieve.errors import PluginError
from botsieve.incidents.records import CONTROL, SUPPORTING, WIDE
from botsieve.model import Judgement

LANE = np.dtype([("id", "i8"), ("detector", "i8"), ("step", "f8"), ("first", "i8"), ("stop", "i8")])
"""A detector that flagged some row, and the range of its kinds."""
KIND = np.dtype(
    [
        ("id", "i8"),
        ("traits", "i8"),
        ("strength", "i8"),
        ("flows", "i8"),  # -1 where the evidence rests on no history
        ("age", "i8"),
        ("measurements", "i8", (MAX_MEASUREMENTS,)),
    ]
)
"""One kind of evidence, with the lines of `Packed.values` that hold it. Line 0 is zeros."""


class Kind(NamedTuple):
    """All that is fixed about one kind of evidence from one detector."""

    model: str
    detector: str
    name: str
    sentence: str = ""
    measurements: tuple[str, ...] = ()
    family: str = ""

    @property
    def id(self) -> int:
        return _hash(*self)


@dataclass
class Packed:
    lanes: Array
    strengths: Array
    """Each lane's strength for each row."""
    kinds: Array
    values: Array
    known: dict[int, Kind]


@lru_cache(maxsize=4096)
def _hash(*parts: object) -> int:
    return zlib.crc32(json.dumps(parts).encode())


def _present(judged: Judgement) -> Iterator[tuple[Evidence, str]]:
    """The evidence that some row has. Where the model names families, each is a kind apart."""
    present = [seen for seen in judged.evidence if seen.strength.any()]
    if judged.family is None:
        yield from ((seen, "") for seen in present)
        return
    bare = Evidence("flagged", np.full_like(judged.strengths, 1e-30), "")
    for index in np.unique(judged.family[judged.strengths > 0]).tolist():
        for seen in (bare, *present):
            own = np.where(judged.family == index, seen.strength, 0)
            yield replace(seen, strength=own), judged.families[index]


def pack(judgements: Sequence[Judgement]) -> Packed:
    rows = len(judgements[0].scores)
    lanes, strengths, known = [], [], {}
    kinds: list[tuple[object, ...]] = []
    values = [np.zeros(rows, np.float32)]
    lines: dict[int, int] = {}

    def line(column: Array) -> int:
        if id(column) not in lines:
            lines[id(column)] = len(values)
            values.append(column)
        return lines[id(column)]

    # Supporting detectors come last, once the others have made the row's channel a suspect.
    for judged in sorted(judgements, key=lambda judged: judged.supporting):
        if not judged.strengths.any():
            continue
        first = len(kinds)
        for seen, family in ((Evidence("flagged", values[0], ""), ""), *_present(judged)):
            about = seen.kind, seen.sentence, tuple(seen.measurements), family
            kind = _checked(Kind(judged.model, judged.detector, *about))
            known[kind.id] = kind
            traits = WIDE * (seen.scope == "host") | CONTROL * seen.control
            traits |= SUPPORTING * judged.supporting
            history = map(line, seen.history) if seen.history else (-1, -1)
            measured = [*map(line, seen.measurements.values()), *[0] * MAX_MEASUREMENTS]
            strength = line(seen.strength) if seen.strength is not values[0] else 0
            kinds.append((kind.id, traits, strength, *history, measured[:MAX_MEASUREMENTS]))
        ids = _hash(judged.model, judged.detector), _hash(judged.detector)
        lanes.append((*ids, 1 / judged.occasions, first, len(kinds)))
        strengths.append(judged.strengths)
    matrix = np.array(strengths, np.float32).reshape(-1, rows)
    tables = np.array(lanes, LANE), np.array(kinds, KIND)
    return Packed(tables[0], matrix, tables[1], np.array(values, np.float32), known)


@lru_cache(maxsize=4096)
def _checked(kind: Kind) -> Kind:
    where = f"evidence {kind.name!r} of detector {kind.detector!r}"
    if len(kind.measurements) > MAX_MEASUREMENTS:
        raise PluginError(f"{where} has more than {MAX_MEASUREMENTS} measurements")
    try:
        kind.sentence.format_map(dict.fromkeys(kind.measurements, 0.0))
    except (LookupError, ValueError, AttributeError, TypeError) as error:
        raise PluginError(f"{where}: its sentence does not fit its measurements: {error}") from None
    return kind
