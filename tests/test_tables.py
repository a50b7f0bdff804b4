"""Exported flows, read back."""

import csv
import gzip
import io
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import botsieve
from botsieve.blocks import BLOCK_BYTES
from botsieve.errors import SettingsError, SourceError
from botsieve.export import table_file
from logs import as_tsv, beacon, records, small_log
from simulate import START, conn_log

TWO_WEEKS = 14 * 86_400


def outcome(data, **options):
    result = botsieve.score(data, verdicts=True, **options)
    return result.incidents, result.verdicts


def rows_of(text):
    return list(csv.reader(io.StringIO(text, newline="")))


def saved(rows, **style):
    csv.writer(out := io.StringIO(), **{"lineterminator": "\n"} | style).writerows(rows)
    return out.getvalue()


def changed(text, pattern, replacement, **style):
    rows = [[re.sub(pattern, replacement, cell) for cell in row] for row in rows_of(text)]
    return saved(rows, **style)


@pytest.fixture
def export(write, run, tmp_path):
    def export(log=None, name="flows.csv", start=START + TWO_WEEKS):
        source = write(log or conn_log(beacon(start=start, sent=12_345, duration=0.25)))
        run("flows", source, "-o", tmp_path / name)
        return tmp_path / name

    return export


@pytest.mark.parametrize("name", ["flows.csv", "flows.parquet"])
def test_an_export_scores_as_its_source_did(office, run, tmp_path, name):
    run("flows", office, "-o", tmp_path / name, "--features", "behaviour")
    expected = outcome(office)
    assert outcome(tmp_path / name) == expected
    assert expected[0]
    (packed := tmp_path / "packed.gz").write_bytes(gzip.compress((tmp_path / name).read_bytes(), 1))
    piped = run("score", "-", "--format", "jsonl", stdin=packed.read_bytes()).stdout
    assert piped == run("score", office, "--format", "jsonl").stdout


@pytest.mark.parametrize(
    "log",
    [
        "captures/check/mta-2017-06-01-panda.eve.json.gz",
        "captures/train/ctu-njrat.conn.log.labeled.gz",
        "captures/train/ctu-sality.binetflow.gz",
    ],
)
def test_real_logs_survive_an_export(data, run, tmp_path, log):
    run("flows", data / log, "-o", tmp_path / "flows.csv")
    again, first = (botsieve.read_flows(path) for path in (tmp_path / "flows.csv", data / log))
    kept = [name for name in first.column_names if name != "detailed_label"]  # May be empty text.
    assert again.select(kept) == first.select(kept)
    assert outcome(tmp_path / "flows.csv") == outcome(data / log)


ISO = r"^(\d{4})-(\d\d)-(\d\d)T(.{8}).*"
SAVED = {
    "semicolons and decimal commas": lambda t: changed(t, r"^0\.25$", "0,25", delimiter=";"),
    "thousands": lambda t: changed(t, r"^(\d\d)(\d{3})$", r"\1,\2"),
    "German thousands": lambda t: changed(
        t.replace("0.25", '"0,25"'), r"^(\d\d)(\d{3})$", r"\1.\2", delimiter=";"
    ),
    "tabs and capitals": lambda t: saved(
        [[c.upper().replace("_", " ") for c in rows_of(t)[0]], *rows_of(t)[1:]], delimiter="\t"
    ),
    "a mark, a title and empty rows": lambda t: (
        "\ufeffFlows, lab 3" + "," * 15 + "\r\n\r\n" + t.replace("\n", "\r\n,,,\r\n")
    ),
    "carriage returns": lambda t: t.replace("\n", "\r"),
    "padding": lambda t: t.replace(",", ", "),
    "reordered": lambda t: saved([row[::-1] for row in rows_of(t)]),
    "newest first": lambda t: saved([rows_of(t)[0], *rows_of(t)[:0:-1]]),
    "a repeated header": lambda t: t + t.splitlines()[0],
    "month first": lambda t: changed(t, ISO, r"\2/\3/\1 \4"),
    "day first": lambda t: changed(t, ISO, r"\3.\2.\1 \4"),
    "slashes": lambda t: changed(t, ISO, r"\1/\2/\3 \4"),
    "a note of two lines": lambda t: saved([[*row, "a\nb"] for row in rows_of(t)]),
}


@pytest.mark.parametrize("how", SAVED)
def test_an_export_may_be_saved_as_spreadsheets_save_it(export, write, how):
    path = export()
    assert botsieve.read_flows(write(SAVED[how](path.read_text()), "a.csv")) == botsieve.read_flows(
        path
    )


@pytest.mark.parametrize(
    ("pattern", "replacement", "message", "setting"),
    [
        (ISO, r"\3/\2/\1 \4", "its day or its month", "day_first = true"),
        (r"^(\d\d)(\d{3})$", r"\1,\2", "thousands or decimals", 'decimal = "."'),
    ],
)
def test_an_ambiguous_value_is_refused_until_a_setting_decides(
    export, write, pattern, replacement, message, setting
):
    path = export(conn_log(beacon(sent=12_345, duration=1)))
    edited = write(changed(path.read_text(), pattern, replacement, delimiter=";"), "a.csv")
    with pytest.raises(SourceError, match=message):
        botsieve.read_flows(edited)
    config = write(f"[sources.table]\n{setting}", "settings.toml")
    assert botsieve.read_flows(edited, config=config) == botsieve.read_flows(path)


def test_a_spreadsheets_day_numbers_are_not_taken_for_seconds(export, write):
    with pytest.raises(SourceError, match="a spreadsheet's days"):
        botsieve.read_flows(write(changed(export().read_text(), ISO, "46027.33"), "a.csv"))


@settings(max_examples=15)
@given(st.lists(st.text("=+-@'\",; \na\u00e9", min_size=1).map(str.strip).filter(bool), min_size=1))
def test_any_text_comes_back_as_it_went_out(tmp_path_factory, texts):
    (path := tmp_path_factory.getbasetemp() / "texts.log").write_text(small_log(len(texts)))
    flows = botsieve.read_flows(path)
    flows = flows.set_column(flows.column_names.index("service"), "service", pa.array(texts))
    with table_file(path.with_suffix(".csv"), flows.schema) as writer:
        writer.write(writer.prepare(flows.to_batches()[0]))
    assert botsieve.read_flows(path.with_suffix(".csv")) == flows


def test_a_row_of_several_lines_may_straddle_a_block(export, write):
    header, row = rows_of(export().read_text())[:2]
    count = BLOCK_BYTES // 2000 + 100
    path = write(saved([[*header, "note"], *[[*row, ("x" * 99 + "\n") * 20]] * count]), "a.csv")
    summary = botsieve.score(path).summary
    assert (summary.flows, summary.skipped) == (count, 0)


def test_an_edit_counts_and_derived_columns_are_derived_again(export, write, run, tmp_path):
    run("flows", export(), "-o", tmp_path / "wide.csv", "--features", "behaviour")
    header, *rows = rows_of((tmp_path / "wide.csv").read_text())
    for row in rows:
        row[header.index("src_ip")] = "10.0.0.99"
    edited = write(saved([header, *rows[::2]]), "edited.csv")
    again = botsieve.read_flows(edited, features="behaviour")
    assert set(again["gap_seconds"].to_pylist()) == {None, 240}
    assert set(outcome(edited)[1]["src_ip"].to_pylist()) == {"10.0.0.99"}


def test_a_frame_that_runs_newest_first_is_turned_round(office):
    flows = botsieve.read_flows(office).sort_by("start").to_pandas()
    assert outcome(flows[::-1]) == outcome(flows)
    assert "ran newest first" in str(botsieve.score(flows[::-1]).summary)


def test_a_one_sided_sensors_silence_is_unknown_in_the_log_and_its_export(write, run, tmp_path):
    rows, _ = records(small_log(60, sent=3000))
    log = write(as_tsv([row | {"resp_pkts": "0", "resp_ip_bytes": "0"} for row in rows]))
    path = tmp_path / "flows.parquet"
    assert run("flows", log, "--features", "flow", "-o", path).stderr.count("one direction") == 1
    assert set(pq.read_table(path)["is_unanswered"].to_pylist()[5:]) == {0}
    assert set(pq.read_table(path)["dst_packets"].to_pylist()) == {0}
    assert outcome(path) == outcome(log)


def test_bad_rows_are_counted_and_named_by_their_line(export, write, run):
    lines = export().read_text().splitlines()
    lines[3], lines[5] = lines[3].replace("10.0.0.7", "10.0.0"), "too,short"
    lines[7] = lines[7].replace('"tcp"', '"tcp')
    errors = run("score", write("A title\n" + "\n".join(lines), "a.csv")).stderr
    assert "a.csv:5: skipped: 'src_ip' is '10.0.0'" in errors
    assert "a.csv:7: skipped: 2 fields where the header has 17" in errors
    assert "a.csv:9: skipped: a quotation mark" in errors
    assert "Read 57 flows from 1 file; skipped 3 bad records" in errors


def test_a_cut_off_file_gives_what_it_holds_or_says_why_not(export, write, run):
    packed = gzip.compress(export().read_bytes())
    summary = botsieve.score(write(packed[:-200], "a.csv.gz")).summary
    assert 0 < summary.flows < 60
    assert summary.cut
    cut = write(export(name="flows.parquet").read_bytes()[:-50], "a.parquet")
    assert "cut off or damaged" in run("score", cut, status=1).stderr


@pytest.fixture
def sensors(write):
    return {
        "hq": write(small_log(60), "hq.log"),
        "=lab": write(conn_log(beacon(start=START + 7, period=90)), "lab.log"),
    }


@pytest.mark.parametrize("name", ["both.csv", "both.parquet"])
def test_each_sensor_of_an_export_is_scored_on_its_own(sensors, run, tmp_path, name):
    run("flows", "--sensor", f"hq={sensors['hq']}", "-o", tmp_path / name)
    assert outcome(tmp_path / name) == outcome({"hq": sensors["hq"]})
    flows = botsieve.read_flows(sensors).sort_by("start")
    with table_file(tmp_path / name, flows.schema) as writer:
        writer.write(writer.prepare(flows.combine_chunks().to_batches()[0]))
    assert outcome(tmp_path / name) == outcome(flows.to_pandas()) == outcome(sensors)
    renamed = botsieve.score({"old": tmp_path / name}).incidents
    assert {incident["sensor"] for incident in renamed} == {"old/hq", "old/=lab"}


def test_exports_of_two_sensors_that_saw_the_same_traffic_are_no_copies(write, run, tmp_path):
    log, folder = write(small_log(60)), write("", "exports/README.txt").parent
    for name in ("hq", "lab"):
        run("flows", "--sensor", f"{name}={log}", "-o", folder / f"{name}.csv")
    assert outcome(folder) == outcome({"hq": log, "lab": log})


def test_stray_tables_in_a_log_folder_are_left_alone(write, run, tmp_path):
    log = write(small_log(60), "logs/conn.log")
    expected = outcome(log)
    write("host,owner,src_ip\nlaptop,finance,10.0.0.7\n", "logs/inventory.csv")
    for name in ("verdicts.csv", "verdicts.parquet"):
        run("score", log, "--verdicts", log.with_name(name))
    assert outcome(log.parent) == expected
    assert len(botsieve.score(log.parent).summary.left_alone) == 3
    run("flows", log, "-o", log.with_name("flows.csv"))
    assert outcome(log.parent) == expected


def test_a_table_that_is_not_flows_is_refused_with_the_way_out(export, write, run, tmp_path):
    dataset = write("size,rate,label\n1,2,benign\n", "sets/a.csv")
    pq.write_table(pa.table({"size": [1]}), tmp_path / "a.parquet")
    for path in (dataset, dataset.parent, tmp_path / "a.parquet"):
        assert "--label COLUMN" in run("score", path, status=1).stderr
    with pytest.raises(SourceError, match="--label COLUMN"):
        botsieve.score(pa.table({"size": [1]}))
    lacking = write(export().read_text().replace("dst_port", "other"), "b.csv")
    assert "no column 'dst_port'" in run("score", lacking, status=1).stderr
    wide = write(export().read_text().encode("utf-16"), "c.csv")
    assert "UTF-8" in run("score", wide, status=1).stderr


def test_an_input_is_never_replaced_by_the_output(export, run):
    before = (path := export()).read_bytes()
    assert "both an input and an output" in run("flows", path, "-o", path, status=1).stderr
    with pytest.raises(SettingsError, match="both an input and an output"):
        botsieve.score(path, sinks=f"file:{path}")
    assert "Read 60 flows from 1 file" in run("flows", path.parent, "-o", path).stderr
    assert path.read_bytes() == before
