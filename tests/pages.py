"""Runs the commands in a page of the manual, and compares what they print with the page.

A `console` block holds commands after `$ `, each above its output, in which `...` stands for any
text. A block that follows `<!-- file: NAME -->` is written to that file.

Usage: pages.py brings the outputs in `PLAIN` up to date.
"""

import doctest
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
PLAIN = "README.md docs/score.md docs/walk-sensor.md docs/walk-sites.md".split()
"""Pages whose commands install nothing and need no server."""
STEP = re.compile(
    r"<!-- file: (?P<name>\S+) -->\n```\w*\n(?P<text>(?s:.*?))```"
    r"|^\$ (?P<command>(?:.*\\\n)*.*)\n(?P<output>(?:(?!\$ |```).*\n)*)",
    re.M,
)


def replay(page, folder, programs=Path(sys.executable).parent, **variables):
    """The page's text, with each output as it is now."""
    (folder / "examples").symlink_to(ROOT / "examples")
    path = os.pathsep.join([str(programs), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "HOME": str(folder), **variables}

    def step(found):
        if found["name"]:
            (folder / found["name"]).write_text(found["text"])
            return found[0]
        done = subprocess.run(
            ["bash", "-c", found["command"]],
            cwd=folder, env=environment, text=True, timeout=600,
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
        )  # fmt: skip
        assert bool(done.returncode) == ("Error: " in found["output"]), found[0] + done.stdout
        shown = done.stdout.replace(f"{folder}/", "")
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        if doctest.OutputChecker().check_output(found["output"], shown, flags):
            return found[0]
        return f"$ {found['command']}\n{shown}"

    return STEP.sub(step, page.read_text())


if __name__ == "__main__":
    for page in map(ROOT.joinpath, PLAIN):
        with tempfile.TemporaryDirectory() as scratch:
            page.write_text(replay(page, Path(scratch)))
