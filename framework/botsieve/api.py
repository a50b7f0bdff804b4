"""The Python API.

`data` is a path, folder or glob, a list of those, an Arrow table or a pandas DataFrame. A table
has the flow columns or Zeek's. `score` and `read_flows` also take `{sensor: data}`.
"""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from botsieve.errors import SettingsError, SourceError
from botsieve.files import replacing
from botsieve.flowtable import FlowTable
from botsieve.inputs import Inputs, is_table
from botsieve.recipe import load_recipe
from botsieve.registry import Registry
from botsieve.scoring import Result, score_sensors
from botsieve.settings import DEFAULT_SENSOR, Emit, load_settings

PathLike = str | os.PathLike[str]


def _texts(values: Any) -> list[str]:
    values = [values] if isinstance(values, str | os.PathLike | int | float) else values or ()
    return [os.fspath(value) if isinstance(value, os.PathLike) else str(value) for value in values]


def _data(data: Any) -> Any:
    if is_table(data):
        return data
    if hasattr(data, "read"):
        raise SettingsError("give the file's path, not an open file")
    paths = list(data) if isinstance(data, Iterable) and not isinstance(data, str) else [data]
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise SettingsError(f"expected paths, an Arrow table or a DataFrame, not {data!r:.60}")
    return _texts(paths)


def _sensors(data: Any) -> dict[str, Any]:
    sensors = data if isinstance(data, Mapping) and data else {DEFAULT_SENSOR: data}
    return {str(name): _data(one) for name, one in sensors.items()}


def score(
    data: Any,
    *,
    models: PathLike | Iterable[PathLike] = (),
    local_nets: str | Iterable[str] = (),
    sinks: str | dict[str, Any] | Iterable[str | dict[str, Any]] = (),
    emit: Emit | None = None,
    threads: int | None = None,
    config: PathLike | None = None,
    allow: PathLike | Iterable[PathLike] = (),
    verdicts: bool | PathLike = False,
    report: PathLike | None = None,
    registry: Registry | None = None,
) -> Result:
    """Find infected hosts.

    With `verdicts=True` the result also holds every flow's score; a path gets them as a file.
    Where only part of the job could be done, the `SourceError` has that part as its `result`.
    """
    settings = load_settings(
        config,
        models=_texts(models),
        local_nets=_texts(local_nets),
        sinks=[sinks] if isinstance(sinks, str | dict) else list(sinks or ()),
        allow=_texts(allow),
        emit=emit,
        threads=threads,
    )
    verdict_file = Path(verdicts) if isinstance(verdicts, str | os.PathLike) else None
    keep, page = bool(verdicts) and not verdict_file, Path(report) if report else None
    with Inputs(settings, registry, outputs=[verdict_file, page]) as inputs:
        result = score_sensors(_sensors(data), inputs, verdict_file, keep, report=page)
    try:
        result.summary.raise_failures()
    except SourceError as error:
        error.result = result  # type: ignore[attr-defined]
        raise
    result.summary.warn_of_unjudged()
    return result


def read_flows(
    data: Any,
    *,
    features: str | Iterable[str] = (),
    local_nets: str | Iterable[str] = (),
    threads: int | None = None,
    config: PathLike | None = None,
    registry: Registry | None = None,
) -> pa.Table:
    """The flows as one table, with the columns of any feature sets named."""
    settings = load_settings(config, local_nets=_texts(local_nets), threads=threads)
    with Inputs(settings, registry) as inputs:
        flows = FlowTable(_sensors(data), _texts(features), inputs)
        table = pa.Table.from_batches(list(flows.batches()), flows.schema)
    inputs.summary.raise_failures()
    return table


def train(
    data: Any,
    *,
    recipe: PathLike,
    output: PathLike,
    label: str | None = None,
    benign: str | Iterable[str] = (),
    keep: str | Iterable[str] = (),
    ignore: str | Iterable[str] = (),
    captures: PathLike | None = None,
    hosts: PathLike | None = None,
    labels: PathLike | None = None,
    clean: PathLike | Iterable[PathLike] = (),
    local_nets: str | Iterable[str] = (),
    threads: int | None = None,
    config: PathLike | None = None,
    registry: Registry | None = None,
) -> dict[str, Any]:
    """Fit a recipe and write the model to `output`. Give the model's account of its training."""
    from botsieve.learning import training

    settings = load_settings(config, local_nets=_texts(local_nets), threads=threads)
    lists = Path(captures) if captures else None, Path(hosts) if hosts else None
    path = Path(output)
    with Inputs(settings, registry, outputs=[path]) as inputs, replacing(path) as file:
        chosen = load_recipe(os.fspath(recipe), inputs.registry)
        fitted = training.train(
            _data(data), chosen, inputs, label, _texts(benign), lists, _texts(keep),
            _texts(ignore), Path(labels) if labels else None, _texts(clean),
        )  # fmt: skip
        file.write(fitted.file)
    return fitted.model.training


def evaluate(
    data: Any,
    *,
    recipe: PathLike | None = None,
    models: PathLike | Iterable[PathLike] = (),
    label: str | None = None,
    benign: str | Iterable[str] = (),
    keep: str | Iterable[str] = (),
    ignore: str | Iterable[str] = (),
    captures: PathLike | None = None,
    hosts: PathLike | None = None,
    split: str | None = None,
    seed: int = 0,
    local_nets: str | Iterable[str] = (),
    threads: int | None = None,
    config: PathLike | None = None,
    registry: Registry | None = None,
) -> dict[str, Any]:
    """Measure a recipe on data left out of its fitting, or models as they are. Give the report."""
    from botsieve.learning.evaluation import job
    from botsieve.learning.material import Labelling

    if recipe and models:
        raise SettingsError("give a recipe or models, not both")
    settings = load_settings(
        config, models=_texts(models), local_nets=_texts(local_nets), threads=threads
    )
    lists = Path(captures) if captures else None, Path(hosts) if hosts else None
    labelling = Labelling(label, _texts(benign), lists, _texts(keep), _texts(ignore))
    with Inputs(settings, registry) as inputs:
        chosen = load_recipe(os.fspath(recipe), inputs.registry) if recipe else None
        return job.evaluate(_data(data), chosen, inputs, labelling, split, seed)
