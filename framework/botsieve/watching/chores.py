"""What a watcher does now and then, beside reading."""

import time
from collections.abc import Mapping
from pathlib import Path

from botsieve.summary import counted
from botsieve.tailing.hints import Hints
from botsieve.tailing.places import unwatched_loggers
from botsieve.watching.dispatch import Dispatch
from botsieve.watching.sensor import Sensor

_LOOK_SECONDS = 5


class Chores:
    def __init__(self, dispatch: Dispatch) -> None:
        self._tell = dispatch.tell
        self._loggers: list[Path] = []
        self.hints: Hints | None = None
        self.hurry()

    def hurry(self) -> None:
        self._beat_at = self._look_at = 0.0

    def beat(
        self, every_seconds: float, host: str, watcher: str, sensors: Mapping[str, Sensor]
    ) -> None:
        if every_seconds and (now := time.monotonic()) >= self._beat_at:
            self._beat_at = now + every_seconds
            flows = {name: sensor.intake.totals["flows"] for name, sensor in sensors.items()}
            text = f"{host} is watching {counted(len(sensors), 'sensor')}"
            self._tell(
                None, "heartbeat", text, severity="low", host=host, flows=flows, watcher=watcher
            )

    def look_around(
        self, sensors: Mapping[str, Sensor], allow_problem: str | None, some_failed: bool
    ) -> None:
        if (now := time.monotonic()) < self._look_at:
            return
        self._look_at = now + _LOOK_SECONDS
        if allow_problem:
            self._tell(None, "unreadable", allow_problem, file="allow")
        folders = [folder for one in sensors.values() for folder in one.tailer.lookout.folders]
        if self.hints:
            self.hints.watch(folders)
        loggers = self._loggers if some_failed else unwatched_loggers(folders)
        for folder in (folder for folder in loggers if folder not in self._loggers):
            text = f"{folder} is not watched; give '{folder.parent}/logger*' for all Zeek's loggers"
            self._tell(None, "unwatched_logger", text, folder=str(folder))
        self._loggers = loggers

    def close(self) -> None:
        if self.hints:
            self.hints.close()
