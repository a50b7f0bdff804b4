"""Scores the same 5 million flows as Zeek TSV, Argus text and nfdump CSV.

Rates are in flows: nfdump has a record for each direction. Memory is compared with a tenth of
the log, and between floods of 1 and 5 million SYNs.
"""

from timing import BOTSIEVE, Command, built, header, side_by_side, target

FORMATS = ("argus", "nfdump-new", "nfdump-old")


def score(name: str, workload: str, percent: int) -> Command:
    log = built(f"{name}-{workload}-{percent}.csv", "record_logs.py", name, workload, percent)
    return [BOTSIEVE, "score", log]


def main() -> None:
    commands = {"zeek": [BOTSIEVE, "score", built("tsv.log", "workloads.py", "tsv")]}
    whole = {name: score(name, "traffic", 100) for name in FORMATS}
    memory = {f"{name}, a tenth": score(name, "traffic", 10) for name in FORMATS}
    for name in FORMATS[:2]:
        memory |= {f"{name}, {n} million SYNs": score(name, "flood", 20 * n) for n in (1, 5)}
    header("5 M flows")
    timings = side_by_side(commands | whole)
    side_by_side(memory, rounds=1)
    for name in FORMATS:
        share = timings["zeek"].seconds / timings[name].seconds
        target(f"`score` on {name} text, against Zeek TSV", f"{share:.0%}", "50%", share >= 0.5)


if __name__ == "__main__":
    main()
