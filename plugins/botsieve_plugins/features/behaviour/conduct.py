"""What a host has been doing lately, across all its channels."""

import math
from typing import Any

import numpy as np

from botsieve.jit import helper
from botsieve.schema import TCP
from botsieve_plugins.features.behaviour.history import DEAD_PORTS

_F = np.float32
_STEP_MS, _LATELY_MS, _HOUR_MS = 10_000, 600_000, 3_600_000
_HIGH_PORT = 1024
_FIRST_TRY_MS = 5_000
"""A bot waits for one peer to fail before it tries the next. A browser tries many at once."""


@helper
def fade(host: Any, now: int) -> None:
    host["seen"] = now
    passed = abs(now - host["decayed"])
    if passed < _STEP_MS:
        return
    host["decayed"] = now
    slowly = _F(math.exp(_F(passed) * _F(-1 / _HOUR_MS)))
    quickly = (slowly * slowly * slowly) ** (_HOUR_MS // _LATELY_MS // 3)
    host["calls"] *= quickly
    host["failures"] *= quickly
    host["new_peers"] *= quickly
    host["dead_peers"] *= slowly
    host["mail_peers"] *= slowly
    host["swarm_peers"] *= slowly
    host["web_calls"] *= slowly
    for place in range(DEAD_PORTS):
        host["dead_counts"][place] *= slowly


@helper
def dead_on_port(host: Any, service: int) -> float:
    count = _F(0)
    for place in range(DEAD_PORTS):
        count += host["dead_counts"][place] * _F(host["dead_ports"][place] == service)
    return count  # type: ignore[return-value]


@helper
def add_dead_channel(host: Any, service: int) -> None:
    """Keep the ports with the most dead peers, by Misra and Gries's frequent-items count."""
    ports, counts = host["dead_ports"], host["dead_counts"]
    weakest = 0
    for place in range(DEAD_PORTS):
        if ports[place] == service:
            counts[place] += _F(1)
            return
        weakest = place if counts[place] < counts[weakest] else weakest
    if counts[weakest] <= 1:
        ports[weakest], counts[weakest] = service, 1
    else:
        counts[weakest] -= _F(1)


@helper
def add_outside_peer(host: Any, port: int, proto: int, start: int, dead: bool) -> None:
    """The host's first call to a peer. `dead`: it failed, and that network has never answered."""
    mail = (proto == TCP) & ((port == 25) | (port == 465) | (port == 587))
    host["mail_peers"] += _F(mail)
    host["swarm_peers"] += _F((port >= _HIGH_PORT) & (port != host["high_port"]))
    host["high_port"] = port if port >= _HIGH_PORT else host["high_port"]
    if dead and proto == TCP and not mail:
        host["dead_peers"] += _F(abs(start - host["last_dead"]) >= _FIRST_TRY_MS)
        host["last_dead"] = start
