"""Counts the flows that have no local end, and finds the networks that would give them one."""

import ipaddress
from collections import Counter

import numpy as np
import pyarrow as pa

from botsieve.addresses import Network, address_text
from botsieve.arrays import address_words, numbers
from botsieve.schema import Direction

_SAMPLE_FLOWS = 4096
_MAX_SUGGESTIONS = 4
_PREFIXES = {4: (16, 24, 32), 6: (48, 56, 64)}
"""Widest first. No IPv6 network is narrower than /64, since hosts change address within it."""


class ForeignFlows:
    def __init__(self) -> None:
        self.count = 0
        self._every = 1
        self._sample = np.zeros((0, 4), np.int64)
        """Both addresses of every `_every`th such flow."""

    def add(self, flows: pa.RecordBatch) -> None:
        rows = np.flatnonzero(numbers(flows["direction"]) == Direction.FOREIGN.value)
        picked = rows[-self.count % self._every :: self._every]
        self.count += len(rows)
        if len(picked):
            ends = [address_words(flows[side])[picked] for side in ("src_ip", "dst_ip")]
            self._sample = np.vstack([self._sample, np.hstack(ends)])
        while len(self._sample) > _SAMPLE_FLOWS:
            self._sample, self._every = self._sample[::2], 2 * self._every

    def suggest(self) -> list[str]:
        """The few networks that are at one end of most flows, each as narrow as will do."""
        flows = []
        for ends, count in Counter(row.tobytes() for row in self._sample).items():
            src, dst = _networks(ends[:16]), _networks(ends[16:])
            if src:  # Of two ends that are equally common, the caller is the likelier local one.
                flows.append((dict.fromkeys(dst, count) | dict.fromkeys(src, count * 1.001), count))
        found: list[Network] = []
        total = sum(count for _, count in flows)
        while len(found) < _MAX_SUGGESTIONS and sum(count for _, count in flows) > 0.02 * total:
            seen: Counter[Network] = Counter()
            for networks, _ in flows:
                seen.update(networks)
            widest, most = seen.most_common(1)[0]
            fitting = [
                n for n, count in seen.items() if count >= 0.98 * most and n.overlaps(widest)
            ]
            found.append(max(fitting, key=lambda network: network.prefixlen))
            flows = [flow for flow in flows if found[-1] not in flow[0]]
        return list(map(str, found))


def _networks(packed: bytes) -> list[Network]:
    """Those that hold a host's address; none if no host can have it."""
    address = ipaddress.ip_address(address_text(packed))
    if address.is_unspecified or address.is_multicast or packed[12:] == b"\xff" * 4:
        return []
    return [ipaddress.ip_network((address, n), strict=False) for n in _PREFIXES[address.version]]
