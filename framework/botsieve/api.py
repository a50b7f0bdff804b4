"""The Python API.

`data` is a path, folder or glob, a list of those, an Arrow table or a pandas DataFrame. A table
has the flow columns or Zeek's. `score` and `read_flows` also take `{sensor: data}`.
"""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from botsieve.errors import SettingsError, SourceError
from botsieve.files import replacing
from botsieve.flowtable import FlowTable
from botsieve.inputs import Inputs, is_table
from botsieve.modelfile import load_model
from botsieve.recipe import load_recipe
from botsieve.registry import Registry
from botsieve.scoring import Result, score_sensors
from botsieve.settings import DEFAULT_SENSOR, Emit, load_settings

if TYPE_CHECKING:
    from botsieve.learning.material import Labelling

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
    scheduler: str | None = None,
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
        scheduler=scheduler,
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


def _labelling(label: str | None, benign: Any, keep: Any, ignore: Any, *files: Any) -> Labelling:
    from botsieve.learning.material import Labelling

    captures, hosts, companion = (Path(file) if file else None for file in files)
    lists = captures, hosts
    return Labelling(label, _texts(benign), lists, _texts(keep), _texts(ignore), companion)


def _write_page(report: dict[str, Any], path: PathLike | None) -> dict[str, Any]:
    from botsieve.learning.report.page import write_page

    if path:
        with replacing(Path(path)) as file:
            write_page(report, file)
    return report


def train(
    data: Any,
    *,
    output: PathLike,
    recipe: PathLike | None = None,
    extend: PathLike | None = None,
    label: str | None = None,
    benign: str | Iterable[str] = (),
    keep: str | Iterable[str] = (),
    ignore: str | Iterable[str] = (),
    captures: PathLike | None = None,
    hosts: PathLike | None = None,
    companion: PathLike | None = None,
    labels: PathLike | None = None,
    clean: PathLike | Iterable[PathLike] = (),
    local_nets: str | Iterable[str] = (),
    threads: int | None = None,
    config: PathLike | None = None,
    registry: Registry | None = None,
) -> dict[str, Any]:
    """Fit a recipe, or add classes to the model `extend`, and write the model to `output`.

    Give the model's account of its training.
    """
    from botsieve.learning import training

    if bool(recipe) == bool(extend):
        raise SettingsError("give a recipe, or a model to extend")
    settings = load_settings(config, local_nets=_texts(local_nets), threads=threads)
    labelling = _labelling(label, benign, keep, ignore, captures, hosts, companion)
    path, name = Path(output), _texts(recipe or extend)[0]
    with Inputs(settings, registry, outputs=[path]) as inputs, replacing(path) as file:
        chosen = load_model(name, inputs.registry) if extend else load_recipe(name, inputs.registry)
        taught = Path(labels) if labels else None
        fitted = training.train(_data(data), chosen, inputs, labelling, taught, _texts(clean))
        file.write(fitted.file)
    return fitted.model.training


def evaluate(
    data: Any,
    *,
    recipe: PathLike | Iterable[PathLike] | None = None,
    models: PathLike | Iterable[PathLike] = (),
    label: str | None = None,
    benign: str | Iterable[str] = (),
    keep: str | Iterable[str] = (),
    ignore: str | Iterable[str] = (),
    captures: PathLike | None = None,
    hosts: PathLike | None = None,
    companion: PathLike | None = None,
    by: str | None = None,
    split: str | None = None,
    seed: int = 0,
    seeds: int = 1,
    report: PathLike | None = None,
    local_nets: str | Iterable[str] = (),
    threads: int | None = None,
    scheduler: str | None = None,
    config: PathLike | None = None,
    registry: Registry | None = None,
) -> dict[str, Any]:
    """Measure recipes on data left out of their fitting, or models as they are. Give the report."""
    from botsieve.learning.evaluation import job
    from botsieve.learning.evaluation.subject import Plan

    if recipe and models:
        raise SettingsError("give a recipe or models, not both")
    settings = load_settings(
        config,
        models=_texts(models),
        local_nets=_texts(local_nets),
        threads=threads,
        scheduler=scheduler,
    )
    labelling = _labelling(label, benign, keep, ignore, captures, hosts, companion)
    with Inputs(settings, registry) as inputs:
        chosen = [load_recipe(name, inputs.registry) for name in _texts(recipe)]
        found = job.evaluate(_data(data), chosen, inputs, labelling, Plan(split, seed, seeds, by))
    return _write_page(found, report)


def tune(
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
    companion: PathLike | None = None,
    split: str | None = None,
    seed: int = 0,
    report: PathLike | None = None,
    local_nets: str | Iterable[str] = (),
    threads: int | None = None,
    scheduler: str | None = None,
    config: PathLike | None = None,
    registry: Registry | None = None,
) -> dict[str, Any]:
    """Search a recipe's grids, and write the winner to `output` as a recipe. Give the report."""
    from botsieve.learning import tuning
    from botsieve.learning.evaluation.subject import Plan

    settings = load_settings(
        config, local_nets=_texts(local_nets), threads=threads, scheduler=scheduler
    )
    labelling = _labelling(label, benign, keep, ignore, captures, hosts, companion)
    path = Path(output)
    with Inputs(settings, registry, outputs=[path]) as inputs, replacing(path) as file:
        chosen = load_recipe(os.fspath(recipe), inputs.registry)
        text, found = tuning.tune(_data(data), chosen, inputs, labelling, Plan(split, seed))
        file.write(text.encode())
    return _write_page(found, report)
