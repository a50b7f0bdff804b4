"""Each way that a capture may hold an IP packet: its link type, and how to make the frame."""

import struct

from packets import ethernet, ethertype, ip, udp

SWITCH, COLLECTOR = "192.168.9.1", "192.168.9.2"
VLAN, QINQ = b"\x81\x00\x00\x05", b"\x88\xa8\x00\x07"
SNAP = b"\xaa\xaa\x03\0\0\0"
LABEL, LAST_LABEL = b"\x00\x01\x00\x40", b"\x00\x01\x01\x40"


def _ppp(packet):
    return (b"\x00\x21" if packet[0] >> 4 == 4 else b"\x00\x57") + packet


def _pppoe(packet):
    return struct.pack(">3H", 0x1100, 1, len(packet) + 2) + _ppp(packet)


def _wifi(packet):
    return b"\x88\x01" + bytes(24) + SNAP + ethertype(packet) + packet


def gre(kind, payload, flags=0, outer=(SWITCH, COLLECTOR)):
    header = struct.pack(">Bx", flags) + kind + bytes(4 * flags.bit_count())
    return ethernet(ip(*outer, 47, header + payload))


def vxlan(frame):
    return udp(SWITCH, 40_000, COLLECTOR, 4789, b"\x08\0\0\0\0\0\x01\0" + frame)


LINKS = {
    "Ethernet": (1, ethernet),
    "padded": (1, lambda p: ethernet(p) + bytes(18)),
    "VLAN": (1, lambda p: ethernet(p, VLAN + ethertype(p))),
    "QinQ": (1, lambda p: ethernet(p, QINQ + VLAN + ethertype(p))),
    "VN-Tag": (1, lambda p: ethernet(p, b"\x89\x26\0\0\0\0" + ethertype(p))),
    "backbone": (1, lambda p: ethernet(ethernet(p), b"\x88\xe7\0\0\0\0")),
    "SNAP": (1, lambda p: ethernet(p, b"\x01\x00" + SNAP + ethertype(p))),
    "MPLS": (1, lambda p: ethernet(p, b"\x88\x47" + LABEL + LAST_LABEL)),
    "pseudowire": (1, lambda p: ethernet(ethernet(p), b"\x88\x47" + LAST_LABEL + bytes(4))),
    "PPPoE": (1, lambda p: ethernet(_pppoe(p), VLAN + b"\x88\x64")),
    "bare PPPoE": (51, _pppoe),
    "PPP": (9, lambda p: b"\xff\x03" + _ppp(p)),
    "Cisco HDLC": (104, lambda p: b"\x0f\x00" + ethertype(p) + p),
    "cooked": (113, lambda p: bytes(14) + ethertype(p) + p),
    "cooked v2": (276, lambda p: ethertype(p) + bytes(18) + p),
    "loopback": (0, lambda p: b"\x02\0\0\0" + p),
    "OpenBSD loopback": (108, lambda p: b"\0\0\0\x02" + p),
    "raw": (101, lambda p: p),
    "802.11": (105, _wifi),
    "radiotap": (127, lambda p: b"\0\0\x0c\0" + bytes(8) + _wifi(p)),
}
TUNNELS = {
    "GRE": (1, lambda p: gre(ethertype(p), p)),
    "GRE with options": (1, lambda p: gre(ethertype(p), p, 0xB0)),
    "GRE in IPv6": (1, lambda p: gre(b"\x65\x58", ethernet(p), 0x20, ("fd00::1", "fd00::2"))),
    "ERSPAN I": (1, lambda p: gre(b"\x88\xbe", ethernet(p))),
    "ERSPAN II": (1, lambda p: gre(b"\x88\xbe", b"\x10" + bytes(7) + ethernet(p), 0x10)),
    "ERSPAN III": (1, lambda p: gre(b"\x22\xeb", b"\x20" + bytes(11) + ethernet(p), 0x10)),
    "ERSPAN III with a subheader": (
        1,
        lambda p: gre(b"\x22\xeb", b"\x20" + bytes(10) + b"\x01" + bytes(8) + ethernet(p), 0x10),
    ),
    "VXLAN": (1, lambda p: ethernet(vxlan(ethernet(p, VLAN + ethertype(p))))),
    "VXLAN in GRE": (1, lambda p: gre(b"\x08\x00", vxlan(ethernet(p)))),
    "IP in IP": (1, lambda p: ethernet(ip(SWITCH, COLLECTOR, 4 if p[0] >> 4 == 4 else 41, p))),
}


def rewrapped(packets, wrap):
    """Ethernet packets, in another wrapping."""
    return [(time, wrap(frame[14:])) for time, frame in packets]
