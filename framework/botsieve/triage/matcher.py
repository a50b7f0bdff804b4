"""Finds, for each flow, a rule that holds its caller, callee and port.

Networks nest or lie apart, so an address has one innermost listed network and a short chain of
wider ones. A flow costs a search for each address, and one for each pair of links in the chains.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from botsieve.arrays import Array
from botsieve.jit import helper, kernel, swap_bytes

Span = tuple[int, int]
"""A network's first address, and the one after its last."""
EVERYWHERE: Span = (0, 1 << 128)
ANY_PORT = (-1, 65_535)
NO_MATCH = -1
_SIGN = -(1 << 63)
_IPV4 = 0xFFFF << 32
_PORT_BITS = 17
Tree = tuple[Array, Array, Array]
"""Sorted rows of (high, low, network), the row that starts each IPv4 /16, and the parents."""


class Box(NamedTuple):
    hosts: Span
    peers: Span
    ports: tuple[int, int]
    value: int


@helper
def _innermost(tree: Tree, words: Array, row: int) -> int:
    edges, blocks, _ = tree
    high, low = swap_bytes(words[row, 0]), swap_bytes(words[row, 1])
    at, last = 0, len(edges) - 1
    if high == 0 and low >> 32 == 0xFFFF:
        block = low >> 16 & 0xFFFF
        at, last = blocks[block], blocks[block + 1]
    high, low = high ^ _SIGN, low ^ _SIGN
    while at < last:
        middle = (at + last + 1) >> 1
        if edges[middle, 0] < high or (edges[middle, 0] == high and edges[middle, 1] <= low):
            at = middle
        else:
            last = middle - 1
    return edges[at, 2]  # type: ignore[no-any-return]


@helper
def _lookup(cells: Array, at: int, stop: int, key: int) -> int:
    if at == stop or key < cells[at, 0]:
        return NO_MATCH
    while stop - at > 1:
        middle = (at + stop) >> 1
        at, stop = (middle, stop) if cells[middle, 0] <= key else (at, middle)
    return cells[at, 2] if key <= cells[at, 1] else NO_MATCH


@kernel
def _match(
    hosts: Tree,
    peers: Tree,
    starts: Array,
    cells: Array,
    src: Array,
    dst: Array,
    port: Array,
    no_peer: bool,
    found: Array,
) -> None:
    for row in range(len(found)):
        host, value = _innermost(hosts, src, row), NO_MATCH
        innermost = 0 if no_peer else _innermost(peers, dst, row)
        while host >= 0 and value == NO_MATCH:
            peer = innermost
            while peer >= 0 and value == NO_MATCH:
                key = peer << _PORT_BITS | port[row] + 1
                value = _lookup(cells, starts[host], starts[host + 1], key)
                peer = peers[2][peer]
            host = hosts[2][host]
        found[row] = value


def _tree(spans: Iterable[Span]) -> tuple[Tree, dict[Span, int]]:
    ordered = sorted({EVERYWHERE, *spans}, key=lambda span: (span[0], -span[1]))
    owners, parents, around = {0: 0}, [-1], [0]
    for number, (first, _) in enumerate([*ordered[1:], (EVERYWHERE[1] - 1, 0)], 1):
        while ordered[around[-1]][1] <= first:
            stop = ordered[around.pop()][1]
            owners[stop] = around[-1]
        if number < len(ordered):
            parents.append(around[-1])
            around.append(number)
            owners[first] = number
    edges = [((at >> 64) + _SIGN, at % (1 << 64) + _SIGN, owner) for at, owner in owners.items()]
    ipv4 = [min(max(at - _IPV4, -1), (1 << 32) + 1) for at in owners]
    blocks = np.searchsorted(ipv4, np.arange((1 << 16) + 1) << 16, side="right") - 1
    tree = np.array(edges, np.int64), blocks.astype(np.int32), np.array(parents, np.int64)
    return tree, {span: number for number, span in enumerate(ordered)}


class Matcher:
    def __init__(self, boxes: Sequence[Box]) -> None:
        self._hosts, host_numbers = _tree(box.hosts for box in boxes)
        self._peers, peer_numbers = _tree(box.peers for box in boxes)
        cells: list[tuple[int, int, int, int]] = []
        for host, peer, (low, high), value in sorted(
            (host_numbers[b.hosts], peer_numbers[b.peers] << _PORT_BITS, b.ports, b.value)
            for b in boxes
        ):
            first, last = peer + low + 1, peer + high + 1
            if cells and cells[-1][0] == host:  # Where port ranges overlap, either rule will do.
                first = max(first, cells[-1][2] + 1)
            if first <= last:
                cells.append((host, first, last, value))
        table = np.array(cells, np.int64).reshape(-1, 4)
        self._starts = np.searchsorted(table[:, 0], np.arange(len(host_numbers) + 1))
        self._cells = np.ascontiguousarray(table[:, 1:])

    def match(self, src: Array, dst: Array | None, port: Array) -> Array:
        """Each row's value, the narrowest host's first, or `NO_MATCH`. Port -1 is none."""
        found = np.empty(len(port), np.int64)
        ends = src, src if dst is None else dst
        _match(self._hosts, self._peers, self._starts, self._cells, *ends, port, dst is None, found)
        return found
