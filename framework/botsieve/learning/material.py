"""Finds the captures in what the user gave, and where their labels come from."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from botsieve.errors import SettingsError, SourceError
from botsieve.inputs import Inputs, is_table
from botsieve.learning.captures import TRAIN, Capture
from botsieve.learning.companion import find_companion, holds_packets, stem
from botsieve.learning.labels import ColumnLabels, HostLabels, Labeller, class_in_name
from botsieve.learning.listing import Lists, described_captures, listed_captures
from botsieve.learning.tables import (
    alike,
    check_label,
    for_dataset,
    for_flows,
    has,
    is_dataset,
    with_fallback,
)
from botsieve.parsing.tabular.names import TEXT, lacking_for_flows
from botsieve.reading.frames import Frame, Table, TableFile
from botsieve.reading.logfile import LogFile
from botsieve.reading.sensors import is_export
from botsieve.recipe import Recipe
from botsieve.settings import DEFAULT_SENSOR

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Labelling:
    """What the user said about the labels."""

    label: str | None = None
    benign: Sequence[str] = ()
    lists: Lists = (None, None)
    keep: Sequence[str] = ()
    ignore: Sequence[str] = ()
    companion: Path | None = None


@dataclass
class Material:
    recipe: Recipe
    """With the features that the data can give."""
    labeller: Labeller
    captures: list[tuple[Capture, Any]]
    """Of every role, each with what `Inputs.open` takes."""
    about: dict[str, Any] = field(default_factory=dict)


@dataclass(eq=False)
class _Found:
    capture: Capture
    file: LogFile | None
    table: Table | None

    @property
    def data(self) -> Any:
        return self.table.table if isinstance(self.table, Frame) else [self.file]

    def classed(self, label: str) -> Capture:
        """A table without the label column takes its file's name as its class."""
        if not self.file or not self.table or has(self.table, label):
            return self.capture
        name = class_in_name(self.file.name)
        log.warning("%s: no column %r, so its class is %r", self.file.name, label, name)
        return replace(self.capture, label=name)


def gather(
    data: Any, recipe: Recipe, inputs: Inputs, labelling: Labelling, fitting: bool = True
) -> Material:
    """`data` is a list of paths, or a table. Without `fitting`, the recipe's features are fixed."""
    if labelling.label:
        material = _by_column(data, recipe, inputs, labelling, labelling.label, fitting)
    elif is_table(data):
        raise SettingsError("a table needs the name of its label column")
    else:
        labeller = HostLabels(recipe.training)
        captures = listed_captures(data, labelling.lists, inputs)
        recipe = with_fallback(recipe, [files for _, files in captures], inputs)
        material = Material(for_flows(recipe), labeller, captures)
    if (labelling.keep or labelling.ignore) and not material.about:
        raise SettingsError("--keep and --ignore choose a dataset's columns, but these are flows")
    return material


def _by_column(
    data: Any, recipe: Recipe, inputs: Inputs, labelling: Labelling, label: str, fitting: bool
) -> Material:
    found: list[_Found]
    if is_table(data):
        found = [_Found(Capture("table", Path()), None, Frame(data))]
    else:
        found = [
            _Found(capture, file := inputs.rereadable(given), TableFile.open(file, inputs.sources))
            for capture, files in described_captures(data, labelling.lists[0], inputs)
            for given in files
        ]
    found = _with_companions(found, labelling.companion, inputs)
    recipe = with_fallback(recipe, [one.data for one in found], inputs)
    tables = [one.table for one in found if one.table]
    others = [one.file for one in found if one.file and not one.table]
    if not is_dataset(tables, others, recipe, inputs, fitting):
        captures = _flows(found, label, inputs)
        return Material(for_flows(recipe), ColumnLabels(label, labelling.benign), captures)
    if strange := [file.name for file in others if file.chosen]:
        raise SourceError(f"{strange[0]}: not a CSV or Parquet table, as the others are")
    inputs.summary.left_alone += [file.name for file in others]
    tables = alike(tables, label, inputs)
    check_label(tables, label)
    found = [one for one in found if one.table in tables]
    checks = [one.table for one in found if one.capture.role != TRAIN]
    fitted_on = [table for table in tables if table not in checks] or tables
    recipe, about = for_dataset(recipe, fitted_on, label, labelling.keep, labelling.ignore)
    captures = [(one.classed(label), one.data) for one in found]
    return Material(recipe, ColumnLabels(TEXT + label, labelling.benign), captures, about)


def _with_companions(found: list[_Found], given: Path | None, inputs: Inputs) -> list[_Found]:
    """Packet captures get their labelled logs. Those, and other logs of them, are no captures."""
    packets = {one: one.file for one in found if one.file and holds_packets(one.file, inputs)}
    if given and not packets:
        raise SettingsError("--companion labels packet captures, but none is among the paths")
    spent, prefixes = set(), []
    for one, file in packets.items():
        companion = given or find_companion(path := Path(file.name))
        one.capture = replace(one.capture, companion=companion)
        spent.add(companion.resolve())
        prefixes += [] if given else [f"{path.with_name(stem(path))}.", f"{companion.parent}/conn."]

    def is_spent(file: LogFile) -> bool:
        beside = not file.chosen and file.name.startswith(tuple(prefixes))
        return beside or Path(file.name).resolve() in spent

    return [one for one in found if one in packets or not (one.file and is_spent(one.file))]


def _flows(found: list[_Found], label: str, inputs: Inputs) -> list[tuple[Capture, Any]]:
    """A listed capture's logs are read together, and each sensor of an export by itself."""
    exports = [
        one
        for one in found
        if one.table and not lacking_for_flows(one.table.names)
        if not one.file or is_export(one.file, inputs.sources)
    ]
    if len(exports) == len(found):
        check_label([one.table for one in exports if one.table], label)
    captures: list[tuple[Capture, Any]] = []
    for one in found:
        if one in exports:
            sensors = inputs.split_sensors({DEFAULT_SENSOR: one.data})
            capture = one.classed(label)
            captures += [
                (
                    replace(capture, name=f"{capture.name}/{name}")
                    if sensors.keys() - {name}
                    else capture,
                    own,
                )
                for name, own in sensors.items()
            ]
        elif captures and captures[-1][0] is one.capture:
            captures[-1][1].append(one.file)
        else:
            captures.append((one.capture, one.data))
    return captures
