"""Writes a watcher's state folder as a kill leaves it, for later versions to go on from.

Usage: PYTHONPATH=examples python tests/state_fixture.py

Run it for each release, and keep the file that it adds to tests/states. test_watch.py opens each.
"""

import shutil
import tempfile
from importlib.metadata import version
from pathlib import Path

from rig import Rig, append, lines, put, tsv

FOLDER = Path(__file__).with_name("states")


def write_state(archive):
    """It has a snapshot with history, a journal, open incidents and undelivered events."""
    with tempfile.TemporaryDirectory() as scratch:
        rig = Rig(Path(scratch))
        put(rig.live, tsv(0, 100))
        rig.once()
        append(rig.live, lines(100, 150))
        rig.catch_up()
        rig.kill()
        return Path(shutil.make_archive(str(archive), "zip", rig.state))


if __name__ == "__main__":
    print(write_state(FOLDER / version("botsieve")))
