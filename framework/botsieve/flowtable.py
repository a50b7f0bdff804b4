"""The job behind `flows`: logs as one plain table, with features if they are asked for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from botsieve.arrays import to_arrow
from botsieve.export import plain_batch
from botsieve.featurizer import Featured, Featurizer
from botsieve.inputs import Inputs
from botsieve.reading.sensors import Naming
from botsieve.recipe import FeatureChoice
from botsieve.schema import FLOW_COLUMNS, LABELS, flow_batch
from botsieve.settings import DEFAULT_SENSOR


class FlowTable:
    def __init__(self, sensors: Mapping[str, Any], features: Sequence[str], inputs: Inputs) -> None:
        self._inputs = inputs
        self._choices = [FeatureChoice(name) for name in dict.fromkeys(features)]
        self._runs = []
        labels: set[str] = set()
        featurizer = self._featurizer(DEFAULT_SENSOR)
        wanted = featurizer.wanted(optional=(*FLOW_COLUMNS, *LABELS))
        for given, data in sensors.items():
            shares = inputs.split_sensors({given: data})
            naming = Naming(given, sensors.keys() - {given}, shares)
            for name, share in shares.items():
                batches, columns = inputs.open_named(name, share, wanted, naming)
                labels |= columns
                self._runs.append(batches)
        # Both or neither, since a log's first flows may well have no detailed label.
        self._columns = [*FLOW_COLUMNS, *(LABELS if labels.intersection(LABELS) else ())]
        self._features = featurizer.names(self._choices)
        empty = plain_batch("", flow_batch({}, self._columns, 0))
        added = [(name, pa.float32()) for name in dict.fromkeys(self._features)]
        self.schema = pa.schema([*empty.schema, *added])

    def _featurizer(self, sensor: str) -> Featurizer:
        networks = self._inputs.settings.networks(sensor)
        return Featurizer(self._choices, networks, self._inputs.registry)

    def batches(self, prepare: Callable[[pa.RecordBatch], Any] = lambda b: b) -> Iterator[Any]:
        """What `prepare`, which may run on any thread, makes of each batch."""

        def finish(sensor: str, read: pa.RecordBatch, featured: Featured) -> Any:
            flows = plain_batch(sensor, read.select(self._columns))
            values = featured.matrix(self._choices).T if self._choices else ()
            columns = {
                name: to_arrow(column, valid=~np.isnan(column))
                for name, column in zip(self._features, values, strict=True)
            }
            return prepare(pa.record_batch([*flows.columns, *columns.values()], schema=self.schema))

        for batches in self._runs:
            featurizer = cache(self._featurizer)
            yield from self._inputs.workers.run(
                partial(finish, sensor, batch, featurizer(sensor).transform(batch))
                for sensor, batch in batches
            )
        if not self._inputs.summary.flows:
            self._inputs.summary.raise_failures()
