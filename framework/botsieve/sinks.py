"""Opens the sinks that URLs name, and hands events to them."""

from collections.abc import Iterable, Sequence

from botsieve.contracts import Event
from botsieve.errors import SettingsError
from botsieve.model import Part
from botsieve.options import parameters
from botsieve.registry import Registry


class Sinks:
    def __init__(self, urls: Iterable[str], registry: Registry) -> None:
        self._parts = [_open(url, registry) for url in urls]

    def __bool__(self) -> bool:
        return bool(self._parts)

    def write(self, events: Sequence[Event]) -> None:
        for part in self._parts if events else ():
            with part.entry.running():
                part.component.write(events)

    def close(self) -> None:
        for part in self._parts:
            if hasattr(part.component, "close"):
                with part.entry.running():
                    part.component.close()


def _open(url: str, registry: Registry) -> Part:
    name, colon, target = url.partition(":")
    if not colon and name not in registry.names("sink"):
        raise SettingsError(f"a sink is written NAME:TARGET, as in file:{url}")
    entry = registry.get("sink", name.lower())
    first = list(parameters(entry.load()))[:1]
    return Part(
        entry, entry.create(dict.fromkeys(first, target.removeprefix("//")) if target else {})
    )
