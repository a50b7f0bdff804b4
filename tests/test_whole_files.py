"""Sources that read whole files, and the account that sources give."""

import gzip
from collections import Counter
from functools import partial

import numpy as np
import pytest

import botsieve
from botsieve import Component, Parsed, Registry, Source, hookimpl
from botsieve.arrays import coded_array, to_arrow
from botsieve.errors import SourceError
from botsieve.schema import ADDRESS, DICTIONARIES, TIME, flow_batch
from logs import beacon, eve_log, small_log, split
from simulate import START, conn_log

READ = []


class Beads(Source):
    """After a magic number, a byte a record: the second that a flow starts, or a letter."""

    empty_hint = "thread some beads"

    def __init__(self):
        self.held, self.counted = [], 0

    def recognise_file(self, start, name):
        return "beads" if start.startswith(b"\0BD") else None

    def begin(self, head, wanted):
        self.wanted = wanted

    def read(self, file):
        with file.open() as stream:
            stream.readinto(memoryview(bytearray(3)))
            bead, number = bytearray(1), -1
            while stream.readinto(memoryview(bead)):
                READ.append(number := number + 1)
                if bead == b"!":
                    raise SourceError("the thread broke")
                if bead == b"?":
                    yield Parsed(skipped=1, problems=[(number, "odd")], skipped_as=Counter(odd=1))
                elif bead == b"k":
                    yield Parsed(other=1, other_as=Counter(knotted=1))
                elif bead == b"h":
                    self.held.append(99)
                    yield Parsed(held=1)
                else:
                    self.counted += 1
                    yield partial(lambda second: Parsed([self.batch(second)]), bead[0])

    def batch(self, second):
        address = to_arrow(np.array([[0, (second << 56) + 0x0AFFFF0000]]), ADDRESS)
        columns = {name: to_arrow(np.array([1])) for name in self.wanted.names if "_p" in name}
        columns |= {"start": to_arrow(np.array([(int(START) + second) * 10**6]), TIME)}
        columns |= {"proto": coded_array(np.array([17]), DICTIONARIES["proto"])}
        return flow_batch(columns | {"src_ip": address, "dst_ip": address}, self.wanted.names, 1)

    def flush(self):
        return self.batch(self.held.pop()) if self.held else None

    def notes(self):
        return {"polished {n} bead{s}": self.counted, "lost {n} bead{s}": 0}

    def shed(self):
        return {"clasps": 2}


class Plugin:
    @hookimpl
    def botsieve_components(self):
        return [Component("source", "beads", f"{__name__}:Beads", "A toy")]


@pytest.fixture
def score():
    def score(data, threads=1):
        return botsieve.score(data, registry=Registry([Plugin()]), verdicts=True, threads=threads)

    return score


def seconds(result):
    return [round(start.timestamp() - START) for start in result.verdicts["start"].to_pylist()]


@pytest.mark.parametrize("threads", [1, 3])
def test_files_are_read_oldest_first_and_flushed_in_parts(write, tmp_path, score, threads):
    write(b"\0BD\5h\6", "a")
    write(gzip.compress(b"\0BD\1\2h\3"), "b.gz")
    assert seconds(score(tmp_path, threads)) == [1, 2, 3, 5, 6, 99, 99]


def test_the_summary_gives_each_cause(write, score, caplog):
    summary = score(write(b"\0BD\1kk?", "a")).summary
    assert summary.reading() == (
        "Read 1 flow from 1 file; skipped 1 bad record (1 odd); "
        "passed over 2 other records (2 knotted); polished 1 bead"
    )
    assert summary.shed["beads clasps"] == 2
    assert "a:4: skipped: odd" in caplog.text


def test_the_survey_stops_at_the_first_flow(write, score):
    READ.clear()
    score(write(b"\0BD" + bytes(range(1, 11)), "a"))
    assert [0, *range(10)] == READ


@pytest.mark.parametrize("threads", [1, 3])
def test_a_file_that_fails_half_way_loses_nothing(write, tmp_path, score, threads):
    write(b"\0BD\1h\2\3\4!\5", "a")
    with pytest.raises(SourceError, match="a: the thread broke") as caught:
        score(tmp_path, threads)
    assert seconds(caught.value.result) == [1, 2, 3, 4, 99]


def test_a_file_with_no_flows_fails_only_if_no_other_has_any(write, tmp_path, score):
    knots = write(b"\0BDkk", "a")
    for data in (knots, tmp_path):
        with pytest.raises(SourceError, match=r"its 2 records \(2 knotted\); thread some beads"):
            score(data)
    assert seconds(score([knots, write(b"\0BD\1", "b")])) == [1]


def test_records_that_a_source_joins_are_counted(write):
    summary = botsieve.score(write(eve_log(beacon(5), ["netflow"]), "eve.json")).summary
    assert (summary.flows, summary.joined) == (5, 5)
    assert "joined 5 records into longer flows" in str(summary)


@pytest.mark.parametrize(("log", "kind"), [(small_log(), "zeek"), (eve_log(beacon(5)), "suricata")])
def test_features_that_need_packets_refuse_a_log(write, log, kind):
    with pytest.raises(SourceError, match=f"need packets, and this is a {kind} log; give a pcap"):
        botsieve.read_flows(write(log), features="moore")


def test_a_log_that_runs_newest_first_is_refused(write):
    header, lines = split(small_log(60))
    with pytest.raises(SourceError, match=r"conn\.log: its flows run newest first"):
        botsieve.score(write("".join(header + lines[::-1])))
    ties = beacon(1, start=START + 9) + beacon(59, period=0)
    assert botsieve.score(write(conn_log(ties))).summary.flows == 60


def test_a_sensors_own_disorder_does_not_hide_that_it_runs_backwards(write, office):
    header, lines = split(office.read_text())
    with pytest.raises(SourceError, match="newest first"):
        botsieve.score(write("".join(header + lines[::-1])))
    flows = botsieve.read_flows(office).to_pandas()
    assert botsieve.score(flows[::-1]).incidents == botsieve.score(flows).incidents
    swapped = lines[len(lines) // 2 :] + lines[: len(lines) // 2]
    assert botsieve.score(write("".join(header + swapped))).summary.flows == len(lines)
