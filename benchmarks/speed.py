"""Times `score` beside the script in baseline.py, and measures its memory and start-up.

Usage: speed.py [rates|memory|start]...
"""

import json
import subprocess
import sys

from timing import BOTSIEVE, FOLDER, HERE, Command, built, once, side_by_side

GOAL = 5
HEADER = "| Run | Wall | CPU | Peak memory |\n| --- | --- | --- | --- |"


def score(workload: str, *options: object) -> Command:
    return [BOTSIEVE, "score", built(f"{workload}.log", "workloads.py", workload), *options]


def rates() -> None:
    model = built("baseline.json", "baseline.py", "train")
    print(HEADER)
    for style in ("tsv", "json"):
        ours = score(style)
        theirs = [sys.executable, HERE / "baseline.py", style, model, ours[2]]
        one, other = side_by_side({f"botsieve, {style}": ours, f"script, {style}": theirs}).values()
        print(f"{style}: {other.seconds / one.seconds:.1f} times as fast (goal: {GOAL})")
    others = {name: score(name) for name in ("eve", "dealt")}
    side_by_side(others | {"tsv, one thread": score("tsv", "--threads", 1)})


def alerts(workload: str) -> set[str]:
    command = list(map(str, score(workload, "--format", "jsonl")))
    lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    return {one["host"] for one in map(json.loads, lines) if one["severity"] != "low"}


def memory() -> None:
    print(HEADER)
    side_by_side({name: score(name) for name in ("tenfold", "scan")}, rounds=1)
    plain, scanned = alerts("tsv"), alerts("scan")
    print(
        f"With the scan in its middle, {len(plain & scanned):,} of the log's {len(plain):,} alerts "
        f"remain, and these are new: {', '.join(sorted(scanned - plain))}"
    )


def start() -> None:
    small = FOLDER / "small.log"
    once([sys.executable, HERE.parent / "examples" / "simulate.py", small])
    print(HEADER)
    side_by_side({"--help": [BOTSIEVE, "--help"], "a small log": [BOTSIEVE, "score", small]}, 7)


if __name__ == "__main__":
    once(score("tsv"))  # Compiles, if need be.
    parts = {part.__name__: part for part in (rates, memory, start)}
    for name in sys.argv[1:] or parts:
        parts[name]()
