"""Real captures, against what Zeek made of them."""

import csv
from collections import Counter

import pytest

import botsieve
from logs import records

ZEEKS = "id.orig_h id.orig_p id.resp_h id.resp_p orig_pkts orig_ip_bytes resp_pkts resp_ip_bytes"
OURS = "src_ip src_port dst_ip dst_port src_packets src_bytes dst_packets dst_bytes state"

# Zeek's row, then ours. docs/pcap.md gives the causes.
EXCEPTIONS = {
    "ldap-sasl-signed-clear-2": (
        "192.168.10.138 63815 192.168.10.186 389 14 1733 68 93132 RSTR 0.033",
        "192.168.10.138 63815 192.168.10.186 389 14 3618 68 93132 RSTR 0.033",
    ),
    "ntp-misordered-ntp": (
        "192.168.1.95 123 17.253.4.253 123 2 152 0 0 S0 0.959",
        "192.168.1.95 123 17.253.4.253 123 1 76 1 76 SF 0.959",
    ),
    "wikipedia": (
        "173.192.163.128 80 141.142.220.235 6705 1 48 0 0 OTH 0.000",
        "141.142.220.235 6705 173.192.163.128 80 0 0 1 48 OTH 0.000",
    ),
}


def differences(capture, log):
    """The rows that only Zeek has, and those that only we have."""
    theirs = Counter(
        " ".join(row[name] for name in (*ZEEKS.split(), "conn_state"))
        + f" {float(row['duration'].replace('-', '0')):.3f}"
        for row in records(log.read_text())[0]
    )
    ours = Counter(
        " ".join(str(row[name]) for name in OURS.split()) + f" {row['duration']:.3f}"
        for row in botsieve.read_flows(capture).to_pylist()
    )
    return list(theirs - ours), list(ours - theirs)


def pairs(data, *tiers):
    folder = data / "formats/zeek-pairs"
    with (folder / "INDEX.tsv").open() as index:
        rows = [
            row for row in csv.DictReader(index, delimiter="\t") if row["tier"].startswith(tiers)
        ]
    return {
        row["pair"]: differences(
            folder / row["pair"] / row["capture"], folder / row["pair"] / "conn.log"
        )
        for row in rows
    }


def test_endpoints_counts_states_and_durations_are_zeeks(data):
    found = pairs(data, "totals-match", "unusual-link-layer")
    assert len(found) == 35
    differing = {name: (*theirs, *ours) for name, (theirs, ours) in found.items() if theirs or ours}
    assert differing == EXCEPTIONS


def test_mirror_tunnels_give_zeeks_inner_flows(data):
    found = pairs(data, "tunnel")
    assert found["erspanII"] == found["tunnels-gre"] == ([], [])
    theirs, ours = found["tunnels-vxlan"]
    assert ([row.split()[3] for row in theirs], ours) == (["4789"] * 4, [])


def test_every_sensor_capture_is_read(data):
    paths = sorted((data / "sensors").rglob("*.pcap*"))
    assert len(paths) == 35
    for path in paths:
        summary = botsieve.score(path).summary
        assert (summary.skipped, summary.flows > 0) == (0, True), path


@pytest.mark.parametrize("proto", ["tcp", "udp", "icmp"])
def test_a_long_capture_has_zeeks_totals_for_each_pair_of_endpoints(data, proto):
    def totals(name):
        sums = Counter()
        for row in botsieve.read_flows(data / "sensors/same-traffic" / name).to_pylist():
            for end, other in (("src", "dst"), ("dst", "src")) * (row["proto"] == proto):
                key = row[f"{end}_ip"], row[f"{end}_port"], row[f"{other}_ip"]
                sums.update({(key, unit): row[f"{end}_{unit}"] for unit in ("packets", "bytes")})
        return +sums

    assert totals("test7.pcap") == totals("test7.conn.log.labeled") != {}
