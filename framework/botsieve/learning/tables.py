"""Recognises labelled data as a dataset, and fits a recipe's features to its columns."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

from botsieve.errors import SettingsError, SourceError, unknown
from botsieve.featurizer import Featurizer
from botsieve.inputs import Inputs
from botsieve.learning.columns import choose_columns
from botsieve.parsing.tabular.cells import SENSOR
from botsieve.parsing.tabular.names import column_key, find_columns, lacking_for_flows, listed
from botsieve.reading.frames import Frame, Table
from botsieve.reading.logfile import LogFile
from botsieve.reading.sensors import is_log
from botsieve.recipe import FeatureChoice, Recipe
from botsieve.summary import counted

log = logging.getLogger(__name__)
COLUMNS = "columns"
"""The feature set that takes the place of a recipe's others, where rows are not flows."""


def for_flows(recipe: Recipe) -> Recipe:
    features = [choice for choice in recipe.features if choice.name != COLUMNS]
    if not features:
        raise SettingsError(f"recipe {recipe.name!r} needs a CSV or Parquet table, and --label")
    return replace(recipe, features=features)


def with_fallback(recipe: Recipe, captures: Sequence[Any], inputs: Inputs) -> Recipe:
    """The recipe with its `fallback_features`, if some capture cannot give the others."""
    plain = replace(recipe, fallback_features=[])
    if not recipe.fallback_features:
        return plain
    wanted = Featurizer(for_flows(recipe).features, (), inputs.registry).wanted()
    with inputs.uncounted():
        try:
            for data in captures:
                inputs.open(data, wanted)
            inputs.summary.raise_failures()
        except SourceError:
            own = [choice for choice in recipe.features if choice.name == COLUMNS]
            return replace(plain, features=recipe.fallback_features + own)
    return plain


def is_dataset(
    tables: Sequence[Table],
    others: Sequence[LogFile],
    recipe: Recipe,
    inputs: Inputs,
    fitting: bool,
) -> bool:
    """Whether there are tables, and nothing to give the flows that the recipe's features need."""
    if all(choice.name == COLUMNS for choice in recipe.features):
        return bool(tables)
    if (
        not fitting
        or not tables
        or any(file.chosen or is_log(file, inputs.sources) for file in others)
    ):
        return False
    wanted, refusals = Featurizer(for_flows(recipe).features, (), inputs.registry).wanted(), []
    for table in tables:
        if table.file and lacking_for_flows(table.names) and not is_log(table.file, inputs.sources):
            continue
        try:
            with inputs.uncounted():
                asked = replace(wanted, optional=(*wanted.optional, SENSOR))
                inputs.open(
                    table.table if isinstance(table, Frame) else [LogFile(table.name)], asked
                )
            return False
        except SourceError as error:
            refusals += [error] if table.file or not lacking_for_flows(table.names) else []
    if refusals:
        log.warning("read as a dataset, and not as flows: %s", refusals[0])
    return True


def alike(tables: Sequence[Table], label: str, inputs: Inputs) -> list[Table]:
    """The tables that have most of the main one's columns, that one first."""
    main = max(tables, key=lambda t: (has(t, label), t.file and (t.file.chosen, t.file.size)))
    kept = [main]
    for table in (table for table in tables if table is not main):
        shared = find_columns(table.names, main.names)
        if 2 * len(shared) >= len(main.names):
            kept.append(table)
            continue
        missing = listed([name for name in main.names if name not in shared])
        if table.file and table.file.chosen:
            raise SourceError(f"{table.name}: unlike {main.name}, it has no column {missing}")
        log.warning("%s: left out, as it has no column %s", table.name, missing)
        inputs.summary.left_alone.append(table.name)
    return kept


def has(table: Table, label: str) -> bool:
    return bool(find_columns(table.names, [label]))


def check_label(tables: Sequence[Table], label: str) -> None:
    """File names stand in for a label column that is absent, but not for one that is misspelt."""
    if not any(has(table, label) for table in tables):
        names = tables[0].names
        near = get_close_matches(column_key(label), list(map(column_key, names)), cutoff=0.75)
        if near or len(tables) == 1:
            raise SourceError(f"{tables[0].name}: {unknown('column', label, names):.500}")


def for_dataset(
    recipe: Recipe, tables: Sequence[Table], label: str, keep: Sequence[str], ignore: Sequence[str]
) -> tuple[Recipe, dict[str, Any]]:
    """The recipe with the tables' columns as its features, and an account of the choice."""
    options = next((one.options for one in recipe.features if one.name == COLUMNS), {})
    if "numbers" not in options and "categories" not in options:
        keep, ignore = [*options.get("keep", ()), *keep], [*options.get("ignore", ()), *ignore]
        choice = choose_columns(tables, label, keep, ignore)
        options = options | {"numbers": choice.numbers, "categories": choice.categories}
        left_out = choice.left_out
    else:
        left_out = {}
    used = [*options.get("numbers", ()), *options.get("categories", ())]
    if find_columns(used, [label]):
        raise SettingsError(f"{label!r} is the label, and cannot be a feature as well")
    reasons = "; ".join(f"{why} ({listed(names, 50)})" for why, names in left_out.items())
    log.warning(
        "the features are %s of the table%s",
        counted(len(used), "column"),
        f", leaving out: {reasons}" if reasons else "",
    )
    if any(choice.sequence > 1 for choice in recipe.features):
        log.warning("these rows are no host's flows in order, so each is a sequence of one")
    about = {"columns": used, "columns_left_out": left_out}
    return replace(recipe, features=[FeatureChoice(COLUMNS, options)]), about
