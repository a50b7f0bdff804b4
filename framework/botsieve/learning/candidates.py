"""Lists the recipes that a recipe's grids stand for."""

import math
import random
from dataclasses import replace
from itertools import product
from typing import Any

from botsieve.errors import SettingsError
from botsieve.options import checked_options, parameters
from botsieve.recipe import DetectorChoice, Recipe, Search, Step
from botsieve.registry import Entry, Registry

MAX_COMBINATIONS = 100_000
_TOO_MANY = f"the grids have more than {MAX_COMBINATIONS:,} combinations; search fewer at a time"


def has_choices(recipe: Recipe) -> bool:
    grids = [step.grid for step in recipe.steps] + [choice.grid for choice in recipe.detectors]
    return any(grids) or (recipe.search.one_detector and len(recipe.detectors) > 1)


def without_grids(recipe: Recipe) -> Recipe:
    """The recipe as it is written. Of detectors that are alternatives, that is the first."""
    detectors = recipe.detectors[: 1 if recipe.search.one_detector else None]
    return replace(
        recipe,
        steps=[replace(step, grid=[]) for step in recipe.steps],
        detectors=[replace(choice, grid=[]) for choice in detectors],
        search=Search(),
    )


def _entry(choice: Step | DetectorChoice, registry: Registry) -> Entry:
    return registry.get(choice.kind if isinstance(choice, Step) else "detector", choice.name)


def _settings[Choice: (Step, DetectorChoice)](
    choice: Choice, registry: Registry, skipped: list[str]
) -> list[Choice]:
    """Each combination of the grid that the component accepts."""
    entry, found = _entry(choice, registry), []
    if sum(math.prod(map(len, table.values())) for table in choice.grid) > MAX_COMBINATIONS:
        raise SettingsError(_TOO_MANY)
    for table in choice.grid or [{}]:
        for name, values in table.items():
            if not values:
                raise SettingsError(f"{entry}: its grid has no value for {name!r}")
        for values in map(list, product(*table.values())):
            options = choice.options | dict(zip(table, values, strict=True))
            checked_options(entry.load(), options, f"{entry}: grid")
            try:
                entry.create(options)
                found.append(replace(choice, options=options, grid=[]))
            except SettingsError as error:
                skipped.append(str(error))
    return found


def candidates(recipe: Recipe, registry: Registry, seed: int) -> tuple[list[Recipe], list[str]]:
    """The recipes to try, starting with the one as written, and why others cannot exist."""
    skipped: list[str] = []
    plain, search = without_grids(recipe), recipe.search
    steps = [_settings(step, registry, skipped) for step in recipe.steps]
    detectors = [_settings(choice, registry, skipped) for choice in recipe.detectors]
    found, total = {repr(plain): plain}, 0
    for own in [[one] for one in detectors] if search.one_detector else [detectors]:
        total += math.prod(map(len, steps)) * math.prod(map(len, own))
        if total > MAX_COMBINATIONS:
            raise SettingsError(_TOO_MANY)
        tried = list(product(product(*steps), product(*own)))
        if 0 < search.candidates < len(tried):
            tried = random.Random(seed).sample(tried, search.candidates)
        for own_steps, own_detectors in tried:
            one = replace(plain, steps=list(own_steps), detectors=list(own_detectors))
            found.setdefault(repr(one), one)
    if not total:
        raise SettingsError(f"no combination of the grids can exist: {skipped[0]}")
    return list(found.values()), skipped


def searched_options(candidate: Recipe, recipe: Recipe) -> dict[str, dict[str, Any]]:
    """What sets a candidate apart: its detectors, and the options that the grids name."""
    written: list[Step | DetectorChoice] = [*recipe.steps, *recipe.detectors]
    chosen: list[Step | DetectorChoice] = [*candidate.steps, *candidate.detectors]
    described = {}
    for part in chosen:
        varied = {key for one in written if one.name == part.name for t in one.grid for key in t}
        if varied or isinstance(part, DetectorChoice):
            described[part.name] = {k: v for k, v in part.options.items() if k in varied}
    return described


def seeded(recipe: Recipe, seed: int, registry: Registry) -> Recipe:
    """With `seed` added to the `random_state` of each step and detector that has one."""

    def shifted[Choice: (Step, DetectorChoice)](choice: Choice) -> Choice:
        option = parameters(_entry(choice, registry).load()).get("random_state")
        state = option and choice.options.get(option.name, option.default)
        if not option or not isinstance(state, int | None) or (not seed and state is not None):
            return choice
        state = ((state or 0) + seed) % (1 << 31)
        return replace(choice, options=choice.options | {option.name: state})

    steps, detectors = [shifted(s) for s in recipe.steps], [shifted(d) for d in recipe.detectors]
    return replace(recipe, steps=steps, detectors=detectors)
