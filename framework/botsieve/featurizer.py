"""The stateful front of the pipeline, which scoring, training and export share."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from botsieve import placement
from botsieve.arrays import Array, coded_array, numbers, present
from botsieve.clock import Clock
from botsieve.contracts import Evidence, FeatureSet, Stateful, Wanted
from botsieve.errors import PluginError
from botsieve.parsing.tabular.names import own_name
from botsieve.recipe import FeatureChoice
from botsieve.registry import Entry, Registry
from botsieve.schema import IDENTITY, PLACEMENT_COLUMNS, Direction
from botsieve.sequences import Sequences, sequence_names
from botsieve.sight import Sight


@dataclass
class Featured:
    """A batch of placed flows, with each feature set's matrix."""

    flows: pa.RecordBatch
    matrices: dict[tuple[str, int], Array]
    """By feature set and length of sequence."""

    def matrix(self, choices: Iterable[FeatureChoice]) -> Array:
        parts = [self.matrices[_key(choice), choice.sequence] for choice in choices]
        return parts[0] if len(parts) == 1 else np.vstack([part.T for part in parts]).T


def _key(choice: FeatureChoice) -> str:
    return f"{choice.name} {json.dumps(choice.options, sort_keys=True, default=str)}"


def _of_local_hosts(directions: pa.Array, rows: pa.RecordBatch) -> pa.Array:
    """A dataset's row without a time or a local host has no direction: it gets a verdict only."""
    codes = numbers(directions)
    whole = np.all([present(rows[name]) for name in ("start", "src_ip", "dst_ip")], axis=0)
    return coded_array(codes, directions.dictionary, whole & (codes != Direction.FOREIGN))


class Featurizer(Stateful):
    """Places one sensor's flows, keeps its clock, and computes each feature set once."""

    def __init__(
        self, choices: Iterable[FeatureChoice], local_nets: Iterable[str], registry: Registry
    ) -> None:
        self._placer, self._clock = placement.Placer(local_nets), Clock()
        self._sight = Sight()
        self._sets: dict[str, tuple[Entry, FeatureSet]] = {}
        self._sequences: dict[tuple[str, int], Sequences] = {}
        for choice in choices:
            if (key := _key(choice)) not in self._sets:
                entry = registry.get("features", choice.name)
                self._sets[key] = entry, entry.create(choice.options)
            if choice.sequence > 1:
                width = len(self._sets[key][1].features)
                self._sequences[key, choice.sequence] = Sequences(choice.sequence, width)
        needs = [name for _, features in self._sets.values() for name in features.needs]
        self._rows_only = bool(needs) and all(map(own_name, needs))
        """Only a dataset's own columns are read, so rows need not be flows."""

    def wanted(self, required: Iterable[str] = (), optional: Iterable[str] = ()) -> Wanted:
        """What to ask of the sources, given what the caller needs besides."""
        needs = [name for _, features in self._sets.values() for name in features.needs]
        needs = [name for name in needs if name not in PLACEMENT_COLUMNS]
        return Wanted(
            tuple(dict.fromkeys((*(() if self._rows_only else IDENTITY), *needs, *required))),
            (*IDENTITY, "flow_id", "duration", "dst_bytes", *placement.COLUMNS, *optional),
        )

    def names(self, choices: Iterable[FeatureChoice]) -> list[str]:
        names = []
        for choice in choices:
            features = self._sets[_key(choice)][1].features
            names += sequence_names([one.name for one in features], choice.sequence)
        return names

    def transform(self, flows: pa.RecordBatch) -> Featured:
        flows = flows if self._rows_only else self._sight.correct(flows)
        directions = self._placer.directions(flows)
        if self._rows_only:
            directions = _of_local_hosts(directions, flows)
        added = directions, *self._clock.advance(flows)
        flows = pa.RecordBatch.from_arrays(
            [*flows.columns, *added], [*flows.schema.names, *PLACEMENT_COLUMNS]
        )
        matrices = {}
        for key, (entry, features) in self._sets.items():
            with entry.running():
                matrices[key, 1] = matrix = np.asarray(features.transform(flows), np.float32)
            if matrix.shape != (expected := (flows.num_rows, len(features.features))):
                raise PluginError(f"{entry} gave a {matrix.shape} matrix, not {expected}")
        for (key, length), sequences in self._sequences.items():
            matrices[key, length] = sequences.extend(matrices[key, 1], flows)
        return Featured(flows, matrices)

    def describe(self, featured: Featured, choices: Iterable[FeatureChoice]) -> list[Evidence]:
        """What the chosen feature sets can say about each row. Safe on any thread."""
        found: list[Evidence] = []
        for key in map(_key, choices):
            entry, features = self._sets[key]
            with entry.running():
                found += features.evidence(featured.matrices[key, 1], featured.flows)
        return found

    def shed(self) -> dict[str, int]:
        hosts = [sequences.shed for sequences in self._sequences.values()]
        return ({"sequence hosts": sum(hosts)} if hosts else {}) | {
            f"{entry.declared.name} {table}": count
            for entry, features in self._sets.values()
            for table, count in features.shed().items()
        }

    def get_state(self) -> Any:
        sets = {key: features.get_state() for key, (_, features) in self._sets.items()}
        return {
            "clock": self._clock.get_state(),
            "sight": self._sight.get_state(),
            "features": sets,
            "sequences": {key: one.get_state() for key, one in self._sequences.items()},
        }

    def set_state(self, state: Any) -> None:
        self._clock.set_state(state["clock"])
        self._sight.set_state(state["sight"])
        for key, (entry, features) in self._sets.items():
            if key in state["features"]:  # A set that the saved models did not use starts empty.
                with entry.running():
                    features.set_state(state["features"][key])
        for name, saved in state.get("sequences", {}).items():
            if name in self._sequences:
                self._sequences[name].set_state(saved)
