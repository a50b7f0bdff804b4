"""Every real log in the public data."""

import ipaddress
import json
import re

import pyarrow.parquet as pq
import pytest
from zat.json_log_to_dataframe import JSONLogToDataFrame
from zat.log_to_dataframe import LogToDataFrame

import botsieve
from logs import as_json, records, text_of

RENAMES = '[sources.zeek.rename]\nsrc = "id.orig_h"\nsrc_port = "id.orig_p"\n'
RENAMES += 'dst = "id.resp_h"\ndst_port = "id.resp_p"\n'
TRICKBOT = "captures/train/ctu-botnet-238-1-trickbot.conn.log.gz"


def test_every_conn_log_gives_its_number_of_flows(data, run, write, tmp_path):
    paths = [p for p in data.rglob("*conn*") if p.is_file() and p.suffix != ".txt"]
    assert len(paths) > 100
    config, output = write(RENAMES, "renames.toml"), tmp_path / "flows.parquet"
    for path in paths:
        lines = [x for x in text_of(path).splitlines() if x and not x.startswith(("#", "ts\t"))]
        options = ["--output", output, *(["--config", config] if "name-map" in path.name else [])]
        if lines[0].startswith("XXXX"):
            assert "'ts'" in run("flows", path, *options, status=1).stderr.split("Error:")[1], path
        else:
            assert "skipped 0 bad" in run("flows", path, *options).stderr, path
            assert pq.read_metadata(output).num_rows == len(lines), path


def eve_files(data):
    paths = sorted(data.rglob("*eve.json*"))
    assert len(paths) > 25
    return paths


def test_every_eve_file_gives_its_flow_records(data):
    for path in eve_files(data):
        events = [
            e for e in map(json.loads, text_of(path).splitlines()) if e["event_type"] == "flow"
        ]
        flows = botsieve.read_flows(path)
        assert flows["flow_id"].to_pylist() == [str(event["flow_id"]) for event in events], path
        assert flows["dst_packets"].to_pylist() == [e["flow"]["pkts_toclient"] for e in events]
        assert flows["src_ip"].to_pylist() == [
            str(ipaddress.ip_address(e["src_ip"])) for e in events
        ]


def test_netflow_records_alone_pair_into_the_same_flows(data, write):
    for path in sorted(data.glob("formats/cross-tool/*/eve.json")):
        lines = [x for x in text_of(path).splitlines(True) if '"event_type":"flow"' not in x]
        paired = botsieve.read_flows(write("".join(lines), "eve.json"))
        assert paired.to_pylist() == botsieve.read_flows(path).to_pylist(), path


def test_tsv_values_are_those_in_the_log(data):
    path = data / "captures/train/ctu-sme-ubuntu.conn.log.labeled.gz"
    rows, _ = records(text_of(path))
    for row, flow in zip(rows, botsieve.read_flows(path).to_pylist(), strict=True):
        assert flow == {
            "sensor": "default",
            "flow_id": row["uid"],
            "start": flow["start"],
            "duration": None if row["duration"] == "-" else float(row["duration"]),
            "proto": row["proto"],
            "src_ip": row["id.orig_h"],
            "src_port": int(row["id.orig_p"]),
            "dst_ip": row["id.resp_h"],
            "dst_port": int(row["id.resp_p"]),
            "src_packets": int(row["orig_pkts"]),
            "dst_packets": int(row["resp_pkts"]),
            "src_bytes": int(row["orig_ip_bytes"]),
            "dst_bytes": int(row["resp_ip_bytes"]),
            "state": row["conn_state"],
            "service": None if row["service"] == "-" else row["service"],
            "src_local": {"T": True, "F": False}.get(row["local_orig"]),
            "dst_local": {"T": True, "F": False}.get(row["local_resp"]),
            "label": row["label"],
            "detailed_label": {"-": None, "(empty)": ""}.get(t := row["detailedlabel"], t),
        }
        assert f"{flow['start'].timestamp():.6f}" == row["ts"]


def test_suricata_and_zeek_describe_one_capture_alike(data):
    def by_endpoints(path):
        flows = botsieve.read_flows(data / path).to_pylist()
        return {(f["src_ip"], f["src_port"], f["dst_ip"], f["dst_port"]): f for f in flows}

    zeek = by_endpoints("formats/zeek-pairs/wikipedia/conn.v3.2.log")
    suricata = by_endpoints("formats/cross-tool/wikipedia/eve.json")
    shared = zeek.keys() & suricata.keys()
    assert len(shared) >= 33
    for key in shared:
        for name in ("start", "proto", "src_packets", "dst_packets", "src_bytes", "dst_bytes"):
            assert zeek[key][name] == suricata[key][name], (key, name)
        assert zeek[key]["state"] == suricata[key]["state"], key


def test_one_capture_seen_by_both_sensors_counts_once(data):
    folder = data / "sensors/same-traffic"
    zeek = botsieve.read_flows(log := folder / "test7.conn.log.labeled")
    assert botsieve.read_flows([log, folder / "test7.eve.json"]) == zeek
    # The folder also holds the packets, which add what this Zeek did not log.
    flows = botsieve.read_flows(folder).to_pylist()
    assert [flow for flow in flows if flow["proto"] != "igmp"] == zeek.to_pylist()
    assert len(flows) == len(zeek) + 3


def test_a_zeek_folder_gives_only_its_conn_log(data):
    folder = data / "sensors/zeek-dirs/trickbot"
    summary = botsieve.score(folder).summary
    assert summary.flows == len(re.findall(r"(?m)^\d", text_of(folder / "conn.log.gz")))
    assert (summary.files, len(summary.left_alone), summary.skipped) == (1, 3, 0)


def test_trickbot_raises_an_alert_and_a_clean_desktop_none(data):
    assert [a["host"] for a in botsieve.score(data / TRICKBOT).alerts] == ["192.168.1.116"]
    assert botsieve.score(data / "captures/train/ctu-normal-20.conn.log.gz").alerts == []


@pytest.mark.parametrize("time", ["epoch", "millis", "iso"])
def test_a_capture_from_1970_scores_the_same_as_json(data, write, time):
    original = botsieve.score(data / TRICKBOT, verdicts=True)
    converted = botsieve.score(write(as_json(text_of(data / TRICKBOT), time)), verdicts=True)
    assert converted.verdicts["score"] == original.verdicts["score"]
    assert converted.incidents == original.incidents


def test_zat_dataframes_score_as_their_files_do(data, write):
    log = text_of(data / TRICKBOT)
    for reader, path in (
        (LogToDataFrame, write(log)),
        (JSONLogToDataFrame, write(as_json(log), "conn.json")),
        (LogToDataFrame, data / "formats/zeek-logs/zat-conn-2013.log"),
        (JSONLogToDataFrame, data / "formats/zeek-logs/zat-conn.json"),
    ):
        from_file = botsieve.score(path, verdicts=True)
        from_frame = botsieve.score(reader().create_dataframe(str(path)), verdicts=True)
        assert from_frame.verdicts == from_file.verdicts, path
        assert from_frame.incidents == from_file.incidents


def test_the_bundled_model_is_what_its_recipe_makes_of_the_training_captures(data, tmp_path):
    rebuilt = tmp_path / "rebuilt.model"
    about = botsieve.train(data / "captures", recipe="bundled", output=rebuilt)
    names = {path.name.split(".")[0] for path in data.glob("captures/train/*")}
    assert {capture["name"] for capture in about["captures"]} == names
    path = data / "captures/train/ctu-njrat.conn.log.labeled.gz"
    ours, theirs = (
        botsieve.score(path, models=model, verdicts=True).verdicts["score"].to_numpy()
        for model in ("bundled", rebuilt)
    )
    assert ours == pytest.approx(theirs, abs=1e-3, nan_ok=True)
    assert botsieve.Registry().get("model", "bundled").path.stat().st_size < 2_000_000
