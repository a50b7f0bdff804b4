"""Finds the installed plugins and makes their components."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

import pluggy

from botsieve import components
from botsieve.components import KINDS, Component, Resource
from botsieve.errors import BotsieveError, PluginError, SettingsError, unknown

log = logging.getLogger(__name__)


@contextmanager
def plugin_boundary(what: str) -> Iterator[None]:
    """Turn whatever a plugin raises into an error that names it."""
    try:
        yield
    except BotsieveError, MemoryError:
        raise
    except Exception as error:
        raise PluginError(f"{what} failed: {type(error).__name__}: {error}") from error


@dataclass(frozen=True)
class Entry:
    """A declaration and the plugin that made it."""

    declared: Component | Resource
    plugin: str
    distribution: metadata.Distribution | None = None

    def __str__(self) -> str:
        return f"{self.declared.kind} {self.declared.name!r}"

    @property
    def missing_extra(self) -> str | None:
        """How to install the component's extra, if a package of it is absent."""
        extra = getattr(self.declared, "extra", None)
        if not extra or self.distribution is None:
            return None
        from packaging.requirements import Requirement

        for needed in map(Requirement, self.distribution.requires or ()):
            wanted = needed.marker and needed.marker.evaluate({"extra": extra})
            if wanted and not any(metadata.distributions(name=needed.name)):
                return self._install_command(extra)
        return None

    def _install_command(self, extra: str) -> str:
        return f'pip install "{self.distribution.name if self.distribution else "."}[{extra}]"'

    @contextmanager
    def running(self) -> Iterator[None]:
        """The boundary around any call into this component."""
        with plugin_boundary(f"{self} of plugin {self.plugin!r}"):
            try:
                yield
            except ModuleNotFoundError as error:
                if not (extra := getattr(self.declared, "extra", None)):
                    raise
                raise PluginError(
                    f"{self} needs {error.name}; install it with: {self._install_command(extra)}"
                ) from error

    def load(self) -> type:
        module, _, name = self.declared.target.partition(":")
        with self.running():
            loaded: type = getattr(import_module(module), name)
        return loaded

    def create(self, options: Mapping[str, Any] | None = None) -> Any:
        """An instance, with `options` checked against the constructor's type hints."""
        from botsieve.options import checked_options

        cls = self.load()
        with self.running():
            return cls(**checked_options(cls, options or {}, str(self)))

    @property
    def path(self) -> Path:
        """Where a resource's file is."""
        package, _, inside = self.declared.target.partition(":")
        with self.running():
            return Path(import_module(package).__path__[0], inside)


class Registry:
    """Every declaration, by kind and name. A broken plugin is reported and left out."""

    def __init__(self, plugins: Iterable[object] = ()) -> None:
        """Load the `botsieve` entry points, then any `plugins` given as modules or objects."""
        self.broken: dict[str, str] = {}
        self._entries: dict[tuple[str, str], Entry] = {}
        for point in sorted(metadata.entry_points(group="botsieve"), key=lambda p: p.name):
            self._add(point.name, point.load, point.dist)
        for plugin in plugins:
            name = getattr(plugin, "__name__", type(plugin).__name__)
            self._add(name, lambda: plugin, None)  # noqa: B023 (called at once)

    def _add(
        self, name: str, load: Callable[[], object], origin: metadata.Distribution | None
    ) -> None:
        try:
            declarations = _declarations(load())
        except (Exception, SystemExit) as error:
            self.broken[name] = f"{type(error).__name__}: {error}"
            log.warning("plugin %r is broken and was left out: %s", name, self.broken[name])
            return
        for declared in declarations:
            entry = Entry(declared, name, origin)
            first = self._entries.setdefault((declared.kind, declared.name), entry)
            if first is not entry:
                raise PluginError(
                    f"plugins {first.plugin!r} and {name!r} both declare {entry}; uninstall one"
                )

    def entries(self, kind: str | None = None) -> list[Entry]:
        return [entry for entry in self._entries.values() if kind in (None, entry.declared.kind)]

    def names(self, kind: str) -> list[str]:
        return [entry.declared.name for entry in self.entries(kind)]

    def get(self, kind: str, name: str) -> Entry:
        if (kind, name) not in self._entries:
            raise SettingsError(unknown(kind, name, self.names(kind)))
        return self._entries[kind, name]


def _declarations(plugin: object) -> list[Component | Resource]:
    # A manager for each plugin, so that one that raises cannot hide the others' results.
    manager = pluggy.PluginManager("botsieve")
    manager.add_hookspecs(components)
    manager.register(plugin)
    manager.check_pending()
    results = manager.hook.botsieve_components()
    if not results:
        raise TypeError("it has no @hookimpl botsieve_components() that returns a list")
    found = [declared for result in results for declared in result]
    for declared in found:
        if not isinstance(declared, Component | Resource):
            raise TypeError(f"{declared!r} is not a Component")
        if isinstance(declared, Component) and declared.kind not in KINDS:
            raise ValueError(unknown("kind", declared.kind, KINDS))
        if not re.fullmatch(r"[\w.]+:.+", declared.target):
            raise ValueError(f"{declared.target!r} is not of the form 'module:Class'")
    return found
