"""Finds the packets in a chunk of a pcap or pcapng file.

Both scanners stop when `packets` is full, when they need more bytes, or at a header, which the
caller reads. After a damaged record they are lost, and search for the next sound one.
"""

import numpy as np

from botsieve.arrays import Array
from botsieve.jit import helper, kernel
from botsieve_plugins.sources.pcap.packet import (
    BAD_TIME,
    CUT_OFF,
    DAMAGED,
    GOOD,
    MICRO,
    be32,
    le32,
)

MAX_PACKET_BYTES, MAX_BLOCK_BYTES = 1 << 20, 16 << 20
FULL, NEEDS_BYTES, AT_HEADER = range(3)
SECTION, INTERFACE, _OLD_PACKET, _SIMPLE_PACKET, _PACKET = 0x0A0D0D0A, 1, 2, 3, 6
BYTE_ORDER_MARK = 0x1A2B3C4D
FILE_HEADER_BYTES = 24

SCAN = np.dtype(
    [("at", "i8"), ("time", "i8"), ("header", "i8"), ("big", "?"), ("lost", "?"), ("ended", "?")],
    align=True,
)
"""The place in the chunk, the last time, a pcap record's header size, and the byte order."""
DEVICE = np.dtype([("link", "i8"), ("ticks", "i8"), ("offset", "i8")])
"""A capturing interface: its link type, its ticks a second, and seconds to add."""
_LAST_SECOND, _DAY = 1 << 33, 86_400


@helper
def _word(data: Array, at: int, big: bool) -> int:
    return be32(data, at) if big else le32(data, at)


@helper
def _note(packet: Array, device: Array, seconds: int, ticks: int, start: int, size: int) -> None:
    seconds += device["offset"]
    packet["outcome"] = GOOD if 0 <= seconds < _LAST_SECOND else BAD_TIME
    packet["time"] = seconds * MICRO + int(ticks * (MICRO / device["ticks"]) + 0.5)
    packet["start"], packet["stop"], packet["link"] = start, start + size, device["link"]


@helper
def _is_file_header(data: Array, at: int) -> bool:
    """As where files were joined with `cat`. As a time, it would be one instant in 2055."""
    little = le32(data, at) >> 16 == 0xA1B2 and le32(data, at + 4) == 0x00040002
    return little or (be32(data, at) >> 16 == 0xA1B2 and be32(data, at + 4) == 0x00020004)


@helper
def _is_likely(data: Array, at: int, big: bool, ticks: int, near: int) -> bool:
    size, wire = _word(data, at + 8, big), _word(data, at + 12, big)
    timely = abs(_word(data, at, big) - near) < _DAY and _word(data, at + 4, big) < ticks
    return timely and 14 <= size <= wire <= 1 << 18


@kernel
def scan_pcap(data: Array, scans: Array, devices: Array, packets: Array) -> tuple[int, int]:
    """Give the number of packets found, and why the scan stopped."""
    scan, count = scans[0], 0
    big, header, ticks = scan["big"], scan["header"], devices[0]["ticks"]
    while count < len(packets):
        at, packet = scan["at"], packets[count]
        left = len(data) - at
        if not left or (left < FILE_HEADER_BYTES and not scan["ended"]):
            return count, NEEDS_BYTES
        if left >= FILE_HEADER_BYTES and _is_file_header(data, at):
            return count, AT_HEADER
        fault = CUT_OFF
        if left >= header:
            seconds, size = _word(data, at, big), _word(data, at + 8, big)
            wire, after = _word(data, at + 12, big), at + header + size
            sound = size <= MAX_PACKET_BYTES and 0 < wire <= MAX_BLOCK_BYTES and size <= wire + 64
            if scan["lost"]:
                sound = _is_likely(data, at, big, ticks, seconds)
            if sound and after + header > len(data) and not scan["ended"]:
                return count, NEEDS_BYTES
            if sound and scan["lost"] and after != len(data):  # The next record has to agree.
                sound = after + header <= len(data) and _is_likely(data, after, big, ticks, seconds)
            if sound and after <= len(data):
                _note(packet, devices[0], seconds, _word(data, at + 4, big), at + header, size)
                packet["wire"] = max(wire, size)
                scan["at"], scan["lost"] = after, False
                count += 1
                continue
            fault = CUT_OFF if sound else DAMAGED
        if not scan["lost"]:
            packet["outcome"], scan["lost"] = fault, True
            count += 1
        scan["at"] += 1
    return count, FULL


@helper
def _packet_block(block: Array, at: int, scan: Array, devices: Array, packet: Array) -> None:
    big = bool(scan["big"])
    kind = _word(block, 0, big)
    packet["outcome"] = DAMAGED
    if kind == _SIMPLE_PACKET and len(block) >= 16 and len(devices):
        wire = min(_word(block, 8, big), MAX_BLOCK_BYTES)
        _note(packet, devices[0], 0, 0, at + 12, min(wire, len(block) - 16))
        packet["time"], packet["wire"], packet["outcome"] = scan["time"], wire, GOOD  # It has none.
    elif kind != _SIMPLE_PACKET and len(block) >= 32:
        number, size, wire = _word(block, 8, big), _word(block, 20, big), _word(block, 24, big)
        if kind == _OLD_PACKET:
            number = number >> 16 if big else number & 0xFFFF
        if number < len(devices) and size <= len(block) - 32 and wire <= MAX_BLOCK_BYTES:
            stamp = _word(block, 12, big) << 32 | _word(block, 16, big)
            seconds, ticks = divmod(stamp, devices[number]["ticks"])
            _note(packet, devices[number], seconds, ticks, at + 28, size)
            packet["wire"] = max(wire, size)
            if packet["outcome"] == GOOD:
                scan["time"] = packet["time"]


@kernel
def scan_pcapng(data: Array, scans: Array, devices: Array, packets: Array) -> tuple[int, int]:
    """As `scan_pcap`."""
    scan, count = scans[0], 0
    while count < len(packets):
        at, packet = scan["at"], packets[count]
        left = len(data) - at
        if not left or (left < 12 and not scan["ended"]):
            return count, NEEDS_BYTES
        fault = CUT_OFF
        if left >= 12:
            kind = _word(data, at, scan["big"])
            big = be32(data, at + 8) == BYTE_ORDER_MARK if kind == SECTION else scan["big"]
            size = _word(data, at + 4, big)
            sound = 12 <= size <= MAX_BLOCK_BYTES and size % 4 == 0
            sound &= not scan["lost"] or kind == _PACKET or kind == SECTION
            if kind == SECTION:
                sound &= _word(data, at + 8, big) == BYTE_ORDER_MARK
            if sound and size > left and not scan["ended"]:
                return count, NEEDS_BYTES
            if sound and size <= left and _word(data, at + size - 4, big) == size:
                scan["lost"], scan["big"] = False, big
                if kind == SECTION or kind == INTERFACE:
                    return count, AT_HEADER
                if kind == _PACKET or kind == _SIMPLE_PACKET or kind == _OLD_PACKET:
                    _packet_block(data[at : at + size], at, scan, devices, packet)
                    count += 1
                scan["at"] += size
                continue
            fault = CUT_OFF if sound and size > left else DAMAGED
        if not scan["lost"]:
            packet["outcome"], scan["lost"] = fault, True
            count += 1
        scan["at"] += 1
    return count, FULL
