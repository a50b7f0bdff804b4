"""Runs an outbox in child processes, and kills each with SIGKILL around a write."""

import gzip
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

from botsieve.formats import render_lines
from botsieve_plugins.sinks.bulk import OpenSearch
from botsieve_plugins.sinks.file import File
from receivers import Queues, incident, verdict

ROTATIONS = "none", "rename", "copytruncate", "gzip", "copy-gzip", "olddir"


def rotate(path, how, number):
    old = path.with_name(f"{path.name}.{number:04}")
    if how == "none" or not path.exists():
        return
    if how == "olddir":
        (old := path.parent / "old" / f"{number:04}").parent.mkdir(exist_ok=True)
    if how.startswith("copy"):
        shutil.copy2(path, old)
        path.write_bytes(b"")
    else:
        path.rename(old)
    if how.endswith("gzip"):
        Path(f"{old}.gz").write_bytes(gzip.compress(old.read_bytes()))
        old.unlink()


def all_lines(path):
    """Of the file and its rotated copies, oldest first."""
    copies = [*path.parent.glob(f"{path.name}.*"), *path.parent.glob("old/*")]
    copies.sort(key=lambda copy: copy.name.removesuffix(".gz")[-4:])
    texts = [
        gzip.decompress(one.read_bytes()) if one.suffix == ".gz" else one.read_bytes()
        for one in [*copies, path]
        if one.exists()
    ]
    assert all(text.endswith(b"\n") for text in texts if text)
    return b"".join(texts).splitlines()


def events_of_round(number):
    return [*(verdict(40 * number + at) for at in range(40)), incident(1, number + 1)]


def run_kills(folder, sink, rounds):
    """In a process of its own, since one that has threads cannot safely fork."""
    subprocess.run([sys.executable, __file__, folder, sink, str(rounds)], check=True)
    return [event for number in range(rounds) for event in events_of_round(number)]


def _die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def _live(folder, sink, number):
    chance = random.Random(number)
    moment = chance.choice(["before", "during", "during", "after", "recovered", "any"])

    def write(self, events, write=None):
        if moment == "during" and isinstance(self, File):
            text = render_lines(events, self.format)
            with self.path.open("ab") as file:
                file.write(text[: chance.randrange(len(text))])
        elif moment != "before":
            write(self, events[: len(events) // 2] if moment == "during" else events)
        if moment != "any":
            _die()

    for kind in File, OpenSearch:
        kind.write = lambda self, events, real=kind.write: write(self, events, real)
        if moment == "recovered":
            kind.recover = lambda *given, real=kind.recover: _die(real(*given))
    queues = Queues(folder, sink)
    queues.put(events_of_round(number))
    if moment == "any":
        threading.Timer(chance.uniform(0, 0.01), _die).start()
    queues.deliver()


if __name__ == "__main__":
    folder, sink = Path(sys.argv[1]), sys.argv[2]
    for number in range(int(sys.argv[3])):
        if not (child := os.fork()):
            _die(_live(folder, sink, number))
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
        rotate(folder / "events.jsonl", random.Random(-number).choice(ROTATIONS), number)
