"""Community ID v1 with seed 0: the name that Zeek, Suricata and others give the same flow.

The specification is corelight/community-id-spec. Ports are those of the flow schema: for ICMP, the
type and the code. The schema has one code for ICMP and ICMPv6, so the addresses tell them apart.
"""

import hashlib
import struct
from base64 import b64encode
from functools import lru_cache

import numpy as np
import pyarrow as pa

from botsieve.addresses import IPV4_PREFIX
from botsieve.arrays import Array, address_words, numbers, packed_text, present
from botsieve.jit import helper, kernel, load_word, store_word, swap_bytes
from botsieve.schema import ICMP, TCP, UDP, UNKNOWN_PROTOCOL

ICMP6, _SCTP = 58, 132
_PARTNERS = np.full((2, 256), -1, np.int16)
"""The type that answers an ICMP type or is answered by it: for IPv6, then for IPv4."""
_PARTNERS[0, [128, 130, 133, 135, 139, 144]] = 129, 131, 134, 136, 140, 145
_PARTNERS[0, [129, 131, 134, 136, 140, 145]] = 128, 130, 133, 135, 139, 144
_PARTNERS[1, [8, 13, 15, 10, 17]] = 0, 14, 16, 9, 18
_PARTNERS[1, [0, 14, 16, 9, 18]] = 8, 13, 15, 10, 17
_NO_ID, _NO_PORTS, _ONE_WAY, _TWO_WAY = range(4)

_LANES = 64
"""Flows hashed side by side, so that the compiler can use vector instructions."""
_BLOCK = 64
_DIGEST = 21
"""SHA-1's 20 bytes and a zero, so that a column is encoded as base64 in one call."""
_INITIAL = (0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476, 0xC3D2E1F0)


@helper
def _hashed_as(proto: int, ipv4: bool, src_port: int, dst_port: int) -> tuple[int, int, int]:
    """How a flow is hashed, and with which protocol and destination port."""
    if proto == ICMP or proto == ICMP6:
        proto = ICMP if ipv4 and proto == ICMP else ICMP6
        if not 0 <= src_port < 256:
            return _NO_ID, proto, dst_port
        partner = _PARTNERS[1 if proto == ICMP else 0, src_port]
        if partner >= 0:
            return _TWO_WAY, proto, partner
        return _ONE_WAY if 0 <= dst_port < 256 else _NO_ID, proto, dst_port
    if proto == TCP or proto == UDP or proto == _SCTP:
        return _TWO_WAY if 0 <= src_port | dst_port < 65536 else _NO_ID, proto, dst_port
    return _NO_ID if proto == UNKNOWN_PROTOCOL else _NO_PORTS, proto, dst_port


@lru_cache(4096)
def community_id(proto: int, src: bytes, src_port: int, dst: bytes, dst_port: int) -> str | None:
    """For addresses of 16 bytes. None if the protocol is unknown or a needed port is negative."""
    if ipv4 := src.startswith(IPV4_PREFIX) and dst.startswith(IPV4_PREFIX):
        src, dst = src[12:], dst[12:]
    how, proto, dst_port = _hashed_as(proto, ipv4, src_port, dst_port)
    if how == _NO_ID:
        return None
    if how != _ONE_WAY and (src, src_port) > (dst, dst_port):
        src, src_port, dst, dst_port = dst, dst_port, src, src_port
    ports = b"" if how == _NO_PORTS else struct.pack(">HH", src_port, dst_port)
    message = b"\0\0" + src + dst + bytes((proto, 0)) + ports
    return "1:" + b64encode(hashlib.sha1(message, usedforsecurity=False).digest()).decode()


@helper
def _write_block(
    block: Array, proto: int, src: Array, src_port: int, dst: Array, dst_port: int
) -> bool:
    """Lay out one flow's message, padded for SHA-1. Say whether the flow has an id."""
    ipv4 = (src[0] | dst[0] == 0) & (np.uint32(src[1]) == np.uint32(dst[1]) == 0xFFFF0000)
    how, proto, dst_port = _hashed_as(proto, ipv4, src_port, dst_port)
    word = 1 if src[0] == dst[0] else 0
    first, second = np.uint64(swap_bytes(src[word])), np.uint64(swap_bytes(dst[word]))
    if how != _ONE_WAY and (first > second or (first == second and src_port > dst_port)):
        src, src_port, dst, dst_port = dst, dst_port, src, src_port
    for at in range(0, _BLOCK, 8):
        store_word(block, at, 0)
    if ipv4:
        store_word(block, 2, src[1] >> 32 & 0xFFFFFFFF | dst[1] >> 32 << 32)
    else:
        for half in range(2):
            store_word(block, 2 + 8 * half, src[half])
            store_word(block, 18 + 8 * half, dst[half])
    size = 10 if ipv4 else 34
    block[size] = proto
    size += 2
    if how != _NO_PORTS:
        store_word(block, size, swap_bytes(src_port << 48 | dst_port << 32))
        size += 4
    block[size] = 0x80
    store_word(block, _BLOCK - 8, swap_bytes(8 * size))
    return how != _NO_ID


@helper
def _rotated(word: Array, bits: int) -> Array:
    word = np.uint32(word)  # type: ignore[assignment]
    return np.uint32(word << np.uint32(bits) | word >> np.uint32(32 - bits))  # type: ignore[return-value]


@helper
def _compress(words: Array, chain: Array) -> None:
    """SHA-1's 80 rounds (FIPS 180-4), for `_LANES` blocks at once.

    A round makes one new word, so `chain` keeps only those: a to e are its last five rows, with
    c, d and e yet to be rotated.
    """
    for at in range(16 * _LANES, 80 * _LANES):
        mixed = words[at - 3 * _LANES] ^ words[at - 8 * _LANES] ^ words[at - 14 * _LANES]
        words[at] = _rotated(mixed ^ words[at - 16 * _LANES], 1)
    for stage in range(4):
        for at in range(20 * stage * _LANES, 20 * (stage + 1) * _LANES):
            a, b = chain[at + 4 * _LANES], chain[at + 3 * _LANES]
            c, d = _rotated(chain[at + 2 * _LANES], 30), _rotated(chain[at + _LANES], 30)
            if stage == 0:
                term = (d ^ b & (c ^ d)) + 0x5A827999
            elif stage == 2:
                term = (b & c | d & (b | c)) + 0x8F1BBCDC
            else:
                term = (b ^ c ^ d) + (0x6ED9EBA1 if stage == 1 else 0xCA62C1D6)
            chain[at + 5 * _LANES] = _rotated(a, 5) + term + _rotated(chain[at], 30) + words[at]


@kernel
def _digests(
    proto: Array,
    src: Array,
    src_port: Array,
    dst: Array,
    dst_port: Array,
    scratch: tuple[Array, ...],
    digests: Array,
    valid: Array,
) -> None:
    blocks, words, chain = scratch
    for word in range(5):
        start = _INITIAL[word] if word < 2 else _rotated(_INITIAL[word], 2)  # type: ignore[arg-type]
        chain[(4 - word) * _LANES : (5 - word) * _LANES] = start
    for first in range(0, len(valid), _LANES):
        lanes = min(_LANES, len(valid) - first)
        for lane in range(lanes):
            row = first + lane
            valid[row] &= _write_block(
                blocks[lane], proto[row], src[row], src_port[row], dst[row], dst_port[row]
            )
        for lane in range(lanes):
            for word in range(0, 16, 2):
                pair = swap_bytes(load_word(blocks[lane], 4 * word))
                words[word * _LANES + lane], words[(word + 1) * _LANES + lane] = pair >> 32, pair
        _compress(words, chain)
        for lane in range(lanes):
            for word in range(5):
                last = _rotated(chain[(84 - word) * _LANES + lane], 0 if word < 2 else 30)
                at = (first + lane) * _DIGEST + 4 * word
                store_word(digests, at, swap_bytes(last + _INITIAL[word] << 32))


def community_ids(flows: pa.RecordBatch) -> pa.Array:
    """`community_id` for each flow, as a column of text."""
    rows, src, dst = flows.num_rows, flows["src_ip"], flows["dst_ip"]
    valid, digests = present(src) & present(dst), np.empty(_DIGEST * rows + 8, np.uint8)
    scratch = np.empty((_LANES, _BLOCK), np.uint8), *np.empty((2, 85 * _LANES), np.uint32)
    _digests(
        numbers(flows["proto"], UNKNOWN_PROTOCOL), address_words(src), numbers(flows["src_port"]),
        address_words(dst), numbers(flows["dst_port"]), scratch, digests, valid,
    )  # fmt: skip
    text = np.empty((rows, 30), np.uint8)
    text[:, 2:] = np.frombuffer(b64encode(digests[:-8].data), np.uint8).reshape(rows, 28)
    text[:, 0], text[:, 1], text[:, -1] = b"1:="
    return packed_text(text, np.arange(0, text.size + 1, 30, dtype=np.int32), valid)
