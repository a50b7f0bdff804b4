"""Times `score` beside the script in baseline.py, and measures its memory and start-up.

Usage: speed.py [rates|memory|start]...
"""

import json
import subprocess
import sys

from timing import BOTSIEVE, FOLDER, HERE, Command, built, header, once, side_by_side, target

FLOOR, MAX_MEGABYTES = 3, 700


def score(workload: str, *options: object) -> Command:
    return [BOTSIEVE, "score", built(f"{workload}.log", "workloads.py", workload), *options]


def rates() -> None:
    model = built("baseline.json", "baseline.py", "train")
    header("5 M flows")
    for style in ("tsv", "json"):
        ours = score(style)
        theirs = [sys.executable, HERE / "baseline.py", style, model, ours[2]]
        name = f"Zeek {style.upper()}"
        commands = {f"botsieve, {name}": ours, f"zat and XGBoost, {name}": theirs}
        one, other = side_by_side(commands, rounds=3 if style == "tsv" else 1).values()
        ratio = other.seconds / one.seconds
        what = f"`score` on {name}, against zat and XGBoost"
        target(what, f"{ratio:.1f}x", f"{FLOOR}x, aiming at 5x", ratio >= FLOOR)
    side_by_side(
        {
            "botsieve, Suricata EVE": score("eve"),
            "botsieve, Zeek TSV, dealt": score("dealt"),
            "botsieve, Zeek TSV, one thread": score("tsv", "--threads", 1),
        }
    )


def alerts(workload: str) -> set[str]:
    command = list(map(str, score(workload, "--format", "jsonl")))
    lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    return {one["host"] for one in map(json.loads, lines) if one["severity"] != "low"}


def memory() -> None:
    header("Zeek TSV")
    commands = {"50 M flows": score("tenfold"), "5 M flows and a scan of 10 M peers": score("scan")}
    for name, timing in side_by_side(commands, rounds=1).items():
        peak = timing.peak_megabytes
        target(f"Memory, {name}", f"{peak:.0f} MB", f"{MAX_MEGABYTES} MB", peak < MAX_MEGABYTES)
    plain, scanned = alerts("tsv"), alerts("scan")
    print(
        f"\nWith the scan, {len(plain & scanned):,} of the log's {len(plain):,} alerts "
        f"remain, and these are new: {', '.join(sorted(scanned - plain))}"
    )


def start() -> None:
    small = FOLDER / "small.log"
    once([sys.executable, HERE.parent / "examples" / "simulate.py", small])
    header("Start-up")
    commands = {
        "`--help`": [BOTSIEVE, "--help"],
        "`score`, a small log": [BOTSIEVE, "score", small],
    }
    for (name, timing), most in zip(side_by_side(commands, 7).items(), (0.3, 2), strict=True):
        target(name, f"{timing.seconds:.2f} s", f"{most} s", timing.seconds < most)


if __name__ == "__main__":
    once(score("tsv"))  # Compiles, if need be.
    parts = {part.__name__: part for part in (rates, memory, start)}
    for name in sys.argv[1:] or parts:
        parts[name]()
