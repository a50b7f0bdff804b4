"""The job behind `flows`: logs as one plain table, with features if they are asked for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from botsieve.arrays import to_arrow
from botsieve.export import plain_batch
from botsieve.featurizer import Featured, Featurizer
from botsieve.inputs import Inputs
from botsieve.recipe import FeatureChoice
from botsieve.schema import FLOW_COLUMNS, LABELS, flow_batch


class FlowTable:
    def __init__(self, sensors: Mapping[str, Any], features: Sequence[str], inputs: Inputs) -> None:
        self._inputs = inputs
        self._choices = [FeatureChoice(name) for name in dict.fromkeys(features)]
        self._runs = []
        labels: set[str] = set()
        for sensor, data in inputs.split_sensors(sensors).items():
            featurizer = Featurizer(
                self._choices, inputs.settings.networks(sensor), inputs.registry
            )
            wanted = featurizer.wanted(optional=(*FLOW_COLUMNS, *LABELS))
            batches, columns = inputs.open_sensor(data, wanted)
            labels |= columns
            self._runs.append((sensor, featurizer, batches))
        # Both or neither, since a log's first flows may well have no detailed label.
        self._columns = [*FLOW_COLUMNS, *(LABELS if labels.intersection(LABELS) else ())]
        self._features = featurizer.names(self._choices)
        empty = plain_batch("", flow_batch({}, self._columns, 0))
        added = [(name, pa.float32()) for name in dict.fromkeys(self._features)]
        self.schema = pa.schema([*empty.schema, *added])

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

        for sensor, featurizer, batches in self._runs:
            yield from self._inputs.workers.run(
                partial(finish, sensor, batch, featurizer.transform(batch)) for batch in batches
            )
        if not self._inputs.summary.flows:
            self._inputs.summary.raise_failures()
