"""The `moore` columns against the real tcptrace."""

import csv
import gzip
import random
import subprocess
from collections import Counter

import pytest

import botsieve
from botsieve_plugins.features.moore.columns import TCP_FEATURES
from packets import pcap, rough_connection

pytestmark = pytest.mark.integration

THEIR_NAMES = {
    "max_sack_blks_per_ack": "max_sack_blks/ack",
    "initial_window_packets": "initial_window_pkts",
    "rtt_stdv": "rtt_stdev",
    "post_loss_acks": "post-loss_acks",
    "max_retrans": "max_#_retrans",
    "syn_pkts_sent": "syn/fin_pkts_sent",
    "fin_pkts_sent": "syn/fin_pkts_sent",
    "req_1323_ws": "req_1323_ws/ts",
    "req_1323_ts": "req_1323_ws/ts",
}
PRINTED_TO = {"ms": 0.051, "s": 0.00051, "bytes/s": 0.51}
WORDS = {"Y": 1, "N": 0, "NA": None}


def tcptrace(path):
    command = ["tcptrace", "-n", "-l", "-r", "--csv", path]
    text = subprocess.run(command, capture_output=True, text=True).stdout
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("#")]
    header = [name.strip().lower().replace(" ", "_") for name in "".join(lines[:1]).split(",")]
    return [
        {k: v.strip() for k, v in row.items() if k} for row in csv.DictReader(lines[1:], header)
    ]


def their_value(row, name, way):
    key = THEIR_NAMES.get(name, name)
    text = row[f"{key}_{way}"].split("/")[name in ("fin_pkts_sent", "req_1323_ts")]
    return WORDS[text] if text in WORDS else float(text)


def agree(ours, theirs, unit):
    if ours is None:  # With no sample, tcptrace prints a time of 0.
        return theirs is None or (theirs == 0 and unit == "ms")
    # Its averages divide by 0.0001 more than the count.
    tolerance = PRINTED_TO[unit] + 1.1e-4 * abs(ours) if unit in PRINTED_TO else 1e-7 * abs(ours)
    return theirs is not None and abs(ours - theirs) <= tolerance


def compare(path):
    """How many connections both programs delimit alike, how many not, and what differs."""
    flows = {
        (flow["src_port"], flow["dst_port"], round(flow["start"].timestamp(), 5)): flow
        for flow in botsieve.read_flows(path, features=["moore"]).to_pylist()
        if flow["proto"] == "tcp"
    }
    counts, differences = Counter(), []
    for row in tcptrace(path):
        ports, start = (
            (int(row["port_a"]), int(row["port_b"])),
            round(float(row["first_packet"]), 5),
        )
        flow, ways = flows.get((*ports, start)), ("a2b", "b2a")
        if not flow:
            flow, ways = flows.get((*ports[::-1], start)), ways[::-1]
        packets = [int(row[f"total_packets_{way}"]) for way in ways]
        alike = bool(flow) and packets == [flow["src_packets"], flow["dst_packets"]]
        counts[alike] += 1
        marks = [row[f"syn/fin_pkts_sent_{way}"].split("/") for way in ways]
        for name, unit, _ in TCP_FEATURES * alike:
            if name == "idletime_max" and any("0" in pair for pair in marks):
                continue  # tcptrace lets an incomplete connection idle to the end of the file.
            for our_way, way in zip(("a_b", "b_a"), ways, strict=True):
                ours, theirs = flow[f"{name}_{our_way}"], their_value(row, name, way)
                if not agree(ours, theirs, unit):
                    differences.append((path.name, *ports, name, our_way, ours, theirs))
    return counts, differences


# Connections where tcptrace itself is at fault, or times run backwards: see docs/moore.md.
KNOWN = {40284, 59764, 34855, 52088, 54348}


def test_the_shared_captures_agree(data, write):
    counts, differences = Counter(), []
    for number, path in enumerate(sorted(data.glob("[fs]*/**/*.pcap*"))):
        if path.stem != "arp":
            content = path.read_bytes()
            plain = write(
                gzip.decompress(content) if path.suffix == ".gz" else content, f"{number}"
            )
            found = compare(plain)
            counts, differences = counts + found[0], differences + found[1]
    assert [one for one in differences if one[1] not in KNOWN] == []
    assert counts[True] > 600


@pytest.mark.parametrize("snap", [262_144, 96])
def test_connections_with_losses_agree(write, snap):
    draw = random.Random(snap)
    packets = [one for n in range(300) for one in rough_connection(draw, sport=40_000 + n)]
    counts, differences = compare(write(pcap(sorted(packets), snap=snap), "rough.pcap"))
    assert differences == []
    assert counts == {True: 300}
