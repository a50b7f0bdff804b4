"""A sink. With `--sink NAME:PATH`, its first option gets the PATH."""

from collections.abc import Sequence
from pathlib import Path

from botsieve import Event


class Hosts:
    def __init__(self, path: str) -> None:
        self.path = path

    def write(self, events: Sequence[Event]) -> None:
        with Path(self.path).open("a") as file:
            for event in events:
                if event["type"] == "incident":
                    print(event["time"], event["severity"], event["host"], file=file)
