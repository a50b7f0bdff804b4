"""Works out which end of each flow is a local host."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from botsieve.addresses import Network, network_range, parse_network
from botsieve.arrays import Array, address_words, coded_array, numbers
from botsieve.jit import helper, kernel, swap_bytes
from botsieve.schema import DICTIONARIES, ICMP, TCP, UDP, Direction, State
from botsieve.sight import BARE_PACKET_BYTES

ALWAYS_LOCAL = (
    "10.0.0.0/8",
    "172.16.0.0/12",
    "192.168.0.0/16",
    "100.64.0.0/10",
    "169.254.0.0/16",
    "fe80::/10",
    "fc00::/7",
)
NOT_HOSTS = ("0.0.0.0/32", "224.0.0.0/4", "255.255.255.255/32", "::/128", "ff00::/8")
"""Zeek marks some of these local, but no machine has such an address."""
COLUMNS = ("src_port", "src_packets", "dst_packets", "src_bytes", "state", "src_local", "dst_local")
"""Used where a log has them."""

_OUTSIDE, _EITHER, _LOCAL, _NO_HOST, _MIXED = range(5)
"""`_EITHER` is in a vague network: a host when it calls a non-local address, or else a peer."""
_SIGN = -(1 << 63)
_ICMP_REQUESTS = np.isin(np.arange(256), (8, 13, 15, 17, 128))


@helper
def _search(ranges: Array, words: Array, row: int) -> int:
    high, low = swap_bytes(words[row, 0]) ^ _SIGN, swap_bytes(words[row, 1]) ^ _SIGN
    at, step = np.uint64(0), np.uint64(len(ranges) >> 1)
    while step:
        probe = ranges[at + step]
        at += step * np.uint64((probe[0] < high) | (probe[0] == high) & (probe[1] <= low))
        step >>= np.uint64(1)
    return ranges[at, 2]  # type: ignore[no-any-return]


@helper
def _side(ranges: Array, blocks: Array, words: Array, row: int, marked_local: bool) -> int:
    side: int = blocks[np.uint16(words[row, 1] >> 32)]
    if (side == _MIXED) | (words[row, 0] != 0) | (words[row, 1] & 0xFFFFFFFF != 0xFFFF0000):
        side = _search(ranges, words, row)
    return max(side, _LOCAL * marked_local)


@kernel
def _place(
    ranges: Array,
    blocks: Array,
    src: Array,
    dst: Array,
    proto: Array,
    src_port: Array,
    src_packets: Array,
    dst_packets: Array,
    src_bytes: Array,
    state: Array,
    src_local: Array,
    dst_local: Array,
    directions: Array,
) -> None:
    for row in range(np.uint64(len(directions))):
        origin = _side(ranges, blocks, src, row, src_local[row])
        target = _side(ranges, blocks, dst, row, dst_local[row])
        # A scanned host's SYN-ACKs and resets, where the probe itself went unseen.
        no_payload = src_bytes[row] <= BARE_PACKET_BYTES * src_packets[row]
        bare_tcp = (proto[row] == TCP) & (state[row] != State.S0.value) & no_payload
        icmp_answer = (proto[row] == ICMP) & (src_port[row] >= 0)
        icmp_answer &= not _ICMP_REQUESTS[np.uint8(src_port[row])]
        silent = dst_packets[row] == 0
        to_subnet = (target == _LOCAL) & (proto[row] == UDP) & (dst[row, 1] >> 56 == -1)
        direction = Direction.INTERNAL.value if target == _LOCAL else Direction.OUTBOUND.value
        if silent & bare_tcp | icmp_answer:
            direction = Direction.REPLY.value
        if (target == _NO_HOST) | silent & to_subnet:
            direction = Direction.BROADCAST.value
        if (origin != _LOCAL) & ((origin != _EITHER) | (target == _LOCAL)):
            direction = Direction.INBOUND.value if target == _LOCAL else Direction.FOREIGN.value
        directions[row] = direction


def is_vague(network: Network) -> bool:
    """Whether it is too wide to be one site's, as 0.0.0.0/0 is, and so holds the peers too."""
    if mapped := getattr(network.network_address, "ipv4_mapped", None):
        network = parse_network(f"{mapped}/{network.prefixlen - 96}")
    return network.prefixlen < (8 if network.version == 4 else 16) and not network.is_private


class Placer:
    def __init__(self, local_nets: Iterable[str] = ()) -> None:
        changes: dict[int, Counter[int]] = defaultdict(Counter, {0: Counter()})
        for side, texts in ((_LOCAL, (*ALWAYS_LOCAL, *local_nets)), (_NO_HOST, NOT_HOSTS)):
            for network in map(parse_network, texts):
                first, stop = network_range(network)
                kind = _EITHER if side == _LOCAL and is_vague(network) else side
                changes[first][kind] += 1
                changes[stop][kind] -= 1
        ranges, within = [], Counter[int]()
        blocks = np.zeros(1 << 16, np.uint8)  # Each IPv4 /16, which mostly spares the search.
        for first in sorted(changes.keys() - {1 << 128}):
            within += changes[first]
            side = max(within, default=_OUTSIDE)
            ranges.append(((first >> 64) + _SIGN, first % (1 << 64) + _SIGN, side))
            block, inside = divmod(max(first - (0xFFFF << 32), 0), 1 << 16)
            if block < len(blocks):
                blocks[block:] = side
                blocks[block] = _MIXED if inside else side
        self._blocks = blocks.reshape(256, 256).T.ravel()  # Indexed by a little-endian pair.
        ranges += ranges[-1:] * ((1 << (len(ranges) - 1).bit_length()) - len(ranges))
        self._ranges = np.array(ranges, np.int64)

    def directions(self, flows: pa.RecordBatch) -> pa.Array:
        directions = np.empty(flows.num_rows, np.uint8)
        _place(
            self._ranges,
            self._blocks,
            address_words(flows["src_ip"]),
            address_words(flows["dst_ip"]),
            numbers(flows["proto"]),
            numbers(flows["src_port"]),
            numbers(flows["src_packets"]),
            numbers(flows["dst_packets"]),
            numbers(flows["src_bytes"]),
            numbers(flows["state"], State.S0),
            numbers(flows["src_local"], False),
            numbers(flows["dst_local"], False),
            directions,
        )
        return coded_array(directions, DICTIONARIES["direction"])
