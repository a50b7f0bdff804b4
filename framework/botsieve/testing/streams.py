"""The contracts of the components that see a stream: sources, features, sinks and transports."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from botsieve.arrays import Array
from botsieve.blocks import Block
from botsieve.contracts import Parsed, Source, Wanted
from botsieve.delivery.choices import TYPES
from botsieve.errors import SourceError
from botsieve.featurizer import Featurizer
from botsieve.inputs import Inputs
from botsieve.jsonl import EventLines
from botsieve.reading.logfile import LogFile
from botsieve.recipe import FeatureChoice
from botsieve.registry import Entry, Registry
from botsieve.schema import FLOW_COLUMNS, IDENTITY
from botsieve.settings import Settings
from botsieve.testing.checks import Options, expect, failing, same, stored
from botsieve.testing.events import every_shape, incident
from botsieve.testing.rows import sample_flows

_WANTED = Wanted(IDENTITY, tuple(FLOW_COLUMNS))
_JUNK = b"\xff\xfe, this is no record\n"
_HOSTILE = 'a "quote" | pipe \\ \n \x1b[31m =1+1 \u202e'
_MAX_FETCHES = 100


def check_source(entry: Entry, sample: str | Path, options: Options = None) -> None:
    """It knows the file `sample` from others, and gives flows in the framework's types.

    Of a format of lines, it gives the same flows wherever blocks end and the state is saved, and
    a bad line costs no flow.
    """
    file, source = LogFile(str(sample)), entry.create(options)
    with failing(entry):
        is_whole = bool(source.recognise_file(file.start(), file.name))
        head = file.start() if is_whole else file.head()
        expect(is_whole or source.recognise(head, file.name), entry, f"recognise {sample}")
        claimed = source.recognise(_JUNK, "other") or source.recognise_file(_JUNK, "other")
        expect(not claimed, entry, "leave other formats alone")
        source.begin(head, _WANTED)
        text = (
            b"" if is_whole else b"".join(bytes(b) for b in file.blocks() if isinstance(b, Block))
        )
        work = source.read(file) if is_whole else [source.parse(Block.of(text))]
        batches = [*_joined(source, work), *_flushed(source)]
        expect(flows := _rows(batches), entry, f"find flows in {sample}")
        for name, kind in FLOW_COLUMNS.items():
            has = all(name in b.schema.names and b[name].type == kind for b in batches)
            expect(has, entry, f"give the wanted column {name!r}, as {kind}; see flow_batch")
        answers = _answers_for_any_column(entry.create(options), file, head)
        expect(answers, entry, "give a required column, or raise SourceError")
        if not is_whole:
            lines = text.splitlines(keepends=True)
            step = len(lines) // 20 + 1
            blocks = [b"".join(lines[at : at + step]) for at in range(0, len(lines), step)]
            for pieces, restart, rule in (
                (blocks, False, "not depend on where a block ends"),
                (blocks, True, "keep what it holds in get_state and set_state"),
                ([*blocks[:-1], _JUNK, blocks[-1]], False, "skip a bad line, and nothing else"),
            ):
                expect(_in_blocks(entry, options, head, pieces, restart) == flows, entry, rule)


def _answers_for_any_column(source: Source, file: LogFile, head: bytes) -> bool:
    """A format that leaves out what is unset, as JSON does, can only give it as null."""
    try:
        source.begin(head, Wanted((*IDENTITY, "odd_column")))
        is_whole = source.recognise_file(head, file.name)
        work = source.read(file) if is_whole else [source.parse(Block.of(head))]
        batches = [*_joined(source, work), *_flushed(source)]
    except SourceError:
        return True
    return all("odd_column" in batch.schema.names for batch in batches)


def _joined(source: Source, work: Iterable[Any]) -> Iterator[pa.RecordBatch]:
    for one in work:
        yield from map(source.join, (one if isinstance(one, Parsed) else one()).batches)


def _flushed(source: Source) -> Iterator[pa.RecordBatch]:
    while rest := source.flush():
        yield rest


def _rows(batches: Iterable[pa.RecordBatch]) -> list[Any]:
    return [row for batch in batches for row in batch.to_pylist()]


def _in_blocks(
    entry: Entry, options: Options, head: bytes, blocks: list[bytes], restart: bool
) -> list[Any]:
    source, rows = entry.create(options), []
    source.begin(head, _WANTED)
    for block in blocks:
        rows += _rows(_joined(source, [source.parse(Block.of(block))]))
        if restart:
            state, source = stored(entry, source.get_state), entry.create(options)
            source.begin(head, _WANTED)
            source.set_state(state)
    return rows + _rows(_flushed(source))


def check_features(
    entry: Entry,
    options: Options = None,
    sample: str | Path | None = None,
    registry: Registry | None = None,
) -> None:
    """It gives its columns for each flow, the same wherever batches end and the state is saved.

    `sample` is a log or capture, for a set that needs more than the core flow columns.
    """
    choice, registry = (
        FeatureChoice(entry.declared.name, dict(options or {})),
        registry or Registry(),
    )
    wanted = Featurizer([choice], (), registry).wanted()
    with Inputs(Settings(threads=1), registry) as inputs:
        batches, _ = inputs.open_sensor([str(sample)] if sample else sample_flows(), wanted)
        flows = pa.concat_batches(list(batches))

    def matrix(step: int, restart: bool) -> Array:
        featurizer, parts = Featurizer([choice], (), registry), []
        for at in range(0, len(flows), step):
            with failing(entry):
                parts.append(featurizer.transform(flows.slice(at, step)).matrix([choice]))
            if restart:
                state = stored(entry, featurizer.get_state)
                (featurizer := Featurizer([choice], (), registry)).set_state(state)
        return np.vstack(parts)

    whole, step = matrix(len(flows), False), len(flows) // 8 + 1
    expect(np.isfinite(whole).any(), entry, "give some known value")
    expect(same(whole, matrix(step, False)), entry, "not depend on where a batch ends")
    expect(same(whole, matrix(step, True)), entry, "keep its history in get_state and set_state")


def check_sink(entry: Entry, options: Options, received: Callable[[], str]) -> None:
    """It takes events of every shape, with an attacker's text in them.

    `received` gives all that has arrived. Once `write` returns, that must name the sample
    incident's host or peer.
    """
    sink, sample = entry.create(options), incident()
    types = getattr(sink, "types", TYPES)
    with failing(entry):
        getattr(sink, "tick", bool)()
        sink.write(EventLines.of([sample]))
        text = received()
        arrived = sample["host"] in text or sample["peers"][0]["ip"] in text
        expect(arrived, entry, "have delivered an incident when write returns")
        sink.write(EventLines.of([one for one in every_shape(_HOSTILE) if one["type"] in types]))
        expect("\x1b" not in received(), entry, "escape the control characters in a log's text")
        getattr(sink, "close", bool)()


def check_transport(entry: Entry, options: Options) -> None:
    """It gives whole lines, says when it has caught up, and goes on from a stored position.

    The server that `options` name has to hold some lines, and get no more meanwhile.
    """

    def read(position: Any) -> tuple[bytes, Any]:
        lines = b""
        with failing(entry), closing(entry.create(options).read(position)) as reading:
            for fetched in islice(reading, _MAX_FETCHES):
                expect(fetched.lines[-1:] in b"\n", entry, "give whole lines")
                lines += fetched.lines
                if fetched.caught_up:
                    return lines, json.loads(json.dumps(fetched.position))
        raise AssertionError(f"{entry} must say when it has caught up")

    lines, position = read(None)
    expect(lines, entry, "give the lines that are there")
    expect(not read(position)[0], entry, "repeat nothing from before a position")
