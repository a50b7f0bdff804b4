"""Steps over link-layer headers to the IP header."""

from botsieve.arrays import Array
from botsieve.jit import helper
from botsieve_plugins.sources.pcap.packet import (
    GOOD,
    MALFORMED,
    NOT_IP,
    OTHER_LINK,
    SHORT,
    be16,
    le32,
    u8,
)

LINK_TYPES = {
    1: "Ethernet",
    **dict.fromkeys((113, 276), "Linux cooked"),
    **dict.fromkeys((0, 108), "loopback"),
    **dict.fromkeys((12, 14, 101, 228, 229), "raw IP"),
    **dict.fromkeys((9, 50, 51), "PPP"),
    104: "Cisco HDLC",
    **dict.fromkeys((105, 127), "802.11"),
}

# What comes next is named by its EtherType, or by a number above those where it has none.
IPV4, IPV6, ETHERNET = 0x0800, 0x86DD, 0x6558
_VLAN, _QINQ, _OLD_QINQ, _BACKBONE, _VN_TAG = 0x8100, 0x88A8, 0x9100, 0x88E7, 0x8926
_MPLS, _MPLS_MULTICAST, _PPPOE, _PPP = 0x8847, 0x8848, 0x8864, 0x880B
_ANY_IP, _WIFI, _RADIOTAP, _COOKED_2, _UNKNOWN = range(0x10000, 0x10005)
_TYPE_FIELD, _LLC, _SNAP = 0x10005, 4, 0xAAAA
_MAX_FRAME_LENGTH = 1500
"""A smaller EtherType is a length, and an LLC header follows."""
_MAX_LAYERS = 32


@helper
def first_layer(link: int) -> tuple[int, int]:
    """What a frame of a link type starts with, and where."""
    if link == 1:
        return ETHERNET, 0
    if link == 113 or link == 104:
        return _TYPE_FIELD, 14 if link == 113 else 2
    if link == 276:
        return _COOKED_2, 0
    if link == 0 or link == 108:
        return _ANY_IP, 4
    if link == 12 or link == 14 or link == 101 or link == 228 or link == 229:
        return _ANY_IP, 0
    if link == 9 or link == 50 or link == 51:
        return _PPPOE if link == 51 else _PPP, 0
    return _WIFI if link == 105 else _RADIOTAP if link == 127 else _UNKNOWN, 0


@helper
def _wifi_bytes(control: int) -> int:
    """The length of an 802.11 header, or 0 unless an unencrypted data frame follows."""
    if control >> 8 & 0x4F != 0x08 or control & 0x40:
        return 0
    has_quality = control >> 15
    extra = 6 * (control & 3 == 3) + has_quality * (2 + 4 * (control >> 7 & 1))
    return 24 + extra


@helper
def find_ip(frame: Array, kind: int, at: int) -> tuple[int, int]:
    """The outcome, and where the IP header starts."""
    if kind == _UNKNOWN:
        return OTHER_LINK, at
    for _ in range(_MAX_LAYERS):
        if kind == IPV4 or kind == IPV6:
            return GOOD, at
        if kind == ETHERNET or kind == _BACKBONE:
            kind, at = _TYPE_FIELD, at + (12 if kind == ETHERNET else 16)
        elif kind == _VLAN or kind == _QINQ or kind == _OLD_QINQ or kind == _VN_TAG:
            kind, at = _TYPE_FIELD, at + (4 if kind == _VN_TAG else 2)
        elif kind == _PPPOE:
            kind, at = _PPP, at + 6
        is_mpls = kind == _MPLS or kind == _MPLS_MULTICAST
        if _MAX_FRAME_LENGTH < kind < _ANY_IP and kind != _PPP and not is_mpls:
            return NOT_IP, at
        if at + (2 if kind == _TYPE_FIELD else 4) > len(frame):
            return SHORT if kind > _MAX_FRAME_LENGTH else NOT_IP, at
        first = be16(frame, at)
        if kind == _TYPE_FIELD or kind == _COOKED_2:
            kind, at = first, at + (2 if kind == _TYPE_FIELD else 20)
        elif is_mpls:
            if u8(frame, at + 2) & 1:  # The last label. A zero starts a pseudowire's control word.
                is_wire = at + 4 < len(frame) and u8(frame, at + 4) >> 4 == 0
                kind, at = (ETHERNET, at + 4) if is_wire else (_ANY_IP, at)
            at += 4
        elif kind == _ANY_IP:
            return GOOD if first >> 12 == 4 or first >> 12 == 6 else NOT_IP, at
        elif kind == _PPP and first == 0xFF03:
            at += 2
        elif kind == _PPP:
            number, at = (first >> 8, at + 1) if first & 0x100 else (first, at + 2)
            if number != 0x21 and number != 0x57 and number != 0x281:
                return NOT_IP, at
            kind = _MPLS if number == 0x281 else _ANY_IP
        elif kind == _RADIOTAP:
            kind, at = _WIFI, at + (le32(frame, at) >> 16)
        elif kind == _WIFI and _wifi_bytes(first):
            kind, at = _LLC, at + _wifi_bytes(first)
            if at + 4 <= len(frame) and be16(frame, at) != _SNAP:
                at += 2  # Some drivers pad the header.
        elif kind <= _MAX_FRAME_LENGTH and first == _SNAP and be16(frame, at + 2) == 0x0300:
            kind, at = _TYPE_FIELD, at + 6
        else:
            return NOT_IP, at
    return MALFORMED, at
