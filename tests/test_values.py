"""The compiled parsers, against Python's own."""

import ipaddress
import json
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from botsieve import Block
from botsieve.addresses import address_text, address_texts
from botsieve.arrays import numbers
from botsieve.parsing import COUNT, TEXT, TIME, Converter, JsonSplitter, column_field
from botsieve.parsing import split_delimited as split
from botsieve.schema import ADDRESS
from botsieve.times import iso_times
from logs import EPOCH

IP, SECONDS = column_field("src_ip", "ip"), column_field("duration", "duration")


def convert(field, texts):
    """Each text's value, or None where it is bad."""
    block = Block.of("".join(f"x\t{text}\t1.2.3.4\n" for text in texts).encode())
    records = Converter({"v": (1, field)}, b"-").convert(split(block, b"\t", 3, bytes.decode))
    column = records.columns["v"]
    values = numbers(column).tolist() if field is TIME else column.to_pylist()
    return [None if bad else value for bad, value in zip(records.bad, values, strict=True)]


def packed(address):
    return address.packed if address.version == 6 else bytes(10) + b"\xff\xff" + address.packed


sparse_ipv6 = st.lists(st.sampled_from([0, 0, 1, 0xABCD]), min_size=8, max_size=8).map(
    lambda groups: ipaddress.ip_address(":".join(f"{group:x}" for group in groups))
)


@given(st.lists(st.ip_addresses() | sparse_ipv6, min_size=1))
def test_addresses_parse_in_every_spelling_and_print_back(addresses):
    expected = list(map(packed, addresses))
    assert convert(IP, addresses) == expected
    assert convert(IP, [address.exploded.upper() for address in addresses]) == expected
    texts = address_texts(pa.array(expected, ADDRESS)).to_pylist()
    assert texts == list(map(address_text, expected))
    assert convert(IP, texts) == expected


@given(st.lists(st.lists(st.sampled_from([*"..::", "::", "1", "25", "256", "f", "1.2.3.4"]))))
def test_only_addresses_parse_as_addresses(pieces):
    def expected(text):
        try:
            return packed(ipaddress.ip_address(text))
        except ValueError:
            return None

    texts = ["".join(piece) for piece in pieces]
    assert convert(IP, texts) == list(map(expected, texts))


@pytest.mark.parametrize(
    "text",
    ["1.2.3", "1.2.3.4.5", "1..2.3", "1.2.3.256", "1.2.3.4x", "1234.1.1.1", ":", ":::", "1::2::3",
     "1:2:3:4:5:6:7", "1:2:3:4:5:6:7:8:9", "1:2:3:4::5:6:7:8", "12345::", "::1.2.3", "g::"],
)  # fmt: skip
def test_near_addresses_are_bad(text):
    assert convert(IP, [text]) == [None]


@given(st.lists(st.integers(0, 10**16 - 1)))
def test_counts(counts):
    assert convert(COUNT, counts) == convert(COUNT, [f"{n}.0" for n in counts]) == counts


@pytest.mark.parametrize("text", ["1.5", "-1", "1e3", "x", "1 2", "9" * 17, "12345678x", "٣"])
def test_other_counts_are_bad(text):
    assert convert(COUNT, [text]) == [None]


@given(st.lists(st.integers(0, 10**14)))
def test_seconds_in_every_spelling(microseconds):
    expected = [count / 1e6 for count in microseconds]
    for spell in (repr, "{:.6f}".format, "{:.15e}".format, "{:.20f}".format):
        assert convert(SECONDS, map(spell, expected)) == expected


@given(st.datetimes(datetime(2, 1, 1), datetime(9998, 1, 1)), st.integers(-14 * 60, 14 * 60))
def test_iso_times_with_any_offset(naive, minutes):
    moment = naive.replace(tzinfo=timezone(timedelta(minutes=minutes)))
    expected = (moment - EPOCH) // timedelta(microseconds=1)
    text, utc = moment.isoformat(), moment.astimezone(UTC).replace(tzinfo=None)
    spellings = [text, text[:-3] + text[-2:], f"{utc.isoformat()}Z", utc.isoformat(" ")]
    assert convert(TIME, spellings) == [expected] * 4
    written = iso_times(pa.array([expected], pa.timestamp("us")))
    assert written.to_pylist() == [utc.isoformat(timespec="microseconds") + "Z"]


@given(st.integers(10**14, 4 * 10**15))
def test_epoch_times(count):
    seconds = Decimal(count).scaleb(-6)
    texts = [f"{seconds:f}", repr(float(seconds)), count // 1000]
    assert convert(TIME, texts) == [count, count, count // 1000 * 1000]


@pytest.mark.parametrize(
    "text",
    ["2023-02-29T00:00:00Z", "2023-13-01T00:00:00Z", "2023-01-01T24:00:00Z", "2023-01-01", "nan",
     "01/02/2024 10:00:00", "2023-01-01T00:00:00+1", "1e400", "XXXXXXXXXX.XXXXXX", "1.2.3"],
)  # fmt: skip
def test_other_times_are_bad(text):
    assert convert(TIME, [text]) == [None]


def json_values(lines):
    block = Block.of(b"".join(line + b"\n" for line in lines))
    spans = JsonSplitter({"a": 0, "b.c": 1}).split(block)
    records = Converter({"a": (0, TEXT), "c": (1, COUNT)}).convert(spans)
    return records.parsed(pa.RecordBatch.from_pydict(records.columns))


keys = st.sampled_from(["a", "b", "c", "b.c", "", 'q"\\'])
clutter = st.recursive(
    st.none() | st.booleans() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(keys, inner),
)


@given(st.text(min_size=1), st.integers(0, 10**9), clutter, clutter, st.booleans(), st.booleans())
def test_json_values_are_found_among_anything(text, count, before, after, nested, ascii_only):
    inner = {"b": {"x": before, "c": count}} if nested else {"b.c": count}
    line = json.dumps({"x": before, "a": text, **inner, "y": after}, ensure_ascii=ascii_only)
    assert json_values([line.encode()]).batches[0].to_pylist() == [{"a": text, "c": count}]


@given(clutter, st.data())
def test_cut_or_glued_json_is_bad_and_spares_its_neighbours(extra, data):
    whole = json.dumps({"a": "text", "x": extra, "b": {"c": 1}}).encode()
    cut = whole[: data.draw(st.integers(1, len(whole) - 1))]
    parsed = json_values([whole, cut, whole, whole + whole, whole])
    assert (len(parsed.batches[0]), parsed.skipped) == (3, 2)
    assert [line for line, _ in parsed.problems] == [1, 3]


def test_deep_nesting_is_refused():
    deep = b'{"x":' * 1000 + b"1" + b"}" * 1000
    assert json_values([deep, b'{"a":"b"}']).skipped == 1
