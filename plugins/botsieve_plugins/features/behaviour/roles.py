"""Learns which hosts resolve names, carry mail or make calls for others."""

from typing import Any

import numpy as np

from botsieve.arrays import Array
from botsieve.jit import count_bits, helper, mix
from botsieve.roles import Role
from botsieve.schema import TCP

PROXY, _GATEWAY = Role.PROXY.value, Role.GATEWAY.value
_CLIENTS = 4
"""A host serves a port once it has answered about this many different clients there."""
_PROXY_PEERS = 50
_GATEWAY_CALLS = 10_000
"""Answered web calls in about an hour: more than one person makes."""
_SERVICES = np.full(1 << 16, -1, np.int8)
_SERVICES[53], _SERVICES[25], _SERVICES[[1080, 3128, 8080, 8118, 8888]] = 0, 1, 2


@helper
def served(port: int, proto: int, internal: bool) -> int:
    """The bit number of the role that answering on this port points to, or -1."""
    service: int = _SERVICES[port & 0xFFFF]
    # Strangers that use a host as a proxy or resolver do not excuse it.
    return service if (internal | (service == 1)) & ((proto == TCP) | (service == 0)) else -1


@helper
def add_client(server: Any, service: int, client: Array) -> None:
    server["clients"][service] |= 1 << (mix(client[0], client[1]) & 31)
    server["serves"] |= (count_bits(server["clients"][service]) >= _CLIENTS) << service


@helper
def roles(host: Any) -> int:
    """A web server on a proxy's port is no proxy unless it also calls widely."""
    found: int = host["serves"] & ~(PROXY * (host["peers"] < _PROXY_PEERS))
    return found | _GATEWAY * (host["web_calls"] >= _GATEWAY_CALLS)  # type: ignore[no-any-return]
