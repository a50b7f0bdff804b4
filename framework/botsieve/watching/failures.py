"""The sensors that have failed, and when and how each tries again."""

import time
from typing import NamedTuple

from botsieve.errors import PluginError
from botsieve.watching.dispatch import Dispatch
from botsieve.watching.history import History
from botsieve.watching.setup import Setup

_FIRST_SECONDS, _LAST_SECONDS = 5, 600


class _Failure(NamedTuple):
    message: str
    retry_at: float
    next_wait: float


class Failures:
    def __init__(self, dispatch: Dispatch) -> None:
        self._dispatch = dispatch
        self._failures: dict[str, _Failure] = {}
        self.setups: dict[str, Setup] = {}
        """For sensors that go on with only some of the models."""

    def __contains__(self, sensor: str) -> bool:
        return sensor in self._failures

    def __bool__(self) -> bool:
        return bool(self._failures)

    def messages(self) -> dict[str, str]:
        return {sensor: failure.message for sensor, failure in self._failures.items()}

    def is_due(self, sensor: str) -> bool:
        return self._failures[sensor].retry_at <= time.monotonic()

    def end(self, sensor: str) -> None:
        del self._failures[sensor]

    def add(self, sensor: str, error: Exception, history: History | None) -> None:
        """The first retry comes at once, to commit what went before the failure."""
        message, is_plugin = str(error) or "out of memory", isinstance(error, PluginError)
        if is_plugin and history and self._drop_models(sensor, history, message):
            self._failures[sensor] = _Failure(message, 0, 0)
            return
        wait = self._failures[sensor].next_wait if sensor in self else 0
        longer = min(max(2 * wait, _FIRST_SECONDS), _LAST_SECONDS)
        self._failures[sensor] = _Failure(message, time.monotonic() + wait, longer)
        text = f"{message}; this sensor's logs wait until that is mended"
        kind = "plugin_failed" if is_plugin else "sensor_failed"
        self._dispatch.tell(sensor, kind, text, severity="high")

    def _drop_models(self, sensor: str, history: History, message: str) -> bool:
        models = history.setup.models
        working = history.working_models() if len(models) > 1 else []
        if not 0 < len(working) < len(models):
            return False
        self.setups[sensor] = history.setup.only(working)
        names = ", ".join(model.recipe.name for n, model in enumerate(models) if n not in working)
        text = f"{message}; going on without model {names} until the next reload"
        self._dispatch.tell(sensor, "plugin_failed", text, severity="high", model=names)
        return True
