"""Builds Argus and nfdump logs of the flows in the Zeek benchmark log.

Usage: record_logs.py FORMAT traffic|flood PERCENT FILE
"""

import sys
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

import workloads
from workloads import EPOCH, FIELDS, RECORDS, TCP_FLAGS, Record

PARTS = 50
"""Both workloads come in this many."""
PROTOCOLS = {"tcp": 6, "udp": 17, "icmp": 1}
OLD_COLUMNS = (
    "ts,te,td,sa,da,sp,dp,pr,flg,fwd,stos,ipkt,ibyt,opkt,obyt,in,out,sas,das,smk,dmk,dtos,dir,nh,"
    "nhb,svln,dvln,ismc,odmc,idmc,osmc,mpls1,mpls2,mpls3,mpls4,mpls5,mpls6,mpls7,mpls8,mpls9,"
    "mpls10,cl,sl,al,ra,eng,exid,tr"
)
OLD_REST = (
    "0,0,0,0,0,0,0,0,0,0,0.0.0.0,0.0.0.0,0,0," + "00:00:00:00:00:00," * 4 + "0-0-0," * 10
    + "    0.000," * 3 + "127.0.0.1,0/0,1,2023-11-14 22:13:20.000"
)  # fmt: skip


class Half(NamedTuple):
    src: str
    src_port: str
    dst: str
    dst_port: str
    packets: int
    size: int
    flags: int


def halves(record: Record) -> tuple[str, float, list[Half]]:
    """A flow's protocol, its duration, and what each end sent."""
    r = dict(zip(FIELDS, record, strict=True))
    flags = TCP_FLAGS.get(r["conn_state"], ("1b", "1b")) if r["proto"] == "tcp" else ("0", "0")
    ends = [(r[f"id.{end}_h"], r[f"id.{end}_p"]) for end in ("orig", "resp")]
    counts = [(int(r[f"{end}_pkts"]), int(r[f"{end}_ip_bytes"])) for end in ("orig", "resp")]
    both = [Half(*ends[n], *ends[1 - n], *counts[n], int(flags[n], 16)) for n in range(2)]
    return r["proto"], float(r["duration"].replace("-", "0")), both


def letters(flags: int, order: str = "FSRPA", unset: str = "") -> str:
    return "".join(x if flags >> "FSRPAUEC".index(x) & 1 else unset for x in order)


def argus_line(record: Record) -> str:
    """As in CTU-13."""
    proto, duration, (out, back) = halves(record)
    arrow = "  <->" if back.packets and proto != "tcp" else "   ->"
    state = "CON" if back.packets else "INT"
    state = f"{letters(out.flags)}_{letters(back.flags)}" if proto == "tcp" else state
    port = f"0x{int(out.src_port):04x}" if proto == "icmp" else out.src_port
    packets, frames = out.packets + back.packets, [h.size + 14 * h.packets for h in (out, back)]
    return (
        f"%(start)s,{duration:.6f},{proto},{out.src},{port},{arrow},{out.dst},{out.dst_port},"
        f"{state},0,0,{packets},{sum(frames)},{frames[0]},flow=Background\n"
    )


def old_lines(record: Record) -> str:
    """nfdump's CSV up to 1.7.4."""
    proto, duration, both = halves(record)
    return "".join(
        f"%(start).19s,%(end).19s,{duration:.3f},{h.src},{h.dst},"
        + (f"0,{int(h.src_port) * 256}" if proto == "icmp" else f"{h.src_port},{h.dst_port}")
        + f",{proto.upper()},{letters(h.flags, 'CEUAPRSF', '.')},0,0,{h.packets},{h.size},"
        f"{OLD_REST}\n"
        for h in both
        if h.packets or h is both[0]
    )


def new_lines(record: Record) -> str:
    """nfdump's CSV from 1.7.5."""
    proto, duration, both = halves(record)
    return "".join(
        f"%(start).23s,{duration:.3f},{PROTOCOLS.get(proto, 255)},{h.src},"
        + (f"0,{h.dst},{h.src_port}.0" if proto == "icmp" else f"{h.src_port},{h.dst},{h.dst_port}")
        + f",{h.packets},{h.size},1\n"
        for h in both
        if h.packets or h is both[0]
    )


FORMATS: dict[str, tuple[str, Callable[[Record], str]]] = {
    "argus": (
        "StartTime,Dur,Proto,SrcAddr,Sport,Dir,DstAddr,Dport,State,sTos,dTos,TotPkts,TotBytes,"
        "SrcBytes,Label",
        argus_line,
    ),
    "nfdump-old": (OLD_COLUMNS, old_lines),
    "nfdump-new": (
        "firstSeen,duration,proto,srcAddr,srcPort,dstAddr,dstPort,packets,bytes,flows",
        new_lines,
    ),
}


def flood(line: Callable[[Record], str]) -> Iterator[str]:
    """SYNs to one server from ever new addresses, 50,000 a second."""
    record = "- - %(host)s 4000 10.0.0.80 80 tcp - - - - S0 - - 0 S 1 44 0 0 -".split()
    form = line(record)
    for first in range(0, RECORDS, RECORDS // PARTS):
        numbers = np.arange(first, first + RECORDS // PARTS)
        times = np.datetime_as_string((EPOCH * 10**6 + 20 * numbers).astype("datetime64[us]"))
        yield "".join(
            form
            % {
                "start": t,
                "end": t,
                "host": f"{20 + (n >> 24)}.{n >> 16 & 255}.{n >> 8 & 255}.{n & 255}",
            }
            for n, t in zip(numbers.tolist(), times.tolist(), strict=True)
        )


def main(name: str, workload: str, percent: str, output: str) -> None:
    header, line = FORMATS[name]
    parts = flood(line) if workload == "flood" else workloads.replay(line, dated=True)
    draft = Path(f"{output}.part")
    with draft.open("w") as file:
        file.write(header + "\n")
        file.writelines(islice(parts, PARTS * int(percent) // 100))
    draft.replace(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
