import json

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from botsieve.jsoncolumns import column_events
from botsieve.jsonl import EventLines, event_lines

TEXT = st.text() | st.text("ab ,") | st.text('a"\\\n\x7f')
ROWS = st.lists(
    st.fixed_dictionaries(
        {
            "text": st.none() | TEXT,
            "plain": st.none() | st.text("abc"),
            "count": st.none() | st.integers(-(2**63), 2**63 - 1),
            "score": st.none() | st.floats(),
            "flag": st.none() | st.booleans(),
        }
    )
)
SCHEMA = pa.schema(
    {"text": "string", "plain": "string", "count": "int64", "score": "double", "flag": "bool"}
)
EVENTS = st.lists(
    st.fixed_dictionaries({"type": st.sampled_from(["verdict", "verdicts", "x"]), "text": TEXT})
)
POSITION = st.none() | st.integers(-9, 9)


@given(ROWS, st.integers(0, 2))
def test_columns_give_the_bytes_that_dictionaries_give(rows, skipped):
    batch = pa.RecordBatch.from_pylist(rows, SCHEMA).slice(min(skipped, len(rows)))
    lines = column_events("verdict", dict(zip(SCHEMA.names, batch.columns, strict=True)))
    assert lines.text == event_lines({"type": "verdict"} | row for row in batch.to_pylist())
    assert lines.offsets.tolist() == EventLines(lines.text).offsets.tolist()


@given(EVENTS, POSITION, POSITION, st.sampled_from([None, -1, 2]))
def test_lines_act_like_a_list(events, start, stop, step):
    lines = EventLines.of(events)
    assert list(lines) == [lines[at] for at in range(len(lines))] == events
    assert list(part := lines[start:stop:step]) == events[start:stop:step]
    assert list(part[1:]) == events[start:stop:step][1:]


@given(EVENTS)
def test_runs_split_by_type(events):
    runs = list(EventLines.of(events).runs())
    assert [(kind, event) for kind, run in runs for event in run] == [
        (event["type"], event) for event in events
    ]
    assert all(runs[at][0] != runs[at - 1][0] for at in range(1, len(runs)))


@given(EVENTS, st.lists(st.integers(0, 9)))
def test_events_are_added_in_order(events, positions):
    added = [(min(at, len(events)), {"n": n}) for n, at in enumerate(sorted(positions))]
    lines = EventLines.of(events).with_events(added)
    for position, event in reversed(added):
        events.insert(position, event)
    assert [list(lines[at : at + 1]) for at in range(len(lines))] == [[one] for one in events]


def test_a_file_name_that_is_not_utf8_is_spelled_out():
    assert json.loads(event_lines([{"files": ["caf\udce9"]}])) == {"files": ["caf\\udce9"]}
