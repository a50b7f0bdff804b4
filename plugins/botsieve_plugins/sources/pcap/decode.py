"""Decodes IP and transport headers, and takes packets out of mirror ports' tunnels."""

import numpy as np

from botsieve.arrays import Array
from botsieve.jit import helper, kernel, mix
from botsieve.schema import ICMP, TCP, UDP
from botsieve_plugins.sources.pcap.links import ETHERNET, IPV4, find_ip, first_layer
from botsieve_plugins.sources.pcap.packet import (
    GOOD,
    HAS_DSACK,
    HAS_TIMESTAMP,
    MALFORMED,
    NOT_IP,
    PERMITS_SACK,
    SHORT,
    ahead,
    be16,
    be32,
    le32,
    u8,
)
from botsieve_plugins.sources.states import ICMP_PARTNERS

_IN_IP, _IPV6_IN_IP, _FRAGMENT, _GRE, _AH, _ICMP6, _NOTHING = 4, 41, 44, 47, 51, 58, 59
_ERSPAN, _ERSPAN_3 = 0x88BE, 0x22EB
_VXLAN_PORT, _NTP_PORT, _NTP_SERVER_MODE = 4789, 123, 4
_MAX_TUNNELS, _MAX_EXTENSIONS = 4, 16


@helper
def _network(frame: Array, at: int, wire: int) -> tuple[int, int, int, int, int, int]:
    """The outcome, protocol, end of the IP headers, end of the packet, fragment word and id.

    The fragment word is the offset in bytes, plus 1 if more follow. Offload leaves lengths 0.
    """
    if at + 20 > len(frame):
        return SHORT, 0, 0, 0, 0, 0
    version = u8(frame, at) >> 4
    if version == 4:
        after, word = at + 4 * (u8(frame, at) & 15), be16(frame, at + 6)
        end = at + be16(frame, at + 2) if be16(frame, at + 2) else wire
        outcome = GOOD if at + 20 <= after <= end else MALFORMED
        fragment = (word & 0x1FFF) << 3 | word >> 13 & 1
        return outcome, u8(frame, at + 9), after, end, fragment, be16(frame, at + 4)
    if version != 6 or at + 40 > len(frame):
        return SHORT if version == 6 else MALFORMED, 0, 0, 0, 0, 0
    proto, after, fragment, name = u8(frame, at + 6), at + 40, 0, 0
    end = after + be16(frame, at + 4) if be16(frame, at + 4) or proto == _NOTHING else wire
    for _ in range(_MAX_EXTENSIONS):
        is_options = proto == 0 or proto == 43 or proto == 60
        if fragment > 1 or not (is_options or proto == _FRAGMENT or proto == _AH):
            return GOOD if after <= end else MALFORMED, proto, after, end, fragment, name
        if after + 8 > len(frame):
            return SHORT, 0, 0, 0, 0, 0
        length = 8 * u8(frame, after + 1) if is_options else 4 * u8(frame, after + 1)
        if proto == _FRAGMENT:
            fragment, name, length = be16(frame, after + 2) & 0xFFF9, be32(frame, after + 4), 0
        proto, after = u8(frame, after), after + 8 + length
    return MALFORMED, 0, 0, 0, 0, 0


@helper
def _transport(frame: Array, proto: int, at: int, end: int) -> tuple[int, int]:
    """The outcome, and the length of the transport header."""
    length = 20 if proto == TCP else 8 if proto == UDP or proto == ICMP else 0
    needed = 14 if proto == TCP else length // 2  # Up to the flags, or the ports.
    if at + length > end:
        return MALFORMED, 0
    if needed and at + needed > len(frame):
        return SHORT, 0
    if proto == TCP:
        length = 4 * (u8(frame, at + 12) >> 4)
        return GOOD if length >= 20 else MALFORMED, length
    return GOOD, length


@helper
def _tcp_options(options: Array, header: Array) -> None:
    at, found = 0, 0
    while at + 1 < len(options) and options[at]:
        kind = u8(options, at)
        length = 1 if kind == 1 else u8(options, at + 1)
        if not length or at + length > len(options):
            break
        if kind == 2 and length == 4:
            header["mss"] = be16(options, at + 2)
        elif kind == 3 and length == 3:
            header["scale"] = min(u8(options, at + 2), 14)
        elif kind == 4 or kind == 8:
            found |= PERMITS_SACK if kind == 4 else HAS_TIMESTAMP
        elif kind == 5 and length >= 10:
            header["sack_blocks"] = (length - 2) // 8
            left, right = be32(options, at + 2), be32(options, at + 6)
            repeats = ahead(right, header["ack"]) <= 0  # type: ignore[arg-type]
            if length >= 18:  # A first block that overlaps the second also reports a duplicate.
                low, high = be32(options, at + 10), be32(options, at + 14)
                repeats |= ahead(left, high) < 0 and ahead(right, low) > 0
            found |= HAS_DSACK * repeats
        at += length
    header["options"] = found


@helper
def _ports(frame: Array, proto: int, at: int, length: int, packet: Array, header: Array) -> None:
    source, target, one_way = 0, 0, False
    header["flags"], header["mss"], header["scale"], header["window"] = 0, 0, -1, 0
    header["sack_blocks"], header["options"], header["urgent"] = 0, 0, 0
    if length and proto == ICMP:
        source = u8(frame, at)
        one_way = ICMP_PARTNERS[source] < 0
        target = u8(frame, at + 1) if one_way else ICMP_PARTNERS[source]
    elif length:
        source, target = be16(frame, at), be16(frame, at + 2)
    if length and proto == TCP:
        header["seq"], header["ack"] = be32(frame, at + 4), be32(frame, at + 8)
        header["flags"] = u8(frame, at + 13)
        if at + 20 <= len(frame):
            header["window"], header["urgent"] = be16(frame, at + 14), be16(frame, at + 18)
            _tcp_options(frame[at + 20 : at + length], header)
    packet["ports"][0], packet["ports"][1], packet["one_way"] = source, target, one_way
    is_ntp = proto == UDP and source == target == _NTP_PORT and at + 8 < len(frame)
    packet["answers"] = is_ntp and u8(frame, at + 8) & 7 == _NTP_SERVER_MODE


@helper
def _addresses(frame: Array, at: int, words: Array) -> None:
    for side in range(2):
        if u8(frame, at) >> 4 == 4:
            words[2 * side] = 0
            words[2 * side + 1] = le32(frame, at + 12 + 4 * side) << 32 | 0xFFFF0000
        else:
            for word in range(2 * side, 2 * side + 2):
                words[word] = le32(frame, at + 12 + 8 * word) << 32 | le32(frame, at + 8 + 8 * word)


@helper
def _tunnel(frame: Array, proto: int, at: int) -> tuple[int, int]:
    """What a tunnel holds and where, or -1."""
    if proto == _IN_IP or proto == _IPV6_IN_IP:
        return IPV4, at
    if at + 16 > len(frame):
        return -1, at
    if proto == UDP and be16(frame, at + 2) == _VXLAN_PORT and u8(frame, at + 8) & 8:
        return ETHERNET, at + 16
    if proto != _GRE or be16(frame, at) & 0x4007:  # With routing, or PPTP's version.
        return -1, at
    flags, kind = u8(frame, at), be16(frame, at + 2)
    numbered = flags >> 4 & 1
    at += 4 + 4 * ((flags >> 7) + (flags >> 5 & 1) + numbered)
    if kind == _ERSPAN:
        return ETHERNET, at + 8 * numbered
    if kind == _ERSPAN_3 and at + 12 <= len(frame):
        return ETHERNET, at + 12 + 8 * (u8(frame, at + 11) & 1)
    return kind if kind == ETHERNET or kind == IPV4 or kind == 0x86DD or kind == 0x8847 else -1, at


@helper
def _decode(frame: Array, unwrap: bool, packet: Array, header: Array) -> int:
    """Where a tunnel's content cannot be read, the tunnel's own packet stands."""
    kind, at = first_layer(packet["link"])  # type: ignore[arg-type]
    wire: int = np.int64(packet["wire"])  # type: ignore[assignment]
    packet["datagram"], start = 0, 0
    for depth in range(_MAX_TUNNELS + 1):
        outcome, at = find_ip(frame, kind, at)
        if outcome != GOOD:
            return GOOD if depth and outcome != NOT_IP else outcome
        outcome, proto, after, end, fragment, name = _network(frame, at, wire)
        proto, length = ICMP if proto == _ICMP6 else proto, 0
        if outcome == GOOD and fragment <= 1:
            outcome, length = _transport(frame, proto, after, end)
        if outcome == GOOD and not fragment and after + length > end:
            outcome = MALFORMED
        if outcome != GOOD:
            return GOOD if depth else outcome
        words = packet["addresses"]
        _addresses(frame, at, words)
        _ports(frame, proto, after, length, packet, header)
        packet["proto"], packet["wrapped"], packet["later"] = proto, depth > 0, fragment > 1
        packet["inner_fragment"] = fragment != 0
        if fragment:
            hosts = mix(mix(words[0], words[1]), mix(words[2], words[3]))
            packet["datagram"] = mix(hosts, name << 8 | proto * (u8(frame, at) >> 4 == 4)) | 1
            packet["offset"], packet["piece"] = fragment & ~1, end - after
            packet["more"] = fragment & 1
        payload = max(end - after - length, 0)
        header["time"], header["size"], header["control"] = packet["time"], end - at, length
        header["wire"], header["payload"] = max(wire, end) - start, payload
        header["missing"] = min(max(end - len(frame), 0), payload)
        if not unwrap or fragment > 1:
            break
        frame, wire = frame[:end], end
        kind, at = _tunnel(frame, proto, after)
        if kind < 0:
            break
        start = at
    return GOOD


@kernel
def decode(data: Array, unwrap: bool, packets: Array, headers: Array) -> None:
    for row in range(len(packets)):
        packet = packets[row]
        if packet["outcome"] == GOOD:
            # A slice, so that with bounds checks on, a read past this one packet is caught.
            frame = data[packet["start"] : packet["stop"]]
            packet["outcome"] = _decode(frame, unwrap, packet, headers[row])
