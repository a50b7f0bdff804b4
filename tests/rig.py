"""A watcher that tests drive turn by turn, beside what `score` makes of the same records."""

import gzip
import json
import os
import time
from contextlib import closing

from botsieve.inputs import Inputs
from botsieve.registry import Registry
from botsieve.scoring import score_sensors
from botsieve.settings import load_settings
from botsieve.watching.plan import Plan
from botsieve.watching.signals import Signals
from botsieve.watching.status import read_status
from botsieve.watching.watcher import Watcher
from logs import beacon, split
from simulate import conn_log

HEADER, LINES = (
    [line.encode() for line in lines]
    for lines in split(conn_log(beacon(150) + beacon(150, "10.0.0.8", "203.0.113.10", 121)))
)


def tsv(start, stop):
    return b"".join(HEADER + LINES[start:stop])


def lines(start, stop):
    return b"".join(LINES[start:stop])


def put(path, data, age=0):
    """Write a file, packed if its name says so, that was last changed `age` seconds ago."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" and data[:1] != b"\x1f" else data)
    if age:
        os.utime(path, (time.time() - age,) * 2)
    return path


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


def read_events(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []


class Rig:
    def __init__(self, folder):
        self.folder, self.state, self.out = folder, folder / "state", folder / "out" / "events"
        self.logs = folder / "logs"
        self.live = self.logs / "current" / "conn.log"
        for made in self.out, self.live:
            made.parent.mkdir(parents=True)
        self.sensors = {"hq": [self.live.parent]}
        self.settings = {"emit": "all"}
        self.plugins = []
        self.watcher = None

    def _plan(self):
        settings = load_settings(**{"sinks": [f"file:{self.out}"]} | self.settings)
        return Plan(settings, {name: list(map(str, own)) for name, own in self.sensors.items()})

    def start(self, archives=False):
        self.watcher = Watcher(self._plan, self.state, Signals(), archives, Registry(self.plugins))
        return self.watcher

    def catch_up(self):
        """Read what is there, and leave the watcher running, with all of it committed."""
        watcher = self.watcher or self.start()
        for _ in range(3):  # The second may find a rotation, and the third reads on after it.
            for sensor in watcher.sensors.values():
                sensor.tailer.lookout.hurry()
                sensor._committed_at = 0
            while watcher.turn():
                pass

    def kill(self):
        """Stop with no last commit and no snapshot."""
        if self.watcher:
            self.watcher.close()
        self.watcher = None

    def once(self, archives=False):
        with closing(self.watcher or self.start(archives)) as watcher:
            self.watcher = None
            watcher.run(once=True)
        return self.events()

    def events(self):
        return [event for event in read_events(self.out) if event["type"] != "health"]

    def health(self, *kinds):
        events = [event for event in read_events(self.out) if event["type"] == "health"]
        return [
            event for event in events if event["kind"] in (kinds or {event["kind"]} - {"identity"})
        ]

    def status(self):
        return read_status(self.state)

    def scored(self, *contents, sensor="hq", **settings):
        """The events that `score` gives on files of these contents."""
        folder = self.folder / f"scored-{time.monotonic_ns()}"
        paths = [put(folder / str(number), data) for number, data in enumerate(contents)]
        given = self.settings | settings | {"sinks": [f"file:{folder}/events"]}
        with Inputs(load_settings(**given), Registry(self.plugins)) as inputs:
            score_sensors({sensor: paths}, inputs)
        return read_events(folder / "events")
