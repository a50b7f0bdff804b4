"""Small logs for tests, and the same log in other dialects."""

import gzip
import json
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

from simulate import START, Flow, conn_log

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def beacon(count=60, host="10.0.0.7", peer="203.0.113.9", period=120, start=START, **changes):
    flow = Flow(start, host, peer, 8080, "tcp", "http", 0.5, 300, 180)._replace(**changes)
    return [flow._replace(start=start + number * period) for number in range(count)]


def small_log(count=5, **changes):
    return conn_log(beacon(count, **changes))


def text_of(path):
    return (
        gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    ).decode()


def split(log):
    """A TSV log's header lines and record lines."""
    lines = log.splitlines(keepends=True)
    return [x for x in lines if x.startswith("#")], [x for x in lines if not x.startswith("#")]


def records(log):
    """A TSV log's records as dictionaries of text, and each column's type."""
    header, lines = split(log)
    names, types = (
        next(x for x in header if x.startswith(key)).split()[1:] for key in ("#fields", "#types")
    )
    rows = [dict(zip(names, line.rstrip("\n").split("\t"), strict=True)) for line in lines]
    return rows, dict(zip(names, types, strict=True))


def as_tsv(rows, names=None, separator="\t", fields="#fields"):
    names = names or list(rows[0])
    lines = [[fields, *names] if fields else names, *([row[n] for n in names] for row in rows)]
    return "".join(separator.join(line) + "\n" for line in lines)


def moment(seconds):
    return EPOCH + timedelta(microseconds=int(Decimal(seconds) * 10**6))


TIMES = {
    "epoch": float,
    "millis": lambda text: int(Decimal(text) * 1000),
    "iso": lambda text: moment(text).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
}


def as_json(log, time="epoch", key=str, nulls=False, **extra):
    rows, types = records(log)
    makers = {"time": TIMES[time], "port": int, "count": int, "interval": float}
    makers["bool"] = "T".__eq__

    def value(name, text):
        return None if text == "-" else makers.get(types[name], str)(text)

    events = ({key(n): value(n, v) for n, v in row.items() if nulls or v != "-"} for row in rows)
    return "".join(json.dumps(extra | event, separators=(",", ":")) + "\n" for event in events)


def eve_events(flow, number, kinds=("flow",)):
    """The records that Suricata writes for a TCP flow."""
    zone = timezone(timedelta(hours=-4))
    start, end = (
        moment(f"{seconds:.6f}").astimezone(zone).strftime("%Y-%m-%dT%H:%M:%S.%f%z")
        for seconds in (flow.start, flow.start + flow.duration)
    )
    answered = flow.state != "S0"
    sides = [(4, flow.sent + 4 * 54, "1b" if answered else "02")]
    sides.append((4, flow.received + 4 * 54, "1b") if answered else (0, 0, "00"))
    ends = [(flow.src, 50_000 + number % 10_000), (flow.dst, flow.port)]

    def event(kind, src, dst):
        return {
            "timestamp": end, "flow_id": 10**15 + number, "event_type": kind, "src_ip": src[0],
            "src_port": src[1], "dest_ip": dst[0], "dest_port": dst[1], "proto": "TCP",
        }  # fmt: skip

    for kind in kinds:
        if kind == "flow":
            counts = {
                "pkts_toserver": sides[0][0], "pkts_toclient": sides[1][0],
                "bytes_toserver": sides[0][1], "bytes_toclient": sides[1][1],
            }  # fmt: skip
            flags = {"tcp_flags": "1b", "tcp_flags_ts": sides[0][2], "tcp_flags_tc": sides[1][2]}
            yield event(kind, *ends) | {"flow": counts | {"start": start, "end": end}, "tcp": flags}
            continue
        for (packets, size, flags), pair in zip(sides, (ends, ends[::-1]), strict=True):
            if packets:
                half = {"pkts": packets, "bytes": size, "start": start, "end": end}
                yield event(kind, *pair) | {"netflow": half, "tcp": {"tcp_flags": flags}}


def json_lines(events):
    return "".join(json.dumps(event) + "\n" for event in events)


def eve_log(flows, kinds=("flow",)):
    return json_lines(e for n, flow in enumerate(flows) for e in eve_events(flow, n, kinds))
