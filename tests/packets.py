"""Builds packets and writes captures, for tests. A packet is a pair: seconds, and its frame.

    write(pcap(beacon_packets()), "beacon.pcap")

Checksums are right, so that other programs accept the captures too.
"""

import struct
from ipaddress import ip_address

START = 1_700_000_000
HOST, PEER = "10.0.0.7", "203.0.113.9"
_FLAGS = "FSRPAU"


def checksum(data):
    total = sum(struct.unpack(f">{(len(data) + 1) // 2}H", data + bytes(len(data) % 2)))
    return (0xFFFF - (total - 1) % 0xFFFF - 1).to_bytes(2)


def ip(src, dst, proto, payload, ident=0, offset=0, more=False):
    """An IPv4 or IPv6 packet. `offset` and `more` make it a fragment."""
    source, target = ip_address(src).packed, ip_address(dst).packed
    if len(source) == 16:
        if offset or more:
            proto, payload = 44, struct.pack(">BxHI", proto, offset | more, ident) + payload
        return struct.pack(">IHBB", 6 << 28, len(payload), proto, 64) + source + target + payload
    fields = 0x45, 20 + len(payload), ident % 65536, more << 13 | offset >> 3, 64, proto
    start = struct.pack(">BxHHHBB", *fields)
    return start + checksum(start + source + target) + source + target + payload


def _summed(src, dst, proto, segment, at):
    pseudo = ip_address(src).packed + ip_address(dst).packed
    total = checksum(pseudo + struct.pack(">HH", proto, len(segment)) + segment)
    return segment[:at] + total + segment[at + 2 :]


def tcp(src, sport, dst, dport, flags, seq=0, ack=0, size=0, window=8192, options=b"", ident=0):
    """An IP packet. `flags` are letters of FSRPAU, and `size` is the payload's."""
    options += bytes(-len(options) % 4)
    bits = (20 + len(options)) << 10 | sum(1 << _FLAGS.index(flag) for flag in flags)
    header = struct.pack(">HHIIHH4x", sport, dport, seq % 2**32, ack % 2**32, bits, window)
    return ip(src, dst, 6, _summed(src, dst, 6, header + options + b"x" * size, 16), ident)


def udp(src, sport, dst, dport, payload=b"x" * 20):
    segment = struct.pack(">HHH2x", sport, dport, 8 + len(payload)) + payload
    return ip(src, dst, 17, _summed(src, dst, 17, segment, 6))


def icmp(src, dst, kind=8, code=0):
    message = struct.pack(">BB2xHH", kind, code, 1, 1) + b"x" * 16
    if ":" in src:
        return ip(src, dst, 58, _summed(src, dst, 58, message, 2))
    return ip(src, dst, 1, message[:2] + checksum(message) + message[4:])


def ethertype(packet):
    return b"\x08\x00" if packet[0] >> 4 == 4 else b"\x86\xdd"


def ethernet(packet, kind=None):
    """A frame. `kind` is the bytes between its addresses and `packet`."""
    return b"\x02\0\0\0\0\x02\x02\0\0\0\0\x01" + (kind or ethertype(packet)) + packet


class Connection:
    """A TCP connection that keeps its own sequence numbers."""

    def __init__(self, start=START, src=HOST, sport=50_000, dst=PEER, dport=8080, seq=1000):
        self.time, self.packets = start, []
        self.ends, self.seqs = [(src, sport), (dst, dport)], [seq, seq + 500_000]

    def send(self, side, flags, size=0, after=0.01, **changes):
        """Side 0 is the caller."""
        numbers = {"seq": self.seqs[side], "ack": self.seqs[1 - side] if "A" in flags else 0}
        numbers |= {"size": size, "ident": len(self.packets) + 1} | changes
        self.time += after if self.packets else 0
        packet = tcp(*self.ends[side], *self.ends[1 - side], flags, **numbers)
        self.packets.append((self.time, ethernet(packet)))
        if "seq" not in changes:
            self.seqs[side] += size + ("S" in flags) + ("F" in flags)
        return self

    def open(self, **changes):
        return self.send(0, "S", **changes).send(1, "SA", **changes).send(0, "A")

    def exchange(self, sent=300, received=180, after=0.01):
        return self.send(0, "PA", sent, after).send(1, "PA", received).send(0, "A")

    def close(self):
        return self.send(0, "FA").send(1, "FA").send(0, "A")


def beacon_packets(count=60, period=120, start=START, **ends):
    """Small, steady connections to one peer."""
    calls = (
        Connection(start + n * period, sport=50_000 + n, seq=1000 + 7919 * n, **ends)
        for n in range(count)
    )
    return [packet for call in calls for packet in call.open().exchange().close().packets]


def long_connection_packets(count=240, period=30, start=START, **ends):
    """One connection that exchanges a little at each period."""
    call = Connection(start, **ends).open()
    for _ in range(count):
        call.exchange(after=period)
    return call.close().packets


def pcap(packets, link=1, snap=262_144, order="<", nano=False):
    """The bytes of a pcap file, with the packets in the order given."""
    magic = 0xA1B23C4D if nano else 0xA1B2C3D4
    parts = [struct.pack(f"{order}IHH8xII", magic, 2, 4, snap, link)]
    for time, frame in packets:
        seconds, micro = divmod(round(time * 1e6), 10**6)
        fields = seconds, micro * (1000 if nano else 1), len(frame[:snap]), len(frame)
        parts.append(struct.pack(f"{order}4I", *fields) + frame[:snap])
    return b"".join(parts)


def block(kind, body, order="<"):
    body += bytes(-len(body) % 4)
    size = struct.pack(f"{order}I", len(body) + 12)
    return struct.pack(f"{order}I", kind) + size + body + size


def pcapng(packets, link=1, order="<", resolution=6):
    """The bytes of a pcapng file of one section and one interface."""
    ticks = 2 ** (resolution - 128) if resolution >= 128 else 10**resolution
    parts = [
        block(0x0A0D0D0A, struct.pack(f"{order}IHHq", 0x1A2B3C4D, 1, 0, -1), order),
        block(1, struct.pack(f"{order}H2xIHHB7x", link, 0, 9, 1, resolution), order),
    ]
    for time, frame in packets:
        stamp = divmod(round(time * 1e6) * ticks // 10**6, 2**32)
        header = struct.pack(f"{order}5I", 0, *stamp, len(frame), len(frame))
        parts.append(block(6, header + frame, order))
    return b"".join(parts)


def fragments(packet, piece=24, ident=77):
    """An IP packet with no options, as fragments."""
    start, size, proto = (20, 4, packet[9]) if packet[0] >> 4 == 4 else (40, 16, packet[6])
    ends = [str(ip_address(packet[at : at + size])) for at in (start - 2 * size, start - size)]
    body = packet[start:]
    return [
        ip(*ends, proto, body[at : at + piece], ident, at, at + piece < len(body))
        for at in range(0, len(body), piece)
    ]


def rough_connection(random, **ends):
    """A whole connection with losses, retransmissions, SACKs, urgent data and full windows."""
    call, options = Connection(seq=random.randrange(1, 2**29), **ends), b"\x02\x04\x05\xb4"
    options += random.choice([b"", b"\x01\x03\x03\x02", b"\x04\x02\x08\x0a" + b"\x01" * 8])
    call.open(options=options)
    lost = [[], []]
    for _ in range(random.randrange(60)):
        side, size = random.randrange(2), random.choice([1, 100, 100, 536])
        after, draw, seq = random.uniform(0.001, 0.2), random.random(), call.seqs[side]
        ack = min([start for start, _ in lost[1 - side]], default=call.seqs[1 - side])
        if draw < 0.15:  # It goes missing, before or after the sensor.
            lost[side].append((seq, size))
            if random.random() < 0.5:
                call.send(side, "A", size, after, seq=seq, ack=ack)
            call.seqs[side] += size
        elif draw < 0.35 and lost[side]:
            seq, size = lost[side].pop(0)
            call.send(side, "A", size, after, seq=seq, ack=ack)
        elif draw < 0.65:
            call.send(side, random.choice(["A", "PA", "PAU"]), size, after, ack=ack)
        else:
            left = ack + random.choice([-200, 100])
            sack = b"\x01\x01\x05\x0a" + struct.pack(">II", left, left + 100)
            window = random.choice([0, 4096, *[8192] * 10])
            call.send(side, "A", 0, after, ack=ack, window=window, options=sack * (draw > 0.9))
    return call.close().packets
