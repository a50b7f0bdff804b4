"""Measures `watch`: catching up, latency, idle CPU, and growth over a simulated month.

Usage: watch.py [catch_up] [latency] [idle] [month]. It needs Linux, for /proc.
"""

import json
import os
import shlex
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import islice
from pathlib import Path

from isal import igzip

from timing import BOTSIEVE, FOLDER, built, header, once, side_by_side, target
from workloads import EPOCH, HEADER, RECORDS

RATE, LIVE_SECONDS, TICK_SECONDS = 50_000, 25, 0.01
IDLE_SECONDS = 15
DAYS, KEPT_DAYS, HOURLY_FLOWS = 30, 7, 6000


def records() -> Iterator[bytes]:
    with built("tsv.log", "workloads.py", "tsv").open("rb") as file:
        yield from islice(file, HEADER.count("\n"), None)


def flows_read(folder: Path) -> int:
    uri = f"file:{folder}/state/state.db?mode=ro"
    with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True)) as connection:
        for (progress,) in connection.execute("SELECT progress FROM sensors"):
            return int(json.loads(progress)["totals"].get("flows", 0))
    return -1


def watch(folder: Path) -> list[object]:
    places = f"--state={folder}/state", f"--sink=file:{folder}/events"
    return [BOTSIEVE, "watch", folder / "current", *places]


@contextmanager
def watching(folder: Path, *more: str) -> Iterator[tuple[int, Callable[[int], None]]]:
    """A watcher's process id, and a function that waits until it has read so many flows."""

    def reach(flows: int) -> None:
        while flows_read(folder) < flows:
            if child.poll() is not None:
                raise SystemExit("the watcher stopped")
            time.sleep(0.05)

    with subprocess.Popen(list(map(str, [*watch(folder), *more]))) as child:
        try:
            yield child.pid, reach
        finally:
            child.terminate()


def catch_up(folder: Path) -> None:
    (folder / "current" / "conn.log").symlink_to(log := built("tsv.log", "workloads.py", "tsv"))
    header("5 M flows of Zeek TSV")
    clear = shlex.join(["rm", "-rf", f"{folder}/state", f"{folder}/events"])
    afresh = "sh", "-c", f'{clear}; exec "$@"', "-"
    commands: dict[str, list[object]] = {
        "score": [BOTSIEVE, "score", log, f"--sink=file:{folder}/events"],
        "watch": [*watch(folder), "--once"],
    }
    for threads in 1, 2:
        score, caught_up = side_by_side(
            {
                f"{name} --threads {threads}": [*afresh, *command, f"--threads={threads}"]
                for name, command in commands.items()
            }
        ).values()
        share = score.seconds / caught_up.seconds
        what = f"`watch` catching up, against `score`, with `--threads {threads}`"
        target(what, f"{share:.0%}", "50%", share >= 0.5)


def latency(folder: Path) -> None:
    """From a line's write to its verdict's arrival in the file sink, with a warm history."""
    lines, live = records(), folder / "current" / "conn.log"
    with live.open("wb") as file:
        file.write(HEADER.encode())
        file.writelines(islice(lines, warm := RECORDS - RATE * LIVE_SECONDS - 1))
        os.fsync(file.fileno())
    once([*watch(folder), "--once"])
    each, delays = int(RATE * TICK_SECONDS), []
    written: list[float] = []
    arrivals: list[tuple[int, float]] = []
    with (
        watching(folder, "--emit=all") as (pid, reach),
        live.open("ab", buffering=0) as file,
        (folder / "events").open("rb") as events,
    ):
        file.write(next(lines))
        reach(warm + 1)
        time.sleep(1)
        events.seek(0, os.SEEK_END)
        ticks, arrived, rest = round(LIVE_SECONDS / TICK_SECONDS), 0, b""
        began, cpu = time.monotonic(), cpu_seconds(pid)
        while arrived < ticks * each:
            while len(written) < min((time.monotonic() - began) / TICK_SECONDS, ticks):
                written.append(began + len(written) * TICK_SECONDS)
                file.write(b"".join(islice(lines, each)))
            whole, _, rest = (rest + events.read()).rpartition(b"\n")
            arrived += whole.count(b'{"type":"verdict"')
            arrivals.append((arrived, time.monotonic()))
            time.sleep(TICK_SECONDS / 2)
        cpu = cpu_seconds(pid) - cpu
    for tick, moment in enumerate(written):
        delays.append(arrivals[bisect_right(arrivals, ((tick + 1) * each, 0))][1] - moment)
    delays.sort()
    print(
        f"\nAt {RATE:,} lines a second with `--emit all`, a verdict is in the file sink after "
        f"{delays[len(delays) // 2]:.2f} s at the median and {delays[-1]:.2f} s at most, "
        f"on {cpu / LIVE_SECONDS:.0%} of a core."
    )
    late = delays[len(delays) * 99 // 100]
    target(f"Line to verdict at {RATE:,} lines a second, p99", f"{late:.2f} s", "1 s", late <= 1)


def cpu_seconds(pid: int) -> float:
    return (
        sum(int(f.read_text().split()[0]) for f in Path(f"/proc/{pid}/task").glob("*/schedstat"))
        / 1e9
    )


def archive(folder: Path, log: str, hour: int) -> Path:
    day = folder / time.strftime("%Y-%m-%d", time.gmtime(EPOCH + hour // 24 * 86_400))
    day.mkdir(exist_ok=True)
    return day / f"{log}.{hour % 24:02}:00:00-{(hour + 1) % 24:02}:00:00.log.gz"


def idle(folder: Path) -> None:
    """Beside a Zeek with thirty other logs, and a week of their archives."""
    lines, others = records(), [f"other{chr(97 + n // 26)}{chr(97 + n % 26)}" for n in range(30)]
    for hour in range(24 * KEPT_DAYS):
        archive(folder, "conn", hour).write_bytes(igzip.compress(HEADER.encode() + next(lines)))
        for name in others:
            archive(folder, name, hour).touch()
    for name in others:
        (folder / "current" / f"{name}.log").write_text(f"#path\t{name}\n{EPOCH}.0\t{name}\n")
    (folder / "current" / "conn.log").write_bytes(HEADER.encode() + next(lines))
    with watching(folder) as (pid, reach):
        reach(1)
        time.sleep(3)
        before = cpu_seconds(pid)
        time.sleep(IDLE_SECONDS)
        share = (cpu_seconds(pid) - before) / IDLE_SECONDS
    target("An idle watcher's share of a core", f"{share:.2%}", "1%", share < 0.01)


def retimed(line: bytes, number: int) -> bytes:
    """Two in three flows go to a peer never seen before, so that the history fills its tables."""
    cells = line.split(b"\t", 5)
    cells[0] = b"%.6f" % (EPOCH + 3600 * number / HOURLY_FLOWS)
    if number % 3:
        cells[4] = b"23.%d.%d.%d" % tuple(number.to_bytes(3))
    return b"\t".join(cells)


def month(folder: Path) -> None:
    """The records are spread evenly over the month, and archived hourly as zeekctl does it."""
    lines, live = records(), folder / "current" / "conn.log"
    print("\n| Day | Flows | Memory | State folder |\n| --- | --- | --- | --- |")
    with watching(folder) as (pid, reach):
        reach(0)
        for hour in range(24 * DAYS):
            text = HEADER.encode() + b"".join(
                retimed(line, number)
                for number, line in enumerate(islice(lines, HOURLY_FLOWS), hour * HOURLY_FLOWS)
            )
            live.write_bytes(text)
            moved = live.rename(live.with_name(f"conn.{hour:08}.log"))
            archive(folder, "conn", hour).write_bytes(igzip.compress(text, 1))
            moved.unlink()
            if (day := (hour + 1) / 24).is_integer():
                if day > KEPT_DAYS:
                    shutil.rmtree(archive(folder, "conn", hour - 24 * KEPT_DAYS).parent)
                if day % 3 == 0:
                    reach(flows := (hour + 1) * HOURLY_FLOWS)
                    time.sleep(0.1)  # For the snapshot before the latest to be deleted.
                    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
                    memory = pages * os.sysconf("SC_PAGE_SIZE") / 1e6
                    size = sum(path.stat().st_size for path in folder.glob("state/**/*")) / 1e6
                    print(
                        f"| {day:.0f} | {flows:,} | {memory:.0f} MB | {size:.0f} MB |", flush=True
                    )


if __name__ == "__main__":
    built("tsv.log", "workloads.py", "tsv")
    for part in catch_up, latency, idle, month:
        if part.__name__ in sys.argv or not sys.argv[1:]:
            with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
                Path(scratch, "current").mkdir()
                part(Path(scratch))
