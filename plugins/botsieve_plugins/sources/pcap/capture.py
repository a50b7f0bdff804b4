"""Reads one pcap or pcapng file as runs of decoded packets."""

import struct
from collections.abc import Iterator

import numpy as np

from botsieve.arrays import Array
from botsieve.blocks import Readable
from botsieve.errors import SourceError
from botsieve_plugins.sources.pcap import framing
from botsieve_plugins.sources.pcap.decode import decode
from botsieve_plugins.sources.pcap.links import LINK_TYPES
from botsieve_plugins.sources.pcap.packet import HEADER, MICRO, PACKET

CHUNK_BYTES = 1 << 20
RUN_PACKETS = 4096
MAX_INTERFACES = 4096
_NANOSECONDS, _LONG_RECORDS = 0xA1B23C4D, 0xA1B2CD34
_RESOLUTION, _OFFSET = 9, 14


class Capture:
    def __init__(self, unwrap: bool, chunk_bytes: int = CHUNK_BYTES) -> None:
        self._unwrap, self._chunk_bytes = unwrap, chunk_bytes
        self._scans = np.zeros(1, framing.SCAN)
        self._scan = self._scans[0]
        self._devices = np.zeros(MAX_INTERFACES, framing.DEVICE)
        self._known = 0

    def runs(self, stream: Readable) -> Iterator[tuple[Array, Array]]:
        """`PACKET`s and their `HEADER`s. The next run overwrites them."""
        buffer = np.empty(framing.MAX_BLOCK_BYTES + self._chunk_bytes, np.uint8)
        packets, headers = np.zeros(RUN_PACKETS, PACKET), np.zeros(RUN_PACKETS, HEADER)
        data = self._fill(stream, buffer, buffer[:0], max(self._chunk_bytes, 32))
        if is_pcapng := data[:4].tobytes() == framing.SECTION.to_bytes(4):
            scanner, read_header = framing.scan_pcapng, self._block
        else:
            scanner, read_header = framing.scan_pcap, self._file_header
        if len(data) < framing.FILE_HEADER_BYTES + 4 * is_pcapng:
            raise SourceError("the capture is cut off within its header")
        if not is_pcapng:
            self._scan["at"] = read_header(data)
        while True:
            count, stop = scanner(data, self._scans, self._devices[: self._known], packets)
            if count:
                decode(data, self._unwrap, packets[:count], headers[:count])
                yield packets[:count], headers[:count]
            rest = data[self._scan["at"] :]
            if stop == framing.AT_HEADER:
                self._scan["at"] += read_header(rest)
            elif stop == framing.NEEDS_BYTES:
                if self._scan["ended"]:
                    return
                data = self._fill(stream, buffer, rest, self._chunk_bytes)

    def _fill(self, stream: Readable, buffer: Array, rest: Array, count: int) -> Array:
        buffer[: len(rest)] = rest
        read = stream.readinto(buffer[len(rest) : len(rest) + count].data)
        self._scan["at"], self._scan["ended"] = 0, read < count
        return buffer[: len(rest) + read]

    def _file_header(self, data: Array) -> int:
        big = data[:2].tobytes() == b"\xa1\xb2"
        magic, link = struct.unpack_from(">I16xI" if big else "<I16xI", data.data)
        if (link := link & 0xFFFF) not in LINK_TYPES and not self._known:
            readable = ", ".join(dict.fromkeys(LINK_TYPES.values()))
            raise SourceError(f"its link type, {link}, is not one that botsieve reads ({readable})")
        self._scan["big"], self._scan["lost"] = big, False
        self._scan["header"] = 24 if magic == _LONG_RECORDS else 16
        self._devices[0], self._known = (link, 10**9 if magic == _NANOSECONDS else MICRO, 0), 1
        return framing.FILE_HEADER_BYTES

    def _block(self, data: Array) -> int:
        """Take in a pcapng section header or interface description. Give its length."""
        order = ">" if self._scan["big"] else "<"
        kind, size, link = struct.unpack_from(f"{order}IIH", data.data)
        if kind == framing.SECTION:
            self._known = 0
            return int(size)
        if self._known == MAX_INTERFACES:
            raise SourceError(f"the capture has more than {MAX_INTERFACES:,} interfaces")
        ticks, offset, at = MICRO, 0, 16
        while at + 8 <= size:
            code, length = struct.unpack_from(f"{order}HH", data.data, at)
            if not code or at + 8 + length > size:
                break
            if (code, length) == (_RESOLUTION, 1):
                power = int(data[at + 4])
                ticks = min(2 ** (power - 128) if power >= 128 else 10**power, 1 << 62)
            elif (code, length) == (_OFFSET, 8):
                (offset,) = struct.unpack_from(f"{order}q", data.data, at + 4)
            at += 4 + length + -length % 4
        self._devices[self._known] = link, ticks, offset
        self._known += 1
        return int(size)
