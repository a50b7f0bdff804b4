"""Real Suricata reads our rules and dataset, and a capture from a file."""

import json
import shutil
import subprocess

import pytest

from botsieve.shipped import FILES
from botsieve.testing.events import incident, peer
from botsieve_plugins.feeds.dataset import SuricataDataset
from packets import START, Connection, ethernet, pcap, udp

pytestmark = pytest.mark.integration

LISTED, LISTED6, RETRACTED, OTHER = "203.0.113.9", "2001:db8::9", "203.0.113.10", "198.51.100.1"
SETTINGS = """%YAML 1.1
---
outputs:
  - eve-log: {enabled: yes, filename: eve.json, types: [alert]}
stats: {enabled: no}
"""


def alerts(folder):
    """The source and destination of each alert on a capture with five hosts."""
    calls = [
        *(Connection(START + n, "10.0.0.1", 50_000 + n, LISTED).open().close() for n in range(3)),
        Connection(START + 4, "fd00::2", dst=LISTED6).open().close(),
        Connection(START + 5, "10.0.0.3", dst=LISTED, dport=25).send(0, "S"),
        Connection(START + 6, "10.0.0.4", dst=RETRACTED).open().close(),
        Connection(START + 7, "10.0.0.4", dst=OTHER).open().close(),
        Connection(START + 8, LISTED, dst="10.0.0.4").open().close(),
    ]
    packets = [packet for call in calls for packet in call.packets]
    packets.append((START + 9, ethernet(udp("10.0.0.5", 5000, LISTED, 5001))))
    (folder / "calls.pcap").write_bytes(pcap(packets))
    (folder / "suricata.yaml").write_text(SETTINGS)
    command = [
        "suricata",
        "-c",
        folder / "suricata.yaml",
        "-r",
        folder / "calls.pcap",
        "-l",
        folder,
    ]
    command += ["-S", shutil.copy(FILES["suricata-rules"], folder), "--runmode", "single"]
    done = subprocess.run([*command, "--init-errors-fatal"], capture_output=True, timeout=300)
    assert done.returncode == 0, done
    events = list(map(json.loads, (folder / "eve.json").read_text().splitlines()))
    assert all(event["alert"]["action"] == "allowed" for event in events)
    return sorted((event["src_ip"], event["dest_ip"]) for event in events)


def test_suricata_alerts_once_for_each_host_that_calls_a_listed_address(tmp_path):
    sink = SuricataDataset(str(tmp_path / "botsieve.lst"))
    sink.write([incident(peers=[peer(LISTED), peer(RETRACTED), peer(OTHER, control=False)])])
    sink.write([incident(peers=[peer(LISTED), peer(LISTED6)], revision=2)])
    assert alerts(tmp_path) == [
        ("10.0.0.1", LISTED),
        ("10.0.0.3", LISTED),
        ("10.0.0.5", LISTED),
        ("fd00:0000:0000:0000:0000:0000:0000:0002", "2001:0db8:0000:0000:0000:0000:0000:0009"),
    ]


def test_suricata_starts_with_an_empty_dataset(tmp_path):
    SuricataDataset(str(tmp_path / "botsieve.lst")).tick()
    assert alerts(tmp_path) == []
