"""Times whole processes, side by side."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

HERE = Path(__file__).parent
BOTSIEVE = Path(sys.executable).with_name("botsieve")
FOLDER = Path(os.environ.get("BOTSIEVE_BENCH", HERE.parent / "build" / "bench"))
"""Where the inputs are kept between runs."""
Command = Sequence[object]
TARGET = "Target: "


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s | {self.cpu_seconds:.2f} s | {self.peak_megabytes:,.0f} MB"


def once(command: Command) -> Timing:
    """A child inherits its parent's peak memory, so the caller has to stay small."""
    with tempfile.TemporaryFile() as errors:
        began = time.perf_counter()
        child = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - began
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            errors.seek(0)
            raise SystemExit(f"{command} failed:\n{errors.read().decode()}")
    return Timing(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def side_by_side(commands: Mapping[str, Command], rounds: int = 3) -> dict[str, Timing]:
    """Run the commands in turn, `rounds` times over. Print and give each one's medians."""
    runs = [[once(command) for command in commands.values()] for _ in range(rounds)]
    timings = {}
    for name, own in zip(commands, zip(*runs, strict=True), strict=True):
        timings[name] = Timing(*map(median, zip(*own, strict=True)))
        print(f"| {name} | {timings[name]} |", flush=True)
    return timings


def header(title: str) -> None:
    """Begin a table for `side_by_side`."""
    print(f"\n| {title} | Wall | CPU | Peak memory |\n| --- | ---: | ---: | ---: |")


def target(what: str, measured: str, wanted: str, met: bool) -> None:
    """A row for the table of targets."""
    print(f"{TARGET}| {what} | {measured} | {wanted} | {'met' if met else '**missed**'} |")


def built(name: str, script: str, *arguments: object) -> Path:
    """The input `name`, which `script ARGUMENTS FILE` writes unless it is already there."""
    if not (path := FOLDER / name).exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        subprocess.run(
            [sys.executable, HERE / script, *map(str, arguments), path],
            stdout=sys.stderr,
            check=True,
        )
    return path
