"""Notices two watchers that give their sensors the same name."""

from collections.abc import Iterator
from typing import Any

from botsieve.contracts import Event, Stateful
from botsieve.health import health_event

MAX_NAMES, _MAX_WATCHERS = 10_000, 8
_CONFLICT = ""
"""Stands for a watcher that is known only by an event that contradicts another."""


def _shared_name(sensor: str, sign: str) -> Event:
    text = (
        f"two watchers call their sensor {sensor!r} ({sign}). Their incidents count as one "
        "sensor's and form no campaign; give each a name of its own with --sensor NAME=PATH"
    )
    return health_event("shared_name", text, sensor)


class Watchers(Stateful):
    """Each one is reported once."""

    def __init__(self) -> None:
        self._by_name: dict[str, list[str]] = {}
        self.changed = False

    def _is_new(self, sensor: str, watcher: str) -> bool:
        if sensor not in self._by_name and len(self._by_name) >= MAX_NAMES:
            return False
        known = self._by_name.setdefault(sensor, [])
        if watcher in known or len(known) >= _MAX_WATCHERS:
            return False
        known.append(watcher)
        self.changed = True
        return True

    def hear(self, health: Event) -> Iterator[Event]:
        """A watcher gives its id and its sensors' names when it starts, and in each heartbeat."""
        details = health.get("details")
        if not isinstance(details, dict) or not isinstance(watcher := details.get("watcher"), str):
            return
        names = details.get("sensors") or details.get("flows")
        for name in names if watcher and isinstance(names, list | dict) else ():
            if isinstance(name, str) and self._is_new(name, watcher):
                first, *others = (one for one in self._by_name[name] if one != _CONFLICT)
                if others:
                    sign = f"{first} and {watcher}, unless one has replaced the other"
                    yield _shared_name(name, sign)

    def conflict(self, sensor: str, sign: str) -> Iterator[Event]:
        if self._is_new(sensor, _CONFLICT):
            yield _shared_name(sensor, sign)

    def get_state(self) -> Any:
        return {name: list(known) for name, known in self._by_name.items()}

    def set_state(self, state: Any) -> None:
        self._by_name = {name: list(known) for name, known in state.items()}
