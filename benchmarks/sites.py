"""Many sensors in one process, the correlator's rate, and how much sooner shared evidence alerts.

Usage: sites.py [rate|large|correlate|sooner]...   Needs BOTSIEVE_DATA.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from statistics import median
from typing import Any

from timing import BOTSIEVE, FOLDER, Command, built, header, once, side_by_side, target

SENSORS, LARGE_LOGS, FLEET = 100, 10, 25
REPLAYED = re.compile(r"10\.(10\d)\.0\.(\d+)")
FAMILIES = ("trickbot", "miuref", "bunitu")
"""Those that the data has several captures of."""


def deal(log: Path, folder: Path) -> None:
    """The same flows with each host at one site: in 100 logs, in 10, and with a sensor column."""
    draft = folder.with_suffix(".part")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    with ExitStack() as stack, log.open() as lines, (draft / "column.log").open("w") as column:
        small, large = (
            [stack.enter_context((draft / f"{size}{n}.log").open("w")) for n in range(count)]
            for size, count in (("small", SENSORS), ("large", LARGE_LOGS))
        )
        number = 0
        for line in lines:
            if line[0] == "#":
                added = {"#fields": "\tsensor", "#types": "\tstring"}.get(line.split()[0], "")
                column.write(f"{line[:-1]}{added}\n")
                for site in (*small, *large):
                    site.write(line)
                continue
            _, _, src, _, dst, _ = line.split("\t", 5)
            # A flow between other addresses stays with the one before it.
            if host := REPLAYED.fullmatch(src) or REPLAYED.fullmatch(dst):
                number = (int(host[1]) * 250 + int(host[2])) % SENSORS
            small[number].write(line)
            large[number % LARGE_LOGS].write(line)
            column.write(f"{line[:-1]}\tsite{number}\n")
    draft.rename(folder)


def inputs() -> tuple[Path, Path, list[str]]:
    log, folder = built("tsv.log", "workloads.py", "tsv"), FOLDER / "sites"
    if not folder.exists():
        deal(log, folder)
    return log, folder, [f"--sensor=site{n}={folder}/small{n}.log" for n in range(SENSORS)]


def against_one(title: str, commands: dict[str, Command], rounds: int) -> None:
    header(title)
    timings = side_by_side(commands, rounds)
    one = timings.pop("one sensor")
    for name, many in timings.items():
        share = one.seconds / many.seconds
        target(f"{title}: {name}, against one sensor", f"{share:.0%}", "70%", share >= 0.7)


def rate() -> None:
    log, folder, sensors = inputs()
    once([BOTSIEVE, "score", *sensors[:2]])  # Fills the cache of compiled code.
    commands: dict[str, Command] = {
        "one sensor": [BOTSIEVE, "score", log],
        "100 sensors of 50,000 flows": [BOTSIEVE, "score", *sensors],
        "100 sensors in one log's column": [BOTSIEVE, "score", folder / "column.log"],
    }
    against_one("`score`, 5 M flows", commands, rounds=3)


def large_inputs() -> tuple[Path, list[str]]:
    """Ten sensors read each log, to spare the disk."""
    log, folder = built("tenfold.log", "workloads.py", "tenfold"), inputs()[1]
    return log, [f"--sensor=site{n}={folder}/large{n % LARGE_LOGS}.log" for n in range(SENSORS)]


def large() -> None:
    log, sensors = large_inputs()
    commands: dict[str, Command] = {
        "one sensor": [BOTSIEVE, "score", log],
        "100 sensors of 500,000 flows": [BOTSIEVE, "score", *sensors],
    }
    against_one("`score`, 50 M flows", commands, rounds=1)


def correlate() -> None:
    """The 100 sites' incidents, copied to 25 times as many sites."""
    _, folder, sensors = inputs()
    found, fleet, state = folder / "found.jsonl", folder / "fleet.jsonl", folder / "state"
    with found.open("w") as file:
        command = [BOTSIEVE, "score", *sensors, "--format=jsonl"]
        subprocess.run(list(map(str, command)), stdout=file, stderr=subprocess.DEVNULL, check=True)
    count = 0
    with fleet.open("w") as file, found.open() as lines:
        for event in map(json.loads, lines):
            for copy in range(FLEET if event["type"] == "incident" else 0):
                changes = {key: f"{event[key]}-{copy}" for key in ("id", "sensor")}
                if "raises" not in event:
                    count += 1
                    print(json.dumps(event | changes | {"flows": []}), file=file)
    shutil.rmtree(state, ignore_errors=True)
    command = [BOTSIEVE, "correlate", fleet, "--once", f"--state={state}", "--format=table"]
    print("| correlate | Wall | CPU | Memory | Events a second |\n| --- | --- | --- | --- | --- |")
    first, again = once(command), once(command)
    rate = f"{count / first.seconds:,.0f}"
    print(f"| {count:,} incidents from {FLEET * SENSORS:,} sensors | {first} | {rate} |")
    print(f"| a restart with that state | {again} | |")
    shutil.rmtree(state)


def sooner() -> None:
    """Each capture is a site. Its revisions reach the correlator in the order of log time."""
    import botsieve
    from botsieve.campaigns.correlator import Correlator
    from botsieve.campaigns.rules import Linking

    def minutes(text: str) -> float:
        return datetime.fromisoformat(text).timestamp() / 60

    def first_alerts(events: list[dict[str, Any]]) -> dict[str, float]:
        """Per sensor, from the sensor itself or from the correlator."""
        correlator, found = Correlator(Linking()), dict[str, float]()
        for event in events:
            for one in (event, *correlator.add([event])):
                if one["type"] == "incident" and one["severity"] != "low":
                    found.setdefault(one["sensor"], minutes(event["time"]))
        return found

    train = Path(os.environ["BOTSIEVE_DATA"], "captures", "train")
    paths = [path for family in FAMILIES for path in sorted(train.glob(f"*-{family}.*"))]
    sensors = {path.name.split(".")[0].removeprefix("ctu-botnet-"): path for path in paths}
    FOLDER.mkdir(parents=True, exist_ok=True)
    (output := FOLDER / "sooner.jsonl").unlink(missing_ok=True)
    botsieve.score(sensors, sinks=f"file:{output}")
    written = map(json.loads, output.read_text().splitlines())
    events = [one for one in written if one["type"] == "incident" and "raises" not in one]
    events.sort(key=lambda one: (one["time"], one["sensor"], one["revision"]))
    together = first_alerts(events)
    print("| Capture | Alert alone | Sooner, all infected at once | Sooner, infected last |")
    print("| --- | --- | --- | --- |")
    gains = []
    for sensor in sensors:
        own = [one for one in events if one["sensor"] == sensor]
        others = {one["id"]: one for one in events if one["sensor"] != sensor}
        if (alone := first_alerts(own).get(sensor)) is None:
            print(f"| {sensor} | none | | |")
            continue
        last = first_alerts([*others.values(), *own])[sensor]
        gains.append((alone, alone - together[sensor], alone - last))
        print(f"| {sensor} |", " | ".join(f"{gain:,.0f} min" for gain in gains[-1]), "|")
    medians = (f"{median(column):,.0f} min" for column in zip(*gains, strict=True))
    print("| median |", " | ".join(medians), "|")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (rate, large, correlate, sooner)}
    for name in sys.argv[1:] or parts:
        parts[name]()
        print()
