"""Writes Argus and nfdump records by hand, and has the real programs make them from a capture."""

import fcntl
import os
import shutil
import signal
import socket
import subprocess
import time
from datetime import UTC, datetime
from pathlib import Path
from termios import FIONREAD
from typing import NamedTuple

import botsieve

START = 1_700_000_000
HOST, PEER = "10.0.0.7", "203.0.113.9"
CLIENT, SERVER = (HOST, 50_000), (PEER, 8080)
PATH = os.environ["PATH"] + ":/usr/sbin"
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
ARGUS_HEADER = "StartTime,Dur,Proto,SrcAddr,Sport,Dir,DstAddr,Dport,State,TotPkts,TotBytes,SrcBytes"


def clock(seconds, form="%Y-%m-%d %H:%M:%S.%f"):
    return datetime.fromtimestamp(START + seconds, UTC).strftime(form)


def argus_record(at=0, lasts=0.5, state="FSPA_FSPA", proto="tcp", arrow="   ->", src=CLIENT,
                 dst=SERVER, counts=(10, 1020, 570)):  # fmt: skip
    time = at if isinstance(at, str) else clock(at, "%Y/%m/%d %H:%M:%S.%f")
    return ",".join(map(str, (time, lasts, proto, *src, arrow, *dst, state, *counts)))


def argus_log(records, header=ARGUS_HEADER):
    return "".join(f"{line}\n" for line in (header, *records))


class Half(NamedTuple):
    """One NetFlow record."""

    at: float = 0
    lasts: float = 0.5
    src: tuple = CLIENT
    dst: tuple = SERVER
    flags: str = "...AP.SF"
    packets: int = 5
    size: int = 500
    proto: int = 6

    def reply(self, **changes):
        answer = self._replace(at=self.at + 0.01, lasts=max(self.lasts - 0.02, 0))
        return answer._replace(src=self.dst, dst=self.src, **changes)


def nfdump_csv(halves, flags=True):
    """As from nfdump 1.7.5 on, which by default leaves the flags out."""
    lines = ["firstSeen,duration,proto,srcAddr,srcPort,dstAddr,dstPort,packets,bytes,flows"]
    lines[0] += ",flags" * flags
    for h in halves:
        values = clock(h.at)[:-3], f"{h.lasts:.3f}", h.proto, *h.src, *h.dst, h.packets, h.size, 1
        lines.append(",".join(map(str, values + (h.flags,) * flags)))
    return "\n".join(lines) + "\n"


def flows_of(path, *columns, **options):
    """Each flow as a tuple of `columns`, in the order of their starts."""
    rows = sorted(botsieve.read_flows(path, **options).to_pylist(), key=lambda row: row["start"])
    for row in rows:
        row["at"] = round(row["start"].timestamp() - START, 6)
    return [tuple(row[name] for name in columns) if columns else row for row in rows]


def run(*command, **options):
    environment = os.environ | {"TZ": "UTC", "PATH": PATH}
    return subprocess.run(
        list(map(str, command)), check=True, capture_output=True, env=environment, timeout=120,
        **options,
    ).stdout  # fmt: skip


def saved(path, content):
    path.write_bytes(content)
    return path


def suricata(capture):
    folder = capture.with_suffix(".suricata")
    folder.mkdir()
    options = "-k none -S /dev/null --runmode single --set unix-command.enabled=no"
    run("suricata", "-r", capture, "-l", folder, *options.split())
    return folder / "eve.json"


def argus(capture):
    run("argus", "-X", "-r", capture, "-w", path := capture.with_suffix(".argus"))
    return path


def nfpcapd(capture):
    """nfdump's own meter, which cuts flows after 300 seconds and rotates its files."""
    (folder := capture.with_suffix(".nfpcapd")).mkdir()
    run("nfpcapd", "-r", capture, "-w", folder)
    return folder


def softflowd(capture, version):
    """A folder of nfcapd files. The export goes over loopback, to a collector started here."""
    (folder := capture.with_suffix(f".v{version}")).mkdir()
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = ["nfcapd", "-b", "127.0.0.1", "-p", str(port), "-w", folder]
    with subprocess.Popen(command, **QUIET) as collector:
        try:
            _wait(lambda: any(folder.iterdir()) and _unread(port) == 0)
            _export(capture, version, port)
            _wait(lambda: _unread(port) == 0)
        finally:
            collector.send_signal(signal.SIGTERM)
    return folder


def _export(capture, version, port):
    """Hand the capture over a piece at a time, so that the collector's queue never overflows."""
    # Reading a capture, softflowd expires flows only when its table is full.
    options = f"-r - -d -a -m 8 -v {version} -A milli -n 127.0.0.1:{port} -c none -p softflowd.pid"
    program, content = shutil.which("softflowd", path=PATH), capture.read_bytes()
    with subprocess.Popen(
        [program, *options.split()], bufsize=0, stdin=subprocess.PIPE, cwd=capture.parent, **QUIET
    ) as meter:
        for at in range(0, len(content), 4096):
            meter.stdin.write(content[at : at + 4096])
            _wait(
                lambda: not any(fcntl.ioctl(meter.stdin, FIONREAD, bytes(4))) and not _unread(port)
            )
    assert meter.returncode == 0


def _unread(port):
    """The bytes that wait in a UDP port's queue, or None if nothing listens."""
    for line in Path("/proc/net/udp").read_text().splitlines()[1:]:
        _, address, _, _, queues, *_ = line.split()
        if address == f"0100007F:{port:04X}":
            return int(queues.partition(":")[2], 16)
    return None


def _wait(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)
