"""Times each command and each call of the Python API, on three sizes of simulated office.

Usage: commands.py, or commands.py HOSTS FILE to build an input. Nothing was tuned on these logs.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import BOTSIEVE, FOLDER, Command, built, once

HOSTS = 10, 100, 1000
API = """
import sys, botsieve
log, table = sys.argv[1:3]
how = {"recipe": "xgboost", "label": "label"}
out = {"output": log + ".out"}
frame = __import__("pandas").read_parquet(table) if "frame" in sys.argv[3] else None
eval(sys.argv[3])
"""


def build(hosts: str, output: str) -> None:
    """A day of flows, as an export with a label column."""
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    import botsieve
    from office import CONTROLLER, Office

    flows = botsieve.read_flows(Office(int(hosts), 1, seed=7).table())
    is_bot = pc.equal(flows["dst_ip"], ".".join(map(str, int(CONTROLLER).to_bytes(4))))
    pq.write_table(flows.append_column("label", pc.if_else(is_bot, "bot", "benign")), output)


def jobs(table: Path, scratch: Path) -> dict[str, Command]:
    """In an order in which each finds what it needs."""
    log, state, events = scratch / "flows.csv", f"--state={scratch}/state", scratch / "events"
    learning = log, "--label=label", "--recipe=xgboost"
    found = subprocess.run([BOTSIEVE, "score", table, "--format=jsonl"], capture_output=True)
    host = json.loads(found.stdout.splitlines()[0])["host"]

    def api(call: str) -> Command:
        return [sys.executable, "-c", API, log, table, call]

    commands: dict[str, Command] = {
        "flows": ["flows", table, "-o", log],
        "flows --features behaviour": [
            "flows",
            log,
            "--features=behaviour",
            "-o",
            f"{log}.parquet",
        ],
        "score": ["score", log],
        "score --verdicts": ["score", log, f"--verdicts={scratch}/verdicts.csv"],
        "score --report": ["score", log, f"--report={scratch}/report.html"],
        **{
            f"score --sink {feed}": ["score", log, f"--sink={feed}:{scratch / feed}"]
            for feed in ("zeek-intel", "suricata-dataset")
        },
        "watch --once": ["watch", log, "--once", state, f"--sink=file:{events}"],
        "status": ["status", state],
        "incidents": ["incidents", state],
        "explain": ["explain", host, state],
        "label": ["label", host, "true", state],
        "allow add": ["allow", "add", "--peer=192.0.2.1", state],
        "sinks test": ["sinks", "test", f"file:{events}"],
        "correlate --once": ["correlate", events, "--once", f"--state={scratch}/central"],
        "train": ["train", *learning, "-o", scratch / "model"],
        "evaluate": ["evaluate", *learning],
        "tune": ["tune", *learning, "-o", scratch / "tuned.toml"],
    }
    calls = ["botsieve.score(log)", "botsieve.score(frame)", "botsieve.read_flows(log)"]
    calls += [
        "botsieve.train(log, **how, **out)",
        "botsieve.evaluate(log, **how)",
        "botsieve.tune(log, **how, **out)",
    ]
    return {name: [BOTSIEVE, *one] for name, one in commands.items()} | {
        c.replace(", **how", "").replace(", **out", ""): api(c) for c in calls
    }


def main() -> None:
    cells: dict[str, list[str]] = {}
    for hosts in HOSTS:
        table = built(f"office-{hosts}.parquet", "commands.py", hosts)
        with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
            timings = {name: once(job) for name, job in jobs(table, Path(scratch)).items()}
            with Path(scratch, "flows.csv").open("rb") as log:
                cells.setdefault("Job", []).append(f"{sum(1 for _ in log) - 1:,} flows")
        cells.setdefault("---", []).append("---:")
        for name, (seconds, _, peak) in timings.items():
            cells.setdefault(f"`{name}`", []).append(f"{seconds:.1f} s, {peak:,.0f} MB")
    for name, row in cells.items():
        print(f"| {name} | {' | '.join(row)} |")


if __name__ == "__main__":
    build(*sys.argv[1:]) if sys.argv[1:] else main()
