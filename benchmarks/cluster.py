"""Two one-core Dask workers against one, many sensors in one watcher, and reading from Kafka.

Usage: cluster.py [workers|watcher|kafka]...   Needs BOTSIEVE_DATA.
"""

import sys
import tempfile
from itertools import islice

import sites
from timing import BOTSIEVE, FOLDER, Command, built, header, once, side_by_side, target

SENSORS, TOPICS, MESSAGES = 10, 10, 32_000
"""The mock broker keeps 5 MB of each of a topic's four partitions."""


def workers() -> None:
    """Whole commands, with the cluster's start and end. Every sensor reads the same log."""
    log = built("tsv.log", "workloads.py", "tsv")
    score = [BOTSIEVE, "score", *(f"--sensor=site{n}={log}" for n in range(SENSORS))]
    once([BOTSIEVE, "score", log])  # Fills the cache of compiled code.
    header(f"{SENSORS} sensors of 5 M flows")
    commands: dict[str, Command] = {
        name: [*score, "--scheduler=local", f"--threads={count}"]
        for name, count in (("one worker", 1), ("two workers", 2))
    }
    one, two = side_by_side(commands, rounds=1).values()
    ratio = one.seconds / two.seconds
    target("Two one-core Dask workers, against one", f"{ratio:.2f}x", "1.6x", ratio >= 1.6)


def watcher() -> None:
    log, folder, sensors = sites.inputs()
    tenfold, large = sites.large_inputs()
    for size, one, many in (5, log, sensors), (50, tenfold, large):
        with tempfile.TemporaryDirectory(dir=FOLDER) as states:
            watch = BOTSIEVE, "watch", "--once"
            commands: dict[str, Command] = {
                "one sensor": [*watch, f"--state={states}/one", one],
                f"100 sensors of {size * 10_000:,} flows": [*watch, f"--state={states}/all", *many],
            }
            if one == log:
                column = f"--state={states}/column", folder / "column.log"
                commands["100 sensors in one log's column"] = [*watch, *column]
            sites.against_one(f"`watch`, {size} M flows", commands, rounds=1)


def kafka() -> None:
    """The CPU that a record costs, beyond what a run with one topic takes."""
    from confluent_kafka import Producer

    producer = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    [broker] = producer.list_topics(timeout=60).brokers.values()
    with built("json.log", "workloads.py", "json").open("rb") as lines:
        for topic in range(TOPICS + 1):
            for number, line in enumerate(islice(lines, MESSAGES)):
                producer.produce(f"t{topic}", line[:-1], partition=number // 100 % 4)
            producer.flush()
    urls = [f"--sensor=s{n}=kafka://{broker.host}:{broker.port}/t{n}" for n in range(TOPICS + 1)]
    small, large = once([BOTSIEVE, "score", urls[0]]), once([BOTSIEVE, "score", *urls])
    rate = TOPICS * MESSAGES / (large.cpu_seconds - small.cpu_seconds)
    print("| Zeek JSON from a mock broker | Flows a CPU-second |\n| --- | --- |")
    print(f"| score, {TOPICS} topics of {MESSAGES:,} messages | {rate:,.0f} |")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (workers, watcher, kafka)}
    for name in sys.argv[1:] or parts:
        parts[name]()
        print()
