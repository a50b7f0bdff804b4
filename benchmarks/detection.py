"""Measures the bundled detection, by host, and prints the figures in docs/model-card.md.

Usage: detection.py [captures|overlays|beacons|office]...
"""

import logging
import os
import subprocess
import sys
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import botsieve
from botsieve.addresses import address_text
from botsieve.learning.captures import TRAIN, Capture, read_captures
from office import BOTS, CONTROLLER, DAY, FIRST_DESKTOP, HOUR, Office, as_table, flows

FOLDER = Path(os.environ["BOTSIEVE_DATA"], "captures")
CAPTURES = {one.name: one for one in read_captures(FOLDER / "captures.tsv", FOLDER / "hosts.tsv")}
DESKTOPS = "ctu-normal-20", "ctu-normal-21", "ctu-normal-42b", "ctu-normal-7"
"""Browsing for three hours, very heavy browsing, a working day, and BitTorrent."""
PERIODS = 5, 10, 30, 60, 120, 300, 900, 1800, 3600, 7200
JITTERS = 0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9


def read(capture: Capture) -> pa.Table:
    table = botsieve.read_flows(capture.path, local_nets=capture.local_nets)
    return table.drop_columns([n for n in ("label", "detailed_label") if n in table.column_names])


def micros(table: pa.Table) -> Any:
    return table["start"].cast(pa.int64()).to_numpy()


def busy_host(name: str, host: str, begin: int, end: int) -> Iterator[pa.Table]:
    """A clean desktop's capture at the address `host`, over and over from `begin` to `end`.

    Each round calls other outside peers, since replaying the same ones would itself be a beat.
    """
    table, (own,) = read(CAPTURES[name]), CAPTURES[name].clean
    table = table.filter(pc.equal(table["src_ip"], address_text(own)))
    first, last = np.quantile(micros(table), (0.01, 0.99)).astype(np.int64)
    table = table.filter((first <= micros(table)) & (micros(table) <= last))
    peers = table["dst_ip"].combine_chunks().dictionary_encode()
    for number, at in enumerate(range(begin, end, last - first)):
        moved = [
            f"{11 + (int(octets[0]) + number) % 89}.{(int(octets[1]) + number // 89) % 256}."
            + ".".join(octets[2:])
            if len(octets := peer.split(".")) == 4 and octets[0] not in ("10", "192", "224", "239")
            else peer
            for peer in peers.dictionary.to_pylist()
        ]
        columns = {
            "start": pa.array(micros(table) - first + at, table["start"].type),
            "src_ip": pa.repeat(host, len(table)),
            "dst_ip": pa.array(moved).take(peers.indices),
            "dst_local": pa.nulls(len(table), pa.bool_()),
        }
        names = table.column_names
        yield pa.table({name: columns.get(name, table[name]) for name in names}, table.schema)


def merged(tables: list[pa.Table]) -> pa.Table:
    table = pa.concat_tables(tables)
    ends = micros(table) + 1e6 * table["duration"].fill_null(0).to_numpy()
    return table.take(np.argsort(ends, kind="stable"))


def names_a_peer(result: botsieve.Result, host: str, peers: set[str]) -> bool:
    return any(p["ip"] in peers for a in result.alerts if a["host"] == host for p in a["peers"])


def captures() -> None:
    command = [sys.executable, "-m", "botsieve", "evaluate"]
    subprocess.run([*command, FOLDER / TRAIN, "--recipe", "bundled"], check=True)
    subprocess.run([*command, FOLDER / "check"], check=True)


def overlays() -> None:
    """Up to two days of each infection, laid over each desktop."""
    alone, lost = 0, []
    for capture in CAPTURES.values():
        if not capture.infected:
            continue
        table = read(capture)
        begin = int(np.quantile(micros(table), 0.001))
        table = table.filter(micros(table) < begin + 2 * DAY * 10**6)
        end = int(np.quantile(micros(table), 0.999))
        result = botsieve.score(table, local_nets=capture.local_nets)
        for host in map(address_text, capture.infected):
            peers = set(table.filter(pc.equal(table["src_ip"], host))["dst_ip"].to_pylist())
            for desktop in DESKTOPS if names_a_peer(result, host, peers) else ():
                mixed = merged([table, *busy_host(desktop, host, begin, end)])
                alone += 1
                if not names_a_peer(
                    botsieve.score(mixed, local_nets=capture.local_nets), host, peers
                ):
                    lost.append(f"{capture.name} {host} on {desktop}")
    print(
        f"Overlays: {alone - len(lost)} of {alone} still found. Lost: {', '.join(lost) or 'none'}"
    )


class FirstAlerts:
    """A sink that notes when each host's incident first became an alert that names `PEER`."""

    times: dict[str, float] = {}  # noqa: RUF012

    def write(self, events: list[dict[str, Any]]) -> None:
        for event in events:
            named = address_text(_mapped(CONTROLLER)) in [peer["ip"] for peer in event["peers"]]
            if named and event["severity"] != "low":
                self.times.setdefault(
                    event["host"], datetime.fromisoformat(event["time"]).timestamp()
                )

    @staticmethod
    @botsieve.hookimpl
    def botsieve_components() -> list[botsieve.Component]:
        return [botsieve.Component("sink", "first", f"{__name__}:FirstAlerts", "")]


def _mapped(address: int) -> bytes:
    return (0xFFFF << 32 | int(address)).to_bytes(16)


def first_alerts(table: pa.Table) -> tuple[botsieve.Result, dict[str, float]]:
    FirstAlerts.times.clear()
    result = botsieve.score(table, sinks="first", registry=botsieve.Registry([FirstAlerts]))
    return result, dict(FirstAlerts.times)


def beacons() -> None:
    """Small HTTPS calls, 150 or two hours of them, on a desktop's working day. Three seeds."""
    print("Minutes to the alert, as the median of three, and how many were missed")
    print("| Period |", " | ".join(f"{jitter:.0%}" for jitter in JITTERS), "|")
    print("| --- |" + " ---: |" * len(JITTERS))
    host, begin = address_text(_mapped(FIRST_DESKTOP)), 1_767_600_000
    for period in PERIODS:
        span, cells = min(max(150 * period, 2 * HOUR), 3 * DAY), []
        desktop = list(busy_host("ctu-normal-42b", host, begin * 10**6, (begin + span) * 10**6))
        for jitter in JITTERS:
            minutes = []
            for seed in range(3):
                random, count = np.random.default_rng([period, seed]), span // period
                times = begin + period * random.uniform(1 - jitter, 1 + jitter, count).cumsum()
                sizes = random.normal((900, 1800), 20, (count, 2)).T
                calls = botsieve.read_flows(
                    as_table([flows(times, FIRST_DESKTOP, CONTROLLER, 443, *sizes)])
                )
                if alerted := first_alerts(merged([calls, *desktop]))[1].get(host):
                    minutes.append((alerted - times[0]) / 60)
            missed = f" ({3 - len(minutes)} missed)" * (len(minutes) < 3)
            cells.append(f"{median(minutes):,.0f}{missed}" if minutes else "missed")
        print(f"| {period:,} s |", " | ".join(cells), "|", flush=True)


def office(hosts: int = 1000, days: int = 7) -> None:
    for seed in range(3):
        site = Office(hosts, days, seed)
        result, found = first_alerts(site.table())
        bots = {address_text(_mapped(bot)) for bot in site.bots}
        false = [alert for alert in result.alerts if alert["host"] not in bots]
        print(
            f"Simulated office, seed {seed}: {result.summary.flows:,} flows; found "
            f"{len(bots & found.keys())} of {BOTS}; {len(false)} false alerts in {hosts * days:,} "
            f"host-days; {len(result.incidents) - len(result.alerts)} weak sightings"
        )
        for alert in false[:10]:
            print(f"  {alert['host']}: {alert['reasons'][0]}")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parts = {part.__name__: part for part in (captures, overlays, beacons, office)}
    for name in sys.argv[1:] or parts:
        parts[name]()
