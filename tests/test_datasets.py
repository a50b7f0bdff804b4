"""Training and scoring on a table's own columns."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import botsieve
from botsieve.errors import ModelError, SettingsError, SourceError
from botsieve.learning.identifiers import role_by_name
from botsieve.modelfile import load_model
from botsieve.parsing.tabular.spelling import Style, parse_number
from logs import small_log

QUICK = 'features = ["behaviour"]\ndetectors = [{name = "xgboost", options = {n_estimators = 5}}]'


def dataset(rows=300, seed=0):
    """Floods are large, and scans are UDP. The identifiers and `attack_cat` also tell them."""
    random = np.random.default_rng(seed)
    label = random.choice(["BENIGN", "Flood", "Scan"], rows)
    return pd.DataFrame(
        {
            "Flow ID": [f"{name}-{row}" for row, name in enumerate(label)],
            "Source Port": 40_000 + 1000 * (label == "BENIGN"),
            "Total Bytes": 100 * random.integers(1, 9, rows) + 5000 * (label == "Flood"),
            "Bytes/s": np.where(np.arange(rows) % 9, random.random(rows).round(4), np.inf),
            "duration": np.where(np.arange(rows) % 7, random.random(rows).round(4), np.nan),
            "proto": np.where(label == "Scan", "udp", random.choice(["tcp", "arp"], rows)),
            "attack_cat": label,
            "Label": label,
        }
    )


@pytest.fixture
def train(write, tmp_path):
    def train(data, recipe=QUICK, label="label", **options):
        model = tmp_path / "out.model"
        recipe = write(recipe, "quick.toml")
        return model, botsieve.train(data, recipe=recipe, label=label, output=model, **options)

    return train


def scores(data, model):
    verdicts = botsieve.score(data, models=model, verdicts=True).verdicts
    return verdicts.select(["score", "flagged", "family"])


def test_a_dataset_trains_on_its_own_columns_and_gets_verdicts_but_no_incidents(
    write, run, tmp_path
):
    model, verdicts = tmp_path / "out.model", tmp_path / "verdicts.csv"
    path = write(dataset().to_csv(), "a.csv")
    errors = run("train", path, "--label", "label", "--recipe", "xgboost", "-o", model).stderr
    assert "identifiers ('Unnamed: 0', 'Flow ID', 'Source Port')" in errors
    assert "other labels ('attack_cat')" in errors
    assert load_model(model, botsieve.Registry()).feature_names == [
        "Total Bytes", "Bytes/s", "duration", "proto=arp", "proto=tcp", "proto=udp",
    ]  # fmt: skip
    new = dataset(seed=1)
    path = write(new.drop(columns=["Label", "Flow ID"]).to_csv(index=False), "b.csv")
    assert "no incidents" in run("score", path, "--model", model, "--verdicts", verdicts).stdout
    found = pd.read_csv(verdicts)
    assert found["family"].fillna("benign").tolist() == new["Label"].str.lower().tolist()
    assert found["flow_id"].tolist() == list(range(1, 301))


def shouted(frame):
    frame = frame.rename(columns=lambda name: f" {name.upper().replace(' ', '_')}")
    return frame.assign(**{" PROTO": frame[" PROTO"].str.upper() + " "}).to_csv(index=False)


SAVED = {
    "plain": lambda frame: frame.to_csv(index=False),
    "semicolons": lambda frame: frame.to_csv(index=False, sep=";", decimal=","),
    "words": lambda frame: frame.to_csv(index=False, na_rep="NaN").replace("inf", "Infinity"),
    "title": lambda frame: (
        "\ufeffLab, week 2\n,,,\n" + frame.to_csv(index=False).replace("\n", "\r\n,,,,,,,\r\n")
    ),
    "capitals": shouted,
    "repeated": lambda frame: pd.concat([frame, frame["Bytes/s"]], axis=1).to_csv(index=False),
    "parquet": lambda frame: frame.to_parquet(),
}


@pytest.mark.parametrize("how", SAVED)
def test_any_saved_form_trains_and_scores_as_the_dataframe_does(train, write, how):
    model, _ = train(dataset())
    expected, path = scores(dataset(), model), write(SAVED[how](dataset()), "a.data")
    assert scores(path, model) == expected
    assert scores(dataset(), train(path)[0]) == expected


def test_order_and_levels_come_from_the_model_and_a_missing_column_is_named(train, write):
    model, _ = train(frame := dataset())
    expected = scores(frame, model)
    assert scores(frame[frame.columns[::-1]], model) == expected
    udp = frame["proto"] == "udp"
    assert scores(frame[udp], model) == expected.filter(udp.to_numpy())
    assert not scores(frame[udp].assign(proto="sctp"), model)["flagged"][0].as_py()
    with pytest.raises(SourceError, match="no column 'Bytes/s'"):
        scores(write(frame.drop(columns="Bytes/s").to_csv(), "a.csv"), model)
    with pytest.raises(SourceError, match="trained on a table's own columns"):
        scores(write(small_log()), model)


def test_a_label_in_an_old_encoding_stays_one_class(train, write):
    text = dataset().to_csv().replace("Scan", "Web \u2013 XSS").encode("cp1252")
    model, _ = train(write(text, "a.csv"))
    assert load_model(model, botsieve.Registry()).classes == ["benign", "flood", "web \ufffd xss"]


def test_text_among_numbers_is_a_bad_record(train, write, caplog):
    frame = dataset().astype({"Total Bytes": object})
    frame.loc[4, "Total Bytes"] = "lots"
    _, about = train(write(frame.to_csv(index=False), "a.csv"))
    assert sum(about["captures"][0]["rows"].values()) == 299
    assert "a.csv:6: skipped: 'Total Bytes' is 'lots', not a number" in caplog.text


def test_a_stray_quote_in_the_first_row_costs_that_row_only(train, write):
    _, about = train(write(dataset().to_csv().replace("\n0,", '\n0,"'), "a.csv"))
    assert sum(about["captures"][0]["rows"].values()) == 299


def test_files_without_the_label_take_their_names_as_classes(train, write):
    frame = dataset().drop(columns="attack_cat")
    for label, name in {"BENIGN": "benign_traffic", "Flood": "mirai.udp", "Scan": "Scan"}.items():
        rows = frame[frame["Label"] == label].drop(columns="Label")
        folder = write(rows.to_csv(index=False), f"set/{name}.csv").parent
    write("Captured in the lab, in May.\nThree files, one a class.\n", "set/README.txt")
    model, _ = train(folder)
    expected = {"BENIGN": None, "Flood": "mirai.udp", "Scan": "scan"}
    assert scores(frame, model)["family"].to_pylist() == [expected[x] for x in frame["Label"]]


def test_a_misspelt_label_is_not_replaced_by_file_names(train, write):
    paths = [write(dataset().to_csv(), name) for name in ("benign.csv", "other.csv")]
    with pytest.raises(SourceError, match="did you mean 'Label'"):
        train(paths, label="lable")


@pytest.mark.parametrize(
    ("column", "benign", "other", "option"),
    [
        ("Normal", 1, 0, ()),
        ("is_benign", True, False, ()),
        ("attack", 0.0, 1.0, ()),
        ("kind", "web", "bot", ["WEB"]),
        ("kind", "-", "neris", ["-"]),
    ],
)
def test_the_benign_value_is_found_or_named(train, column, benign, other, option):
    frame = dataset()
    is_benign = frame.pop("Label") == "BENIGN"
    frame[column] = [benign if one else other for one in is_benign]
    model, _ = train(frame, label=column, benign=option)
    assert scores(frame, model)["flagged"].to_pylist() == (~is_benign).tolist()


def test_columns_are_kept_or_ignored_on_request(train):
    _, about = train(dataset(), keep="source_port", ignore=["proto", "duration"])
    assert about["columns"] == ["Source Port", "Total Bytes", "Bytes/s"]
    recipe = QUICK.replace('"behaviour"', '"flow", {name="columns", options={ignore=["proto"]}}')
    assert train(dataset(), recipe)[1]["columns_left_out"]["ignored"] == ["proto"]
    with pytest.raises(SettingsError, match="is the label"):
        train(dataset(), keep="Label")
    with pytest.raises(SettingsError, match="did you mean 'proto'"):
        train(dataset(), ignore="porto")
    with pytest.raises(ModelError, match="more than 100 classes"):
        train(dataset(), label="Flow ID")


def test_identifiers_are_also_known_by_their_values(train):
    frame = dataset().assign(
        a=[f"10.0.0.{row % 5}" for row in range(300)],
        b=1.7e9 + np.arange(300) * 3.5,
        c=np.arange(300),
        d=pd.date_range("2026-01-01", periods=300, freq="min"),
        e=[f"note {row}" for row in range(300)],
    )
    left_out = train(frame)[1]["columns_left_out"]
    assert left_out["identifiers"][-4:] == list("abcd")
    assert left_out["text with too many different values"] == ["e"]


def test_names_tell_identifiers_and_labels_from_measurements():
    identifiers = "srcip saddr IPV4_SRC_ADDR L4_SRC_PORT id.orig_h id.orig_p sport pkSeqID Stime ts"
    labels = "attackType attack_cat subcategory detailed-label BotnetName class Label.1"
    others = "dst_host_count src_ip_bytes dsport Dst_Pt ICMP_Type idle_min Total_TCP_Flow_Time dur"
    assert set(map(role_by_name, identifiers.split())) == {"identifiers"}
    assert set(map(role_by_name, labels.split())) == {"other labels"}
    assert set(map(role_by_name, others.split())) == {None}


def test_a_dataset_with_local_addresses_gets_incidents(train, tmp_path):
    frame = dataset(900)
    frame["Src IP"] = np.where(frame["Label"] == "Flood", "10.0.0.7", "198.51.100.1")
    frame["Dst IP"], frame["Timestamp"] = "203.0.113.9", 1.7e9 + 60 * frame.index
    result = botsieve.score(
        frame, models=train(frame)[0], verdicts=True, report=tmp_path / "a.html"
    )
    assert {incident["host"] for incident in result.incidents} == {"10.0.0.7"}
    assert result.verdicts["score"].null_count == 0


@given(st.floats(allow_nan=False), st.integers(-(10**12), 10**12))
def test_numbers_are_read_in_either_convention(number, whole):
    assert parse_number(repr(number)) == number
    assert parse_number(repr(number).replace(".", ","), ",") == number
    assert parse_number(f"{whole:,}") == parse_number(f"{whole:,}".replace(",", "."), ",") == whole


def test_a_list_of_ports_does_not_make_the_comma_a_decimal_mark():
    assert Style.of(["22,80", "0.5", "12.25", "1.234"], ",").decimal == "."
    assert Style.of(["0,5", "192.168.100.200", "1.234"], ";").decimal == ","


def test_other_spellings_of_numbers():
    spelled = {" 52.5 M": 52.5e6, "0x50": 80, "TRUE": 1, "50%": 0.5, "1.2.3.4": None, "1_0": None}
    assert {text: parse_number(text) for text in spelled} == spelled
    assert math.isnan(parse_number("#DIV/0!"))


@pytest.mark.parametrize(
    ("folder", "label", "classes", "rows", "columns"),
    [
        ("cicids2017-relabelled", "Label", 16, 43_419, 83),
        ("cicids2017-web", "Label", 4, 7267, 78),
        ("cidds001", "class", 2, 4095, 8),
        ("nbaiot", "Normal", 5, 4197, 115),
        ("ncc2", "Label", 2, 299, 0),
        ("ncc2", "BotnetName", 8, 299, 0),
    ],
)
def test_published_datasets_train_as_they_are(data, train, folder, label, classes, rows, columns):
    model, about = train(data / "papers" / folder, QUICK.replace("= 5", "= 1"), label)
    assert len(load_model(model, botsieve.Registry()).classes) == classes
    assert about["figures"]["benign_flows"] + about["figures"]["malicious_flows"] == rows
    assert len(about.get("columns", ())) == columns
