"""Batch size, thread count and a save and restore of state change no event."""

import io
from dataclasses import replace
from itertools import pairwise

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import botsieve
import toys
from botsieve import Block, Parsed
from botsieve.archive import read_archive, write_archive
from botsieve.incidents.rules import Rules
from botsieve.modelfile import load_model, new_model
from botsieve.pipeline import Pipeline
from botsieve.reading.logfile import LogFile
from botsieve.reading.reader import Reader
from botsieve.reading.sources import Sources
from botsieve.recipe import parse_recipe
from botsieve.settings import Settings
from botsieve.summary import Summary
from botsieve.workers import Workers
from logs import as_json, beacon, eve_log, text_of
from simulate import START, conn_log

REGISTRY = botsieve.Registry([toys])
SOURCES = Sources(REGISTRY, {})
BUNDLED = load_model("bundled", REGISTRY)
PORT = new_model(parse_recipe({"features": ["flow"], "detectors": ["port"]}, "test"), REGISTRY)
TIGHT = replace(BUNDLED.recipe.features[0], options={"max_hosts": 3, "max_channels": 6})
CRAMPED = replace(BUNDLED, recipe=replace(BUNDLED.recipe, features=[TIGHT]))
SETUPS = [([BUNDLED], Settings()), ([CRAMPED, PORT], Settings(incidents=Rules(max_hosts=2)))]
FORMATS = {
    "tsv": lambda flows: conn_log(flows[::2]) + "broken\n" + conn_log(flows[1::2]),
    "json": lambda flows: as_json(conn_log(flows), "iso"),
    "eve": lambda flows: eve_log(flows, ["netflow", "flow"]),
    "netflow": lambda flows: eve_log(flows, ["netflow"]),
}

channels = st.builds(
    beacon,
    count=st.integers(1, 40),
    host=st.sampled_from([f"10.0.0.{n}" for n in range(5)] + ["192.0.2.1"]),
    peer=st.sampled_from([f"203.0.113.{n}" for n in range(20)] + ["10.0.0.1", "2001:db8::1"]),
    period=st.sampled_from([0.5, 11, 120, 9000]),
    start=st.integers(START, START + 9000) | st.sampled_from([0, 2 * START]),
    duration=st.sampled_from([0, 0.5, 700]),
    state=st.sampled_from(["SF", "S0"]),
)
traffic = st.lists(channels, max_size=12).map(
    lambda lists: sorted(
        beacon(30) + [f for flows in lists for f in flows], key=lambda f: f.start % 9973
    )
)


def events_of(path, models, settings, threads=1, **options):
    pipeline, workers = Pipeline("s", models, settings, REGISTRY), Workers(threads)
    reader = Reader([LogFile(str(path))], SOURCES, pipeline.wanted, workers, Summary(), **options)
    events = [e for scored in pipeline.run(reader.batches(), workers) for e in scored.events("all")]
    workers.close()
    return events


def through_a_file(state):
    file = io.BytesIO()
    write_archive(file, {"format": "state", "format_version": 1, "state": state})
    return read_archive(file, "state", 1)["state"]


@given(
    traffic,
    st.sampled_from(list(FORMATS)),
    st.sampled_from(SETUPS),
    st.integers(200, 9000),
    st.integers(1, 4),
)
def test_batch_size_and_threads_change_no_event(write, flows, kind, setup, block_bytes, threads):
    path = write(FORMATS[kind](flows))
    expected = events_of(path, *setup)
    assert sum(event["type"] == "verdict" for event in expected) == len(flows)
    assert events_of(path, *setup, threads, block_bytes=block_bytes) == expected


@given(
    traffic,
    st.sampled_from(list(FORMATS)),
    st.sampled_from(SETUPS),
    st.lists(st.floats(0, 1), max_size=4),
)
def test_saving_and_restoring_changes_no_event(write, flows, kind, setup, cuts):
    log = FORMATS[kind](flows).encode()
    lines = log.splitlines(True)
    bounds = sorted({0, len(lines), *(int(cut * len(lines)) for cut in cuts)})
    entry, saved, events = SOURCES.recognise(log, "")[0], None, []
    for first, last in pairwise(bounds):
        source, pipeline = SOURCES.create(entry), Pipeline("s", *setup, REGISTRY)
        source.begin(log, pipeline.wanted)
        if saved:
            source.set_state(saved[0])
            pipeline.set_state(saved[1])
        work = source.parse(Block.of(b"".join(lines[first:last])))
        batches = list(map(source.join, (work if isinstance(work, Parsed) else work()).batches))
        batches += [source.flush()] if last == len(lines) else []
        for scored in pipeline.run(filter(None, batches), Workers(1)):
            events += scored.events("all")
        saved = through_a_file([source.get_state(), pipeline.get_state()])
    assert events == events_of(write(log), *setup)


@pytest.mark.parametrize("name", ["ctu-botnet-91-conficker", "ctu-botnet-4-pushdo"])
def test_real_captures_give_the_same_events_however_they_are_cut(data, write, name):
    path = write(text_of(data / f"captures/train/{name}.conn.log.gz"))
    expected = events_of(path, *SETUPS[0])
    assert any(event["type"] == "incident" for event in expected)
    assert events_of(path, *SETUPS[0], threads=3, block_bytes=30_011) == expected


def test_a_table_scores_the_same_however_it_is_chunked(office):
    table = botsieve.read_flows(office)
    chunked = pa.Table.from_batches(table.to_batches(max_chunksize=777))
    assert (
        botsieve.score(chunked, verdicts=True).verdicts
        == botsieve.score(office, verdicts=True).verdicts
    )
