"""The settings file, which the command line and the Python API add to."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from botsieve.addresses import parse_network
from botsieve.campaigns.rules import Linking
from botsieve.errors import SettingsError
from botsieve.incidents.rules import Rules
from botsieve.options import build, read_toml
from botsieve.roles import Roles
from botsieve.watching.options import WatchOptions

DEFAULT_SENSOR = "default"
MAX_THREADS = 256
Emit = Literal["incidents", "flagged", "all"]


def url_scheme(path: str) -> str | None:
    """The `name` of `name://...` and `name+tls://...`, where a PATH is a URL."""
    found = re.match(r"([a-z][\w.-]+)(\+\w+)?://", path, re.IGNORECASE)
    return found[1].lower() if found else None


def _check_networks(networks: list[str]) -> None:
    try:
        for network in networks:
            parse_network(network)
    except SettingsError as error:
        raise ValueError(f"local_nets: {error}") from None


@dataclass(frozen=True)
class Sensor:
    paths: list[str] = field(default_factory=list)
    local_nets: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        _check_networks(self.local_nets)


@dataclass(frozen=True)
class Settings:
    local_nets: list[str] = field(default_factory=list)
    models: list[str] = field(default_factory=lambda: ["bundled"])
    sinks: list[Any] = field(default_factory=list)
    """URLs, or tables of a `url` and options."""
    emit: Emit = "incidents"
    threads: int | None = None
    scheduler: str = ""
    """A Dask scheduler's address, or "local"."""
    sensors: dict[str, Sensor] = field(default_factory=dict)
    sources: dict[str, dict[str, Any]] = field(default_factory=dict)
    transports: dict[str, dict[str, Any]] = field(default_factory=dict)
    incidents: Rules = field(default_factory=Rules)
    campaigns: Linking = field(default_factory=Linking)
    roles: Roles = field(default_factory=Roles)
    watch: WatchOptions = field(default_factory=WatchOptions)
    allow: list[str] = field(default_factory=list)
    """Allow-list files."""

    def __post_init__(self) -> None:
        _check_networks(self.local_nets)
        if not all(isinstance(sink, str | dict) for sink in self.sinks):
            raise ValueError("each of sinks must be a URL, or a table with a url")
        if not self.models:
            raise ValueError("models must name at least one model")
        if self.threads is not None and not 1 <= self.threads <= MAX_THREADS:
            raise ValueError(f"threads must be from 1 to {MAX_THREADS}")

    def networks(self, sensor: str) -> list[str]:
        return self.local_nets + self.sensors.get(sensor, Sensor()).local_nets


def load_settings(path: str | os.PathLike[str] | None = None, **given: Any) -> Settings:
    """The file's settings. `given` adds networks, sinks and allow-lists, and replaces the rest."""
    settings = Settings() if path is None else _read(Path(path).expanduser())
    given = {name: value for name, value in given.items() if value is not None and value != []}
    checked = build(Settings, given, "settings")
    changes = {name: getattr(checked, name) for name in given}
    for name in {"local_nets", "sinks", "allow"} & changes.keys():
        listed = getattr(settings, name)
        changes[name] = listed + [item for item in changes[name] if item not in listed]
    return replace(settings, **changes)


def _read(path: Path) -> Settings:
    """Paths in the file are relative to it."""
    table = read_toml(path)
    if not isinstance(table.get("sinks", []), list):  # Said here, so that no secret is repeated.
        raise SettingsError(f'{path}: write sinks = ["URL"], or a [[sinks]] table for each')
    if isinstance(table.get("emit"), str):
        table["emit"] = table["emit"].lower()
    settings = build(Settings, table, str(path))

    def beside(text: str) -> str:
        as_it_is = text == "-" or text.startswith("~") or url_scheme(text)
        return text if as_it_is else str(path.parent / text)

    sensors = {
        name: replace(sensor, paths=list(map(beside, sensor.paths)))
        for name, sensor in settings.sensors.items()
    }
    models = [
        beside(model) if Path(model).stem != model or Path(beside(model)).is_file() else model
        for model in settings.models
    ]
    sinks = [
        {"relative_to": str(path.parent), **({"url": sink} if isinstance(sink, str) else sink)}
        for sink in settings.sinks
    ]
    watch = replace(settings.watch, state=settings.watch.state and beside(settings.watch.state))
    allow = list(map(beside, settings.allow))
    relative = {"relative_to": str(path.parent)}
    settings = replace(
        settings, transports={n: relative | t for n, t in settings.transports.items()}
    )
    return replace(settings, sensors=sensors, models=models, sinks=sinks, watch=watch, allow=allow)
