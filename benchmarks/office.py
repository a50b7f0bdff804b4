"""A simulated week of an office network, in which five hosts share one controller."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from botsieve.arrays import Array, to_arrow
from botsieve.schema import ADDRESS, ICMP, TCP, TIME, UDP, State

MONDAY, DAY, HOUR = 1_767_571_200, 86_400, 3600
RESOLVER, MAIL_SERVER, MONITOR, SCANNER = (0x0A000002 + n for n in range(4))
FIRST_DESKTOP, CONTROLLER = 0x0A010001, 0xCB007109
BOTS = 5
Flows = dict[str, Array]


def flows(
    start: Array, src: Any, dst: Any, port: Any, sent: Any, received: Any, seconds: Any = 0.3,
    proto: int = TCP,
) -> Flows:  # fmt: skip
    """Sizes are IP bytes. A flow that receives nothing is unanswered."""
    names = "start", "src_ip", "dst_ip", "dst_port", "src_bytes", "dst_bytes", "duration", "proto"
    values = np.broadcast_arrays(start, src, dst, port, sent, received, seconds, proto)
    return dict(zip(names, map(np.ravel, values), strict=True))


def as_table(parts: list[Flows]) -> pa.Table:
    """The flows in the order in which they end."""
    joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    order = np.argsort(joined["start"] + joined["duration"], kind="stable")
    values = {name: column[order] for name, column in joined.items()}
    for side in ("src", "dst"):
        size = values[f"{side}_bytes"] = values[f"{side}_bytes"].astype(np.int64)
        values[f"{side}_packets"] = np.where(size > 100, 4 + size // 1400, size > 0)
    state = np.where(values["dst_bytes"] > 0, State.SF, State.S0)
    values["state"] = np.where(values["proto"] == ICMP, State.OTH, state)
    table = {name: to_arrow(column) for name, column in values.items()}
    table["start"] = to_arrow((values["start"] * 1e6).astype(np.int64), TIME)
    for name in ("src_ip", "dst_ip"):
        words = np.zeros((len(order), 4), ">u4")
        words[:, 2], words[:, 3] = 0xFFFF, values[name]
        table[name] = to_arrow(words, ADDRESS)
    return pa.table(table)


class Office:
    def __init__(self, hosts: int, days: int, seed: int) -> None:
        self.random = random = np.random.default_rng(seed)
        self.days = days
        self.desktops = FIRST_DESKTOP + np.arange(hosts)
        self.bots = random.choice(self.desktops, BOTS, replace=False)
        networks = random.integers(0x140000, 0x5F0000, 4000) << 8
        self.sites = random.choice(networks, 30_000) + random.integers(1, 255, 30_000)
        # Seven in ten are laptops, which are on during working hours only.
        laptop, weekday = random.random((hosts, 1)) < 0.7, np.arange(days) % 7 < 5
        midnight = MONDAY + DAY * np.arange(days)
        self.arrive = midnight + random.normal(8.5, 1, (hosts, days)) * HOUR
        self.leave = self.arrive + random.normal(8.5, 1, (hosts, days)).clip(1) * HOUR * weekday
        self.on = np.where(laptop, self.arrive, midnight)
        self.off = np.where(laptop, self.leave, midnight + DAY)

    def some(self, share: float) -> Array:
        count = max(round(share * len(self.desktops)), 1)
        return self.random.choice(self.desktops, count, replace=False)

    def ticks(self, hosts: Array, period: float, jitter: float) -> tuple[Array, Array]:
        """The times of a timer that runs while each host is on, and whose each time is."""
        on, off = (times[hosts - FIRST_DESKTOP].reshape(-1, 1) for times in (self.on, self.off))
        gaps = self.random.uniform(1 - jitter, 1 + jitter, (len(on), int(DAY / period) + 1))
        gaps[:, 0] = self.random.random(len(on))
        times = on + period * gaps.cumsum(axis=1)
        owners = np.broadcast_to(np.repeat(hosts, self.days)[:, None], times.shape)
        return times[times < off], owners[times < off]

    def vary(self, size: float, spread: float, like: Array) -> Array:
        return size * self.random.lognormal(0, spread, like.shape)

    def browsing(self) -> Iterator[Flows]:
        random, count = self.random, 300
        times = random.uniform(
            self.arrive[..., None], self.leave[..., None], (*self.on.shape, count)
        )
        hosts = np.broadcast_to(self.desktops[:, None, None], times.shape)
        at_work = np.broadcast_to((self.leave > self.arrive)[..., None], times.shape)
        times, hosts = times[at_work], hosts[at_work]
        ranks = (len(self.sites) ** random.random(len(times))).astype(int) - 1
        sent, received = self.vary(2500, 0.8, times), self.vary(25_000, 1.5, times)
        received *= random.random(len(times)) > 0.01
        sent[received == 0] = 60
        lasted = random.exponential(30, len(times))
        yield flows(times, hosts, self.sites[ranks], 443, sent, received, lasted)
        yield flows(times[::3] - 0.1, hosts[::3], RESOLVER, 53, 70, 100, 0.02, UDP)
        servers = self.sites[-1 - ranks[::10]]
        yield flows(times[::10] - 0.08, RESOLVER, servers, 53, 70, 100, 0.02, UDP)

    def agents(self) -> Iterator[Flows]:
        """Endpoint protection on all, tools on some, and one vendor's agent on a dozen."""
        for share, period, jitter, servers in (
            (1, 300, 0, 4), (0.15, 60, 0.1, 2), (0.03, 120, 0.2, 1), (0.012, 900, 0, 1),
        ):  # fmt: skip
            times, hosts = self.ticks(self.some(share), period, jitter)
            peers = self.random.integers(0x14000000, 0x5F000000) + hosts % servers
            yield flows(times, hosts, peers, 443, self.vary(1400, 0.03, times), 4200)

    def vpn(self) -> Iterator[Flows]:
        for port, peer in ((4500, 0x60010101), (51820, 0x60020202), (1194, 0x60030303)):
            times, hosts = self.ticks(self.some(0.005), 180, 0.01)
            yield flows(times, hosts, peer, port, 600, 500, 100, UDP)
        hosts = self.some(0.03)
        on, off = self.arrive[hosts - FIRST_DESKTOP], self.leave[hosts - FIRST_DESKTOP]
        yield flows(on, hosts[:, None], 0x60040404, 10443, 5e6, self.vary(5e7, 1, on), off - on)

    def backup_and_updates(self) -> Iterator[Flows]:
        times, hosts = self.ticks(self.some(0.2), HOUR, 0)
        yield flows(times, hosts, 0x61010100 + hosts % 16, 443, self.vary(2e6, 1.5, times), 3e4, 40)
        for period, share in ((HOUR, 1), (4 * HOUR, 0.6), (1800, 0.05)):
            times, hosts = self.ticks(self.some(share), period, 0.1)
            edge = self.random.integers(0x140000, 0x5F0000) << 8
            peers = edge + self.random.integers(1, 40, len(times))
            received = np.where(self.random.random(len(times)) < 0.03, 4e7, 900)
            yield flows(times, hosts, peers, 80, 650, received)
        times, hosts = self.ticks(self.desktops, 1024, 0.01)
        yield flows(times, hosts, self.sites[-1 - hosts % 200], 123, 76, 76, 0.02, UDP)

    def servers(self) -> Iterator[Flows]:
        random, span = self.random, self.days * DAY
        minutes = MONDAY + np.arange(0, span, 60.0)[:, None]
        watched = self.some(0.05)
        up = np.arange(len(watched)) % 10 > 0
        yield flows(minutes[::5], MONITOR, watched, 161, 90, 100 * up, 0.01, UDP)
        yield flows(minutes[::5] + 1, MONITOR, watched, 22, np.where(up, 400, 60), 500 * up)
        yield flows(minutes + 2, MONITOR, 0x08080808, 0, 84, 84, 0.01, ICMP)
        pages = random.uniform(2e4, 2e5, 5)
        yield flows(minutes + 3, MONITOR, self.sites[-5:], 443, 1500 + pages / 40, pages, 1)
        times = MONDAY + random.uniform(0, span, 4000 * self.days)
        peers, sizes = random.choice(self.sites, len(times)), self.vary(3e4, 1.5, times)
        yield flows(times[::2], peers[::2], MAIL_SERVER, 25, sizes[::2], 900, 2)
        yield flows(times[1::2], MAIL_SERVER, peers[1::2], 25, sizes[1::2], 900, 2)
        ports = np.arange(1, 101)
        times = MONDAY + 2 * HOUR + 5 * np.arange(len(self.desktops))[:, None] + ports / 50
        yield flows(times, SCANNER, self.desktops[:, None], ports, 44, 0, 0)

    def botnet(self) -> Iterator[Flows]:
        times, hosts = self.ticks(self.bots, 240, 0.2)
        yield flows(times, hosts, CONTROLLER, 443, self.vary(1100, 0.05, times), 2600)

    def table(self) -> pa.Table:
        kinds = self.browsing, self.agents, self.vpn, self.backup_and_updates, self.servers
        return as_table([part for kind in (*kinds, self.botnet) for part in kind()])
