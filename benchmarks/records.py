"""Scores the same 5 million flows as Zeek TSV, Argus text and nfdump CSV.

Rates are in flows: nfdump has a record for each direction. Memory is compared with a tenth of
the log, and between floods of 1 and 5 million SYNs.
"""

from timing import BOTSIEVE, Command, built, side_by_side

FORMATS = ("argus", "nfdump-new", "nfdump-old")
GOAL = 0.5


def score(name: str, workload: str, percent: int) -> Command:
    log = built(f"{name}-{workload}-{percent}.csv", "record_logs.py", name, workload, percent)
    return [BOTSIEVE, "score", log]


def main() -> None:
    commands = {"zeek": [BOTSIEVE, "score", built("tsv.log", "workloads.py", "tsv")]}
    whole = {name: score(name, "traffic", 100) for name in FORMATS}
    memory = {f"{name}, a tenth": score(name, "traffic", 10) for name in FORMATS}
    for name in FORMATS[:2]:
        memory |= {f"{name}, {n} million SYNs": score(name, "flood", 20 * n) for n in (1, 5)}
    print("| Log | Wall | CPU | Peak memory |\n| --- | --- | --- | --- |")
    side_by_side(memory, rounds=1)
    timings = side_by_side(commands | whole)
    for name in FORMATS:
        wall, cpu = (timings["zeek"][n] / timings[name][n] for n in range(2))
        print(f"{name}: {wall:.2f} of Zeek's rate, {cpu:.2f} by CPU time (goal: {GOAL})")


if __name__ == "__main__":
    main()
