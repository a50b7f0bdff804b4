"""Writes a simulated Zeek conn log: a morning in a small office with two infected machines.

Usage: simulate.py FILE [SEED]. Outside addresses come from the ranges kept for documentation.
"""

import random
import string
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

START, HOURS = 1_767_600_000, 4
RESOLVER = "10.0.0.2"
DESKTOPS = [f"10.0.0.{number}" for number in range(11, 31)]
SITES = [f"198.51.100.{number}" for number in range(1, 200)]
BEACON_HOST, CONTROLLER = "10.0.0.17", "203.0.113.9"
ORPHAN_HOST, DEAD_CONTROLLER = "10.0.0.23", "203.0.113.77"
FIELDS = (
    "ts uid id.orig_h id.orig_p id.resp_h id.resp_p proto service duration orig_bytes resp_bytes "
    "conn_state local_orig local_resp missed_bytes history orig_pkts orig_ip_bytes resp_pkts "
    "resp_ip_bytes tunnel_parents"
)
TYPES = (
    "time string addr port addr port enum string interval count count string bool bool count "
    "string count count count count set[string]"
)


class Flow(NamedTuple):
    start: float
    src: str
    dst: str
    port: int
    proto: str = "tcp"
    service: str = "-"
    duration: float = 0.0
    sent: int = 0
    """Payload bytes."""
    received: int = 0
    state: str = "SF"


def times(rng: random.Random, period: float, jitter: float) -> Iterator[float]:
    now = START + rng.uniform(0, period)
    while now < START + HOURS * 3600:
        yield now
        now += period * rng.uniform(1 - jitter, 1 + jitter)


def desktop(rng: random.Random, host: str) -> Iterator[Flow]:
    for visit in times(rng, 150, 0.99):
        for site in rng.choices(SITES, [1 / rank for rank in range(1, 200)], k=rng.randint(1, 5)):
            at = visit + rng.uniform(0, 3)
            yield Flow(at, host, RESOLVER, 53, "udp", "dns", 0.02, rng.randint(30, 50), 120)
            sent, received = int(rng.lognormvariate(7.5, 0.8)), int(rng.lognormvariate(10, 1.5))
            lasted = rng.expovariate(1 / 30)
            yield Flow(at + 0.03, host, site, 443, "tcp", "ssl", lasted, sent, received)
    for at in times(rng, 1024, 0.01):
        yield Flow(at, host, "192.0.2.123", 123, "udp", "ntp", 0.02, 48, 48)
    for at in times(rng, 1800, 0.05):
        yield Flow(at, host, "192.0.2.80", 443, "tcp", "ssl", 0.4, 1500, rng.randint(5000, 9000))


def office(rng: random.Random) -> Iterator[Flow]:
    for host in DESKTOPS:
        yield from desktop(rng, host)
    for at in times(rng, 20, 0.9):  # The Internet scans everyone; that infects no one.
        port = rng.choice((22, 23, 445, 3389))
        yield Flow(at, f"192.0.2.{rng.randint(200, 250)}", rng.choice(DESKTOPS), port, state="S0")
    for at in times(rng, 120, 0.02):
        lasted, sent = rng.uniform(0.4, 0.6), rng.randint(300, 320)
        yield Flow(at, BEACON_HOST, CONTROLLER, 8080, "tcp", "http", lasted, sent, 180)
    for at in times(rng, 420, 0.1):
        yield Flow(at, ORPHAN_HOST, DEAD_CONTROLLER, 6667, duration=3.0, state="S0")


def line(rng: random.Random, flow: Flow) -> str:
    overhead, extra = (40, 4) if flow.proto == "tcp" else (28, 1)
    out, back = extra + flow.sent // 1400 + flow.received // 4000, extra + flow.received // 1400
    history = "ShADadFf" if flow.proto == "tcp" else "Dd"
    if flow.state == "S0":
        overhead, out, back, history = 52, 2 if flow.duration else 1, 0, "S"
    sizes = [f"{flow.duration:.6f}", flow.sent, flow.received] if flow.duration else ["-"] * 3
    cells = [
        f"{flow.start:.6f}", "C" + "".join(rng.choices(string.ascii_letters + string.digits, k=17)),
        flow.src, rng.randint(49152, 65535), flow.dst, flow.port, flow.proto, flow.service, *sizes,
        flow.state, *("T" if end.startswith("10.") else "F" for end in (flow.src, flow.dst)), 0,
        history, out, flow.sent + overhead * out, back, flow.received + overhead * back, "-",
    ]  # fmt: skip
    return "\t".join(map(str, cells)) + "\n"


def conn_log(flows: list[Flow], seed: int = 1) -> str:
    """In the order that Zeek would write them: as they end."""
    rng = random.Random(seed)
    header = [
        "#separator \\x09", "#set_separator\t,", "#empty_field\t(empty)", "#unset_field\t-",
        "#path\tconn", f"#fields {FIELDS}".replace(" ", "\t"), f"#types {TYPES}".replace(" ", "\t"),
    ]  # fmt: skip
    ordered = sorted(flows, key=lambda flow: flow.start + flow.duration)
    return "\n".join([*header, "".join(line(rng, flow) for flow in ordered)])


def simulate(seed: int = 1) -> str:
    return conn_log(list(office(random.Random(seed))), seed)


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(simulate(*map(int, sys.argv[2:])))
