"""Kills a watcher again and again while its logs rotate and its sinks fail, then checks that the
sinks hold exactly the events that `score` gives, each once.

Usage: PYTHONPATH=examples python tests/soak.py KILLS [SEED [opensearch]]

Each watcher is forked from this process, which has imported everything, so that it gets to work
within milliseconds. The seed fixes the logs, the rotations and the outages. Where a kill lands
also depends on the machine.
"""

import gzip
import json
import os
import random
import select
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from itertools import count
from pathlib import Path

import simulate
from botsieve.cli import cli
from botsieve.delivery import Outbox
from botsieve.tailing import catalog, lookout
from botsieve.watching import history, sensor, store, watcher
from kills import ROTATIONS, all_lines, rotate
from logs import beacon, eve_log, split
from rig import append

AIMS = [
    (store.Store, "write_snapshot"),
    (store.Store, "save"),
    (store.Store, "tidy"),
    (Outbox, "enqueue"),
    (Outbox, "wake"),
    (sensor.Sensor, "step"),
    (sensor.Sensor, "prepare"),
]
"""Half of the watchers die just after one of these, since chance seldom hits a short moment."""


class Writer:
    """Writes a log a piece at a time, and rotates it a step at a time."""

    def __init__(self, folder, lines, chance):
        self.folder, self.text, self.chance = folder, b"".join(lines), chance
        self.written, self.rotations, self._steps = 0, Counter(), iter(())
        self.file = None

    def write(self, size, whole=False):
        stop = min(self.written + size, len(self.text))
        if whole and stop:
            stop = self.text.index(b"\n", stop - 1) + 1
        if stop > self.written:
            self.file = self.file or self.open()
            self.file.write(self.text[self.written : stop])
            self.written = stop

    def close(self):
        self.write(0, whole=True)
        self.file.close()
        self.file = None

    def step(self, size):
        self.write(self.chance.randrange(size))
        if not next(self._steps, False) and self.file and self.chance.random() < 0.15:
            self.rotations[how := self.chance.choice(self.ways)] += 1
            self._steps = getattr(self, how)(self.rotations.total())

    def finish(self):
        for _ in self._steps:
            pass
        self.write(len(self.text))

    def compress(self, path, archive):
        """As gzip does it: the archive is seen half written, and the file goes last."""
        packed, status = gzip.compress(path.read_bytes(), 1), path.stat()
        append(archive, packed[: (half := self.chance.randrange(len(packed)))])
        yield True
        append(archive, packed[half:])
        os.utime(archive, ns=(status.st_atime_ns, status.st_mtime_ns))
        path.unlink()


class Zeek(Writer):
    ways = "hourly", "hourly", "restart"

    def __init__(self, folder, log, chance):
        header, lines = split(log)
        super().__init__(folder, map(str.encode, lines), chance)
        self.header, self.spool = "".join(header).encode(), folder / "spool" / "zeek"
        for made in self.spool, folder / "spool" / "tmp", folder / "logs":
            made.mkdir(parents=True)
        self.path = folder / "logs" / "current"
        self.path.symlink_to(self.spool)

    def open(self):
        file = (self.spool / "conn.log").open("wb", buffering=0)
        file.write(self.header)
        return file

    def hourly(self, number):
        self.close()
        moved = (self.spool / "conn.log").rename(self.spool / f"conn.2026-01-05-{number:08}.log")
        yield True
        yield from self.compress(moved, self._archive(number))

    def restart(self, number):
        self.close()
        moved = self.spool.rename(self.spool.parent / "tmp" / f"post-terminate-standalone-{number}")
        self.spool.mkdir()
        yield True
        yield from self.compress(moved / "conn.log", self._archive(number))
        moved.rmdir()

    def _archive(self, number):
        day, hour = divmod(number, 24)
        (folder := self.folder / "logs" / f"2026-01-{day + 1:02}").mkdir(exist_ok=True)
        return folder / f"conn.{hour:02}:00:00-{hour + 1:02}:00:00.log.gz"


class Suricata(Writer):
    ways = "create", "copytruncate"

    def __init__(self, folder, log, chance):
        super().__init__(folder, [log.encode()], chance)
        folder.mkdir()
        self.path = folder / "eve.json"

    def open(self):
        return self.path.open("ab", buffering=0)

    def _shift(self, number):
        for old in range(number - 1, 0, -1):
            Path(f"{self.path}.{old}.gz").rename(f"{self.path}.{old + 1}.gz")

    def create(self, number):
        self._shift(number)
        moved = self.path.rename(f"{self.path}.1")
        self.path.touch()
        yield True  # Until its SIGHUP, it writes on to the old file.
        self.close()
        yield from self.compress(moved, Path(f"{moved}.gz"))

    def copytruncate(self, number):
        self._shift(number)
        self.write(0, whole=True)
        copy = Path(shutil.copy2(self.path, f"{self.path}.1"))
        self.file.truncate(0)
        yield True
        yield from self.compress(copy, Path(f"{copy}.gz"))


def botsieve(*arguments):
    cli.main(list(map(str, arguments)), standalone_mode=False)


def in_child(work, log):
    if child := os.fork():
        return child
    status = 1
    try:
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT), 2)
        work()
        status = 0
    except BaseException:
        sys.excepthook(*sys.exc_info())
    os._exit(status)


def hasten(chance, started):
    """Make a watcher do in milliseconds what takes it minutes, and perhaps aim its death."""
    watcher.POLL_SECONDS, lookout._SWEEP_SECONDS, catalog.QUIET_SECONDS = 0.004, 0.02, 0.02
    sensor._COMMIT_SECONDS, history._SMALL_BYTES = 0.01, chance.choice([1 << 10, 1 << 23])
    run = watcher.Watcher.run
    watcher.Watcher.run = lambda *given: (os.write(started, b"."), run(*given))
    if chance.random() < 0.5:
        (owner, name), calls, last = chance.choice(AIMS), count(), chance.randrange(5)
        real = getattr(owner, name)

        def aimed(*given):
            result = real(*given)
            if next(calls) == last:
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        setattr(owner, name, aimed)


def keyed(events):
    return {(event["id"], event.get("revision")): event for event in events}


def soak(folder, kills, seed, server=None):
    chance = random.Random(seed)
    hosts = range(2 + kills // 25)
    bots = [
        flow
        for n in hosts
        for flow in beacon(
            100, f"10.1.0.{n + 1}", f"203.0.113.{n + 100}", start=simulate.START + 97 * n
        )
    ]
    bots.sort(key=lambda flow: flow.start)
    office = sorted(simulate.office(chance))[: 20 * kills]
    conn = simulate.conn_log(office + bots, seed)
    # One-way records stay open in the source until the log moves on, as the last flow makes it.
    eve = eve_log(bots, ["netflow"]) + eve_log(beacon(1, start=bots[-1].start + 300))
    (folder / "conn.log").write_text(conn)
    (folder / "eve.json").write_text(eve)
    expected, log, out = folder / "expected", folder / "stderr", folder / "out" / "events.jsonl"
    logs = f"--sensor=zeek={folder}/conn.log", f"--sensor=eve={folder}/eve.json"
    botsieve("score", *logs, "--emit=all", "--threads=1", f"--sink=file:{expected}")

    writers = Zeek(folder / "zeek", conn, chance), Suricata(folder / "suricata", eve, chance)
    watch = ["watch", "--emit=all", f"--sensor=zeek={writers[0].path}"]
    watch += [f"--sensor=eve={writers[1].path}", f"--state={folder}/state", f"--sink=file:{out}"]
    index = f"soak-{os.getpid()}"
    if server:
        server.request("PUT", f"/{index}")
        watch.append(f"--sink={server.sink(index)}")
    out.parent.mkdir()
    away, outages, down = folder / "away", 0, False

    def set_sinks(fail):
        (out.parent if fail else away).rename(away if fail else out.parent)
        if server:
            server.request("PUT", f"/{index}/_settings", {"index.blocks.write": fail})

    botsieve("watch", "--once", *logs, f"--state={folder}/warm", f"--sink=file:{folder}/warmed")
    assert not os.waitpid(in_child(lambda: botsieve(*watch, "--once"), log), 0)[1]
    for number in range(kills):
        own, (ready, started) = random.Random(chance.random()), os.pipe()
        child = in_child(lambda: (hasten(own, started), botsieve(*watch)), log)  # noqa: B023
        os.close(started)
        if chance.random() < 0.8:  # The others are killed while they recover.
            select.select([ready], [], [], 60)
        for _ in range(chance.randrange(1, 8)):
            for writer in writers:
                writer.step(len(writer.text) // (3 * kills))
            time.sleep(chance.uniform(0, 0.025))
        os.kill(child, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status == -signal.SIGKILL, log.read_text()[-3000:]
        os.close(ready)
        for _ in range(chance.choice([0, 0, 1, 12])):
            for writer in writers:
                writer.step(len(writer.text) // (3 * kills))
        if not down and chance.random() < 0.2:
            rotate(out, chance.choice(ROTATIONS), number)
        if chance.random() < (0.3 if down else 0.08):
            set_sinks(down := not down)
            outages += down
    if down:
        set_sinks(False)
    for writer in writers:
        writer.finish()
    status = os.waitpid(in_child(lambda: botsieve(*watch, "--once"), log), 0)[1]
    assert not status, log.read_text()[-3000:]

    wanted = list(map(json.loads, expected.read_bytes().splitlines()))
    found = list(map(json.loads, all_lines(out)))
    for name in "zeek", "eve":
        # Whether the correlator raises a sighting for a while depends on which sensor is ahead.
        own = [e for e in found if e.get("sensor") == name and e["type"] != "health"]
        own = [e for e in own if "raises" not in e]
        assert own == [e for e in wanted if e.get("sensor") == name and "raises" not in e], name
    troubles = [
        e["message"] for e in found if e.get("kind", "identity") != "identity" and e["sensor"]
    ]
    assert not troubles, troubles
    assert len(keyed(found)) == len(found)
    if server:
        stored = server.documents(index)
        assert len(stored) == len(found) and keyed(stored).keys() == keyed(found).keys()
    kinds = Counter(event["type"] for event in wanted)
    rotations = sum(writer.rotations.total() for writer in writers)
    print(
        f"{kills:,} kills, {rotations:,} rotations, {outages:,} outages: {kinds['verdict']:,} "
        f"verdicts and {kinds['incident']:,} incident revisions, each once, in the file"
        + " and in OpenSearch"
        * bool(server)
    )


if __name__ == "__main__":
    from servers import opensearch

    kills, seed = int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 1
    scratch = tempfile.mkdtemp(prefix="botsieve-soak-")
    print(f"in {scratch}, which is kept if the run fails", flush=True)
    soak(Path(scratch), kills, seed, opensearch() if "opensearch" in sys.argv else None)
    shutil.rmtree(scratch)
