"""Builds the benchmark logs from the real Zeek records in captures/train.

Each of 2,000 hosts replays a stretch of one capture under its own address, and the stretches are
merged by end time, as a sensor would log them. Usage: workloads.py NAME FILE
"""

import gzip
import json
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

HOSTS, RECORDS, PARTS = 2000, 5_000_000, 50
EPOCH = 1_700_000_000
FIELDS = (
    "ts uid id.orig_h id.orig_p id.resp_h id.resp_p proto service duration orig_bytes resp_bytes "
    "conn_state local_orig local_resp missed_bytes history orig_pkts orig_ip_bytes resp_pkts "
    "resp_ip_bytes tunnel_parents"
).split()
TYPES = (
    "time string addr port addr port enum string interval count count string bool bool count "
    "string count count count count set[string]"
).split()
HEADER = (
    "#separator \\x09\n#set_separator\t,\n#empty_field\t(empty)\n#unset_field\t-\n#path\tconn\n"
    "#open\t2023-11-14-22-13-20\n#fields\t{}\n#types\t{}\n"
).format("\t".join(FIELDS), "\t".join(TYPES))
TCP_FLAGS = {"S0": ("02", "00"), "REJ": ("02", "14"), "RSTO": ("1e", "1a"), "RSTR": ("1a", "1e")}

Record = list[str]
"""A conn record's values, with `%(start)s` for its time and `%(host)s` for the captured host."""


def captures() -> Iterator[tuple[list[Record], list[float]]]:
    folder = Path(os.environ["BOTSIEVE_DATA"], "captures", "train")
    for path in sorted(folder.glob("*.conn.log*.gz")):
        with gzip.open(path, "rt") as file:
            rows = [line[:-1].split("\t")[: len(FIELDS)] for line in file if line[0] != "#"]
        host = Counter(row[2] for row in rows).most_common(1)[0][0]
        records = [
            ["%(start)s", *("%(host)s" if v == host else v for v in row[1:])] for row in rows
        ]
        yield records, [float(row[0]) for row in rows]


def tsv_line(record: Record) -> str:
    return "\t".join(record) + "\n"


def json_line(record: Record) -> str:
    def value(text: str, kind: str) -> str:
        if kind == "bool":
            return json.dumps(text == "T")
        return text if kind in ("time", "port", "interval", "count") else f'"{text}"'

    cells = zip(FIELDS, record, TYPES, strict=True)
    pairs = [f'"{k}":{value(v, kind)}' for k, v, kind in cells if v not in ("-", "(empty)")]
    return "{" + ",".join(pairs) + "}\n"


def eve_line(record: Record) -> str:
    """The same flow as Suricata 7 lays it out."""
    r = dict(zip(FIELDS, record, strict=True))
    flow = {
        "pkts_toserver": int(r["orig_pkts"]),
        "pkts_toclient": int(r["resp_pkts"]),
        "bytes_toserver": int(r["orig_ip_bytes"]) + 14 * int(r["orig_pkts"]),
        "bytes_toclient": int(r["resp_ip_bytes"]) + 14 * int(r["resp_pkts"]),
        "start": "%(start)s+0000", "end": "%(end)s+0000", "age": 0, "state": "closed",
        "reason": "timeout", "alerted": False,
    }  # fmt: skip
    ports = ("icmp_type", "icmp_code") if r["proto"] == "icmp" else ("src_port", "dest_port")
    event: dict[str, object] = {
        "timestamp": "%(end)s+0000", "flow_id": int.from_bytes(r["uid"].encode()[1:7]),
        "event_type": "flow", "src_ip": r["id.orig_h"], ports[0]: int(r["id.orig_p"]),
        "dest_ip": r["id.resp_h"], ports[1]: int(r["id.resp_p"]), "proto": r["proto"].upper(),
        "app_proto": r["service"].replace("-", "failed"), "flow": flow,
    }  # fmt: skip
    if r["proto"] == "tcp":
        sent, received = TCP_FLAGS.get(r["conn_state"], ("1b", "1b"))
        flags = {"tcp_flags": "1b", "tcp_flags_ts": sent, "tcp_flags_tc": received}
        event["tcp"] = flags | {
            "syn": True,
            "fin": True,
            "psh": True,
            "ack": True,
            "state": "closed",
        }
    return json.dumps(event, separators=(",", ":")) + "\n"


def replay(
    line: Callable[[Record], str], rounds: int = 1, dealt: bool = False, dated: bool = False
) -> Iterator[str]:
    """With `dealt`, records go to the hosts in turn instead: nearly every flow is a new channel."""
    loaded = list(captures())
    lines = [line(record) for records, _ in loaded for record in records]
    starts = np.concatenate([times for _, times in loaded])
    lasted = np.array([float(r[8].replace("-", "0")) for records, _ in loaded for r in records])
    sizes = np.array([len(records) for records, _ in loaded])
    each, firsts = RECORDS // HOSTS, np.cumsum(sizes) - sizes
    odds = np.where(sizes >= each, sizes, 0)
    names = [f"10.{100 + n // 250}.0.{1 + n % 250}" for n in range(HOSTS)]
    random, now = np.random.default_rng(1), float(EPOCH)
    for _ in range(rounds):
        capture = random.choice(len(sizes), HOSTS, p=odds / odds.sum())
        offsets = firsts[capture] + random.integers(sizes[capture] - each + 1)
        rows = offsets[:, None] + np.arange(each)
        times = starts[rows] - starts[rows].min(axis=1, keepdims=True)
        times = (times + now + random.uniform(0, 3600, (HOSTS, 1))).ravel()
        order = np.argsort(times + lasted[rows.ravel()], kind="stable")
        hosts = np.arange(RECORDS) % HOSTS if dealt else order // each
        for part in np.array_split(np.arange(RECORDS), PARTS):
            picked, start = rows.ravel()[order[part]], times[order[part]]
            if dated:
                texts = [
                    np.datetime_as_string((t * 1e6).astype("datetime64[us]")).tolist()
                    for t in (start, start + lasted[picked])
                ]
            else:
                texts = [[f"{t:.6f}" for t in start.tolist()]] * 2
            yield "".join(
                lines[row] % {"start": began, "end": ended, "host": names[host]}
                for row, began, ended, host in zip(picked, *texts, hosts[part], strict=True)
            )
        now = times.max()


def scan() -> Iterator[str]:
    """The usual log, and in its middle one host calling 10 million different peers."""
    for number, part in enumerate(replay(tsv_line)):
        yield part
        if number == PARTS // 2:
            yield from _sweep(float(part.splitlines()[-1].split("\t")[0]))


def _sweep(now: float) -> Iterator[str]:
    for first in range(0, 10_000_000, 100_000):
        yield "".join(
            f"{now + n / 500_000:.6f}\tC{n:017x}\t10.9.9.9\t{1024 + n % 60000}\t"
            f"{20 + n % 70}.{n // 70 % 256}.{n // 17920 % 256}.{1 + n // 4587520}\t"
            "445\ttcp\t-\t-\t-\t-\tS0\tT\tF\t0\tS\t1\t52\t0\t0\t-\n"
            for n in range(first, first + 100_000)
        )


WORKLOADS: dict[str, Callable[[], Iterator[str]]] = {
    "tsv": lambda: replay(tsv_line),
    "json": lambda: replay(json_line),
    "eve": lambda: replay(eve_line, dated=True),
    "dealt": lambda: replay(tsv_line, dealt=True),
    "tenfold": lambda: replay(tsv_line, rounds=10),
    "scan": scan,
}


def main(name: str, output: str) -> None:
    draft = Path(f"{output}.part")
    with draft.open("w") as file:
        file.write("" if name in ("json", "eve") else HEADER)
        file.writelines(WORKLOADS[name]())
    draft.replace(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
