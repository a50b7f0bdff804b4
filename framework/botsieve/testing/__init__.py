"""Checks that a component keeps its contract. Each raises `AssertionError`."""

from botsieve.registry import Entry, Registry
from botsieve.testing.checks import check_detector, check_reducer, check_sampler
from botsieve.testing.recipes import check_recipe
from botsieve.testing.streams import check_features, check_sink, check_source, check_transport

__all__ = [
    "check_detector",
    "check_features",
    "check_recipe",
    "check_reducer",
    "check_sampler",
    "check_sink",
    "check_source",
    "check_transport",
    "components",
]


def components(
    kind: str, plugin: str | None = None, registry: Registry | None = None
) -> list[Entry]:
    """Those that are installed with their extras. `plugin` is an entry point's name."""
    entries = (registry or Registry()).entries(kind)
    return [one for one in entries if plugin in (None, one.plugin) and not one.missing_extra]
