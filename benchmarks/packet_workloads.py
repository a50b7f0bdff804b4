"""Builds the benchmark captures. Usage: packet_workloads.py real|flood PACKETS FILE

`real` starts a copy of the 2,000 packets of sensors/same-traffic/test7.pcap each second, under
addresses of its own. `flood` is a million SYNs a second, each from another address.
"""

import os
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

FILE_HEADER = struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 262_144, 1)
EPOCH = 1_700_000_000
_ADDRESS_ENDS = {b"\x08\x00": (28, 32), b"\x86\xdd": (36, 52)}
"""Where the last two bytes of each address lie in a frame."""


def real(packets: int) -> Iterator[bytes]:
    data = Path(os.environ["BOTSIEVE_DATA"], "sensors/same-traffic/test7.pcap").read_bytes()
    records, at = [], len(FILE_HEADER)
    while at < len(data):
        seconds, micro, size = struct.unpack_from("<3I", data, at)
        records.append((micro, seconds, data[at : (at := at + 16 + size)]))
    # Any one second holds each packet once, from the copy that has got that far.
    records.sort()
    starts = np.cumsum([0, *(len(record) for *_, record in records)])[:-1]
    ages = np.array([seconds for _, seconds, _ in records])
    marks = [
        (start + 16 + end, age)
        for start, age, (*_, record) in zip(starts, ages.max() - ages, records, strict=True)
        for end in _ADDRESS_ENDS.get(record[28:30], ())
    ]
    places, leads = np.array(marks).T
    template = np.frombuffer(b"".join(record for *_, record in records), np.uint8)
    for second in range(packets // len(records)):
        out = template.copy()
        out[starts[:, None] + np.arange(4)] = list((EPOCH + second).to_bytes(4, "little"))
        copies = (second + leads).astype(">u2").view(np.uint8).reshape(-1, 2)
        out[places[:, None] + np.arange(2)] ^= copies
        yield out.tobytes()


def flood(packets: int) -> Iterator[bytes]:
    frame = bytes(12) + b"\x08\x00" + struct.pack(">BxH4xBB6x4B", 0x45, 40, 64, 6, 10, 0, 0, 1)
    frame += struct.pack(">HH8xBBH4x", 50_000, 80, 0x50, 2, 8192)
    fields = {"seconds": ("<u4", 0), "micro": ("<u4", 4), "source": (">u4", 42), "end": ("u1", 69)}
    records = np.frombuffer(bytearray((struct.pack("<8xII", 54, 54) + frame) * 10**6), fields)  # type: ignore[call-overload]
    records["micro"] = np.arange(10**6)
    for second in range(packets // 10**6):
        records["seconds"] = EPOCH + second
        records["source"] = (11 << 24) + second * 10**6 + np.arange(10**6)
        yield bytes(records.data)


if __name__ == "__main__":
    kind, count, target = sys.argv[1:]
    with (partial := Path(f"{target}.partial")).open("wb") as file:
        file.write(FILE_HEADER)
        file.writelines({"real": real, "flood": flood}[kind](int(count)))
    partial.rename(target)
