import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from zat.log_to_dataframe import LogToDataFrame

import botsieve
from botsieve.errors import SettingsError, SourceError
from logs import as_json, records, small_log

FORMS = {
    "arrow": botsieve.read_flows,
    "pandas": lambda path: botsieve.read_flows(path).to_pandas(),
    "text": lambda path: botsieve.read_flows(path).to_pandas().astype("string"),
    "zat": lambda path: LogToDataFrame().create_dataframe(str(path)),
    "zat, no index": lambda path: LogToDataFrame().create_dataframe(str(path), ts_index=False),
}


@pytest.mark.parametrize("form", FORMS)
def test_tables_score_as_their_file_does(office, form):
    expected = botsieve.score(office, verdicts=True)
    result = botsieve.score(FORMS[form](office), verdicts=True)
    assert result.verdicts == expected.verdicts
    assert result.incidents == expected.incidents != []


def test_bad_rows_are_skipped_and_the_frame_is_not_changed(office, caplog):
    frame = botsieve.read_flows(office).to_pandas().astype({"dst_port": float, "src_bytes": object})
    frame.loc[3, "src_ip"], frame.loc[5, "dst_port"], frame.loc[7, "start"] = (
        "nonsense",
        np.inf,
        None,
    )
    frame.loc[9, "src_bytes"] = "many"
    before = frame.copy()
    summary = botsieve.score(frame).summary
    assert (summary.flows, summary.skipped) == (len(frame) - 4, 4)
    assert "row 3: skipped: 'src_ip' is 'nonsense'" in caplog.text
    assert frame.equals(before)


def test_unusable_tables_raise(office):
    table = botsieve.read_flows(office)
    with pytest.raises(SourceError, match="'src_bytes'"):
        botsieve.score(table.drop(["src_bytes"]))
    with pytest.raises(SourceError, match="no row of the table is usable"):
        botsieve.score(table.drop(["start"]).append_column("start", pa.array(["x"] * len(table))))
    with pytest.raises(SourceError, match="--local-net"):
        outside = pa.array(["192.0.2.1"] * len(table))
        botsieve.score(
            table.drop(["src_ip", "dst_ip", "src_local", "dst_local"])
            .append_column("src_ip", outside)
            .append_column("dst_ip", outside)
        )
    with pytest.raises(SettingsError, match="expected paths"):
        botsieve.score(42)
    assert botsieve.score(table.slice(0, 0), verdicts=True).verdicts.num_rows == 0


def test_sensors_may_mix_files_and_tables(office):
    result = botsieve.score({"hq": office, "lab": botsieve.read_flows(office)})
    assert [alert["sensor"] for alert in result.alerts] == ["hq", "lab", "hq", "lab"]


def test_a_table_of_zeeks_text_gives_the_flows_of_its_file(write):
    rows, _ = records(small_log(2, proto="unknown_transport", service="-"))
    frame = pd.DataFrame(rows).assign(ip_proto=["47", "-"])
    path = write(frame.to_csv(sep="\t", index=False))
    assert botsieve.read_flows(frame) == botsieve.read_flows(path)
    assert botsieve.read_flows(frame)["proto"].to_pylist() == ["gre", "unknown"]


def test_a_table_may_nest_the_endpoints_and_mix_logs():
    rows = list(map(json.loads, as_json(small_log(3), _path="conn_red").splitlines()))
    for row in rows:
        row["id"] = {key[3:]: row.pop(key) for key in list(row) if key.startswith("id.")}
    rows += [rows[0] | {"_path": "dns", "conn_state": None}, rows[0] | {"_path": "conn_long"}]
    assert botsieve.read_flows(pa.Table.from_pylist(rows))["dst_port"].to_pylist() == [8080] * 3
