"""Addresses and networks as text."""

import ipaddress
import socket

import numpy as np
import pyarrow as pa

from botsieve.arrays import Array, address_words, packed_text, present, text_array, to_arrow
from botsieve.errors import SettingsError
from botsieve.jit import kernel

Network = ipaddress.IPv4Network | ipaddress.IPv6Network
IPV4_PREFIX = bytes(10) + b"\xff\xff"


def parse_network(text: str) -> Network:
    try:
        return ipaddress.ip_network(text.strip(), strict=False)
    except ValueError:
        raise SettingsError(
            f"{text!r} is not a network; write it as 192.0.2.0/24 or 2001:db8::/48"
        ) from None


def network_range(network: Network) -> tuple[int, int]:
    """The first address and the one after the last, as the numbers that flows hold."""
    first = int(network.network_address) | (0xFFFF << 32 if network.version == 4 else 0)
    return first, first + network.num_addresses


def address_text(packed: bytes) -> str:
    if packed.startswith(IPV4_PREFIX):
        return socket.inet_ntoa(packed[12:])
    return socket.inet_ntop(socket.AF_INET6, packed)


@kernel
def _write_ipv4(octets: Array, text: Array, offsets: Array) -> None:
    at = offsets[0] = 0
    for row in range(len(octets)):
        for part in range(12, 16):
            octet = octets[row, part]
            text[at] = 48 + octet // 100
            at += octet >= 100
            text[at] = 48 + octet // 10 % 10
            at += octet >= 10
            text[at], text[at + 1] = 48 + octet % 10, 46
            at += 2
        at -= 1
        offsets[row + 1] = at


def address_texts(column: pa.Array) -> pa.Array:
    """A column of addresses as a column of text."""
    words, valid, rows = address_words(column), present(column), len(column)
    text, offsets = np.empty(16 * rows, np.uint8), np.empty(rows + 1, np.int32)
    _write_ipv4(words.view(np.uint8), text, offsets)
    texts = packed_text(text, offsets, valid)
    ipv6 = np.flatnonzero(valid & ((words[:, 0] != 0) | (words[:, 1] & 0xFFFFFFFF != 0xFFFF0000)))
    if not len(ipv6):
        return texts
    coded = column.take(to_arrow(ipv6)).dictionary_encode()
    names = text_array([address_text(packed) for packed in coded.dictionary.to_pylist()])
    picks = np.arange(rows)
    picks[ipv6] = rows + np.arange(len(ipv6))
    return pa.concat_arrays([texts, names.take(coded.indices)]).take(to_arrow(picks))
