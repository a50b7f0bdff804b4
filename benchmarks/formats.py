"""What `--emit all` costs in each format, on one thread. Usage: formats.py

`score` writes a verdict for each of a million flows to a file sink on /dev/null. The first row
scores the same flows and writes no verdict.
"""

import sys
from itertools import islice
from pathlib import Path

from timing import BOTSIEVE, built, header, side_by_side

FLOWS = 1_000_000
_HEADER_LINES = 8


def build(output: str) -> None:
    with built("tsv.log", "workloads.py", "tsv").open("rb") as log:
        Path(output).write_bytes(b"".join(islice(log, _HEADER_LINES + FLOWS)))


def main() -> None:
    score = [BOTSIEVE, "score", built("million.log", "formats.py"), "--threads", 1]
    commands = {"no verdicts": score} | {
        name: [*score, "--emit", "all", "--sink", f"file:/dev/null?format={name}"]
        for name in ("json", "ecs", "ocsf", "cef")
    }
    header("1 M verdicts, by format")
    side_by_side(commands)


if __name__ == "__main__":
    build(sys.argv[1]) if sys.argv[1:] else main()
