"""Feeds damaged captures to the packet reader, with numba's bounds checks on.

Usage: fuzz_packets.py CACHE_FOLDER SEED (--cases N | --minutes N)

With BOTSIEVE_DATA set, real captures are damaged too. A failing case is saved in the folder.
"""

import argparse
import faulthandler
import io
import itertools
import os
import random
import time
from pathlib import Path

from packets import (
    HOST,
    PEER,
    START,
    Connection,
    ethernet,
    fragments,
    icmp,
    ip,
    pcap,
    pcapng,
    rough_connection,
    udp,
)
from wrappings import LINKS, TUNNELS, rewrapped

HANG_SECONDS = 120
TELLING = [
    0,
    1,
    4,
    5,
    6,
    8,
    17,
    41,
    43,
    44,
    47,
    51,
    58,
    60,
    0x45,
    0x4F,
    0x60,
    0x7F,
    0x80,
    0xF0,
    0xFF,
]


def traffic(draw):
    six = {"src": "fd00::7", "dst": "2001:db8::9"}
    datagrams = [udp(HOST, 53, PEER, 53), udp(HOST, 123, PEER, 123), icmp(HOST, PEER)]
    datagrams += [
        icmp(*six.values(), 128),
        ip(*six.values(), 0, b"\x3c" + bytes(7) + b"\x11" * 160),
    ]
    datagrams += fragments(udp(HOST, 9, PEER, 9, bytes(60)))
    datagrams += fragments(udp(six["src"], 9, six["dst"], 9, bytes(60)))
    packets = rough_connection(draw) + Connection(**six).open().exchange().close().packets
    return packets + [(START + draw.random(), ethernet(packet)) for packet in datagrams]


def damaged(draw, data, reach):
    data = bytearray(data)
    for _ in range(draw.choice([1, 1, 2, 5, 20])):
        at, how = draw.randrange(min(len(data), reach) + 1), draw.random()
        if how < 0.7:
            data[at : at + 1] = [draw.choice(TELLING) if how < 0.4 else draw.randrange(256)]
        elif how < 0.8:
            data[at : at + 4] = draw.choice([bytes(4), b"\xff" * 4, b"\x7f\xff\xff\xff"])
        elif how < 0.87:
            del data[at:]
        elif how < 0.94:
            del data[at : at + draw.randrange(16)]
        else:
            data[at:at] = data[draw.randrange(at + 1) :][: draw.randrange(64)]
    return bytes(data)


def cases(draw, real):
    wrappings = [*LINKS.values(), *TUNNELS.values()]
    for number in itertools.count():
        if number % 20 == 0:
            sound = traffic(draw)
        if real and draw.random() < 0.2:
            data = draw.choice(real)
        else:
            link, wrap = draw.choice(wrappings)
            packets = [
                (
                    max(at + draw.choice([0] * 20 + [6, -99, 4000, 1e9]), 0),
                    damaged(draw, frame, 130),
                )
                if draw.random() < 0.5
                else (at, frame)
                for at, frame in rewrapped(sound, wrap)
            ]
            if draw.random() < 0.2:
                draw.shuffle(packets)
                link = draw.choice(wrappings)[0]
            data = draw.choice([pcap, pcapng])(packets, link, order=draw.choice("<>"))
            if draw.random() < 0.6:
                yield data
                continue
        yield data[:4] + damaged(draw, data[4:], draw.choice([64, len(data)]))


def meter(data, chunk_bytes, max_flows):
    """All that comes out, after checking that it accounts for each packet."""
    import numpy as np

    from botsieve.errors import SourceError
    from botsieve_plugins.features.moore.measure import measure
    from botsieve_plugins.sources.pcap.account import account
    from botsieve_plugins.sources.pcap.capture import Capture
    from botsieve_plugins.sources.pcap.meter import Meter

    flows, batches, good = Meter(max_flows), [], 0
    flows.keep_packets(True)
    try:
        for packets, headers in Capture(True, chunk_bytes).runs(io.BytesIO(data)):
            tally = account(packets, 0)
            assert tally.held + tally.other + tally.skipped == len(packets)
            good += tally.held
            batches += flows.add(packets, headers)
    except SourceError:
        pass
    batches += iter(flows.flush, None)
    loose = sum(count for note, count in flows.notes().items() if "fragment" in note)
    assert sum(batch.flows["packets"].sum() for batch in batches) + loose == good
    results = []
    for batch in batches:
        statistics = measure(*batch)
        assert not np.isinf(statistics).any()
        assert (batch.flows["bytes"] >= 20 * batch.flows["packets"]).all()
        results += zip(
            map(bytes, statistics.T), batch.flows[["start", "last", "state"]].tolist(), strict=True
        )
    return results


def check_that_an_over_read_is_noticed():
    import numba
    import numpy as np

    from botsieve_plugins.sources.pcap.packet import be32

    try:
        numba.njit(lambda data: be32(data[8:16], 5))(np.zeros(64, np.uint8))
    except IndexError:
        return
    raise SystemExit("bounds checks are off")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("cache", type=Path)
    parser.add_argument("seed", type=int)
    parser.add_argument("--cases", type=int)
    parser.add_argument("--minutes", type=float, default=20)
    given = parser.parse_args()
    # Checked and unchecked machine code must not share a cache.
    os.environ.update(NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=str(given.cache))
    check_that_an_over_read_is_noticed()
    draw, folder = random.Random(given.seed), os.environ.get("BOTSIEVE_DATA")
    paths = sorted(Path(folder).glob("formats/*/*/capture.pcap*")) if folder else []
    meter(pcap(traffic(draw)), 4096, 8), meter(pcapng(traffic(draw)), 4096, 8)  # To compile.
    deadline, count = time.monotonic() + 60 * given.minutes, 0
    for data in itertools.islice(
        cases(draw, [p.read_bytes()[:12_000] for p in paths]), given.cases
    ):
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        max_flows = draw.choice([1, 3, 16, 1000])
        try:
            whole = meter(data, 1 << 16, max_flows)
            assert count % 4 or meter(data, draw.randrange(100, 3000), max_flows) == whole
        except BaseException:
            (given.cache / "failed.pcap").write_bytes(data)
            raise
        count += 1
        if time.monotonic() > deadline:
            break
    print(f"{count:,} cases, no fault")


if __name__ == "__main__":
    main()
