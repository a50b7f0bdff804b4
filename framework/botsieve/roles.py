"""What a site's settings say about hosts that look like bots for a living."""

from dataclasses import dataclass, field, fields
from enum import IntEnum

import numpy as np
import pyarrow as pa

from botsieve.addresses import network_range, parse_network
from botsieve.arrays import address_words, to_arrow
from botsieve.errors import SettingsError


class Role(IntEnum):
    """The bits of the `src_roles` and `dst_roles` columns."""

    RESOLVER = 1
    MAIL_SERVER = 2
    PROXY = 4
    GATEWAY = 8
    SCANNER = 16


@dataclass(frozen=True)
class Roles:
    """The `[roles]` table: addresses or networks, in the order of `Role`."""

    resolvers: list[str] = field(default_factory=list)
    mail_servers: list[str] = field(default_factory=list)
    proxies: list[str] = field(default_factory=list)
    gateways: list[str] = field(default_factory=list)
    scanners: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.ranges()

    def ranges(self) -> dict[Role, list[tuple[int, int]]]:
        found = {}
        for role, key in zip(Role, fields(self), strict=True):
            try:
                if networks := getattr(self, key.name):
                    found[role] = [network_range(parse_network(text)) for text in networks]
            except SettingsError as error:
                raise ValueError(f"{key.name}: {error}") from None
        return found


class RoleMarker:
    """Adds the two columns, if the settings state any role."""

    def __init__(self, roles: Roles) -> None:
        from botsieve.triage.matcher import ANY_PORT, EVERYWHERE, Box, Matcher

        self._matchers = {
            role: Matcher([Box(span, EVERYWHERE, ANY_PORT, 0) for span in spans])
            for role, spans in roles.ranges().items()
        }

    def mark(self, flows: pa.RecordBatch) -> pa.RecordBatch:
        for side in ("src", "dst") if self._matchers else ():
            addresses, bits = address_words(flows[f"{side}_ip"]), np.zeros(len(flows), np.uint8)
            for role, matcher in self._matchers.items():
                bits[matcher.match(addresses, None, np.full(len(flows), -1)) >= 0] |= role.value
            flows = flows.append_column(f"{side}_roles", to_arrow(bits))
        return flows
