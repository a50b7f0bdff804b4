import bz2
import json
import os
import resource
import subprocess
import sys
from contextlib import contextmanager
from itertools import count, product
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from botsieve.delivery import courier
from botsieve.errors import OutputError
from botsieve.formats import render_lines
from botsieve_plugins.sinks import file as module
from botsieve_plugins.sinks import rotated
from botsieve_plugins.sinks.file import File
from kills import ROTATIONS, all_lines, rotate, run_kills
from receivers import HOSTILE, Queues, incident, read_events, send, verdict, wait_for

ROTATION = st.sampled_from(ROTATIONS)


@given(
    earlier=st.integers(0, 4),
    numbers=st.lists(st.integers(10, 12), min_size=1, max_size=4),
    share=st.floats(0, 1),
    before=ROTATION,
    after=st.lists(ROTATION, max_size=2),
    format=st.sampled_from(["json", "cef"]),
)
def test_a_write_cut_anywhere_is_finished_once(
    tmp_path_factory, earlier, numbers, share, before, after, format
):
    sink = File(path := tmp_path_factory.mktemp("cut") / "events.jsonl", format)
    sink.write(old := list(map(verdict, range(earlier))))
    events, mark = list(map(verdict, numbers)), json.loads(json.dumps(sink.mark()))
    rotate(path, before, 0)
    text = render_lines(events, format)
    with path.open("ab") as file:
        file.write(text[: round(share * len(text))])
    for number, how in enumerate(after, 1):
        rotate(path, how, number)
    held = sink.recover(mark, events)
    assert sink.recover(mark, events) == held
    sink.write(events[len(held) :])
    assert all_lines(path) == render_lines(old + events, format).splitlines()


def test_kills_and_rotations_leave_each_event_once_and_in_order(tmp_path):
    sink = f"file:{tmp_path}/events.jsonl"
    sent = run_kills(tmp_path, sink, int(os.environ.get("BOTSIEVE_KILLS", 60)))
    with Queues(tmp_path, sink) as queues:
        assert queues.deliver()
        assert queues.status().delivered == len(sent)
    assert list(map(json.loads, all_lines(tmp_path / "events.jsonl"))) == sent


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize("new", [0, 1])
def test_two_deaths_in_a_row_at_any_commit_leave_each_event_once(tmp_path, monkeypatch, new):
    """`new` events are queued between the deaths, and one more after them."""
    real = courier.transaction

    def live(folder, events, death):
        moments = count()

        @contextmanager
        def mortal(connection):
            if next(moments) == death:
                raise SystemExit
            with real(connection):
                yield
            if next(moments) == death:
                raise SystemExit

        monkeypatch.setattr(courier, "transaction", mortal)
        with Queues(folder, f"file:{folder}/events") as queues:
            queues.put(events)
            queues.outbox.start()
            [thread] = queues.outbox._couriers
            wait_for(lambda: not thread.is_alive() or thread._noted)
            return queues.status()

    events = list(map(verdict, range(2 + new)))
    for first, second in product(range(4), range(6)):
        (folder := tmp_path / f"{first}-{second}").mkdir()
        live(folder, events[:1], first)
        live(folder, events[1:-1], second)
        status = live(folder, events[-1:], None)
        assert (status.error, status.depth, status.delivered) == (None, 0, len(events))
        assert read_events(folder / "events") == events


def test_a_copy_that_cannot_be_read_holds_nothing_up(tmp_path):
    sink, events = File(tmp_path / "events.jsonl"), [verdict(1), verdict(2)]
    mark = sink.mark()
    sink.write(events[:1])
    (tmp_path / "events.jsonl.1.bz2").write_bytes(bz2.compress(b"old\n")[::-1])
    assert list(sink.recover(mark, events)) == [0]


def test_a_failing_disk_is_not_taken_for_an_empty_file(tmp_path, monkeypatch):
    sink, events = File(tmp_path / "events.jsonl"), [verdict(1)]
    mark = sink.mark()
    sink.write(events)

    def failing(*_):
        raise OSError(5, "Input/output error")

    monkeypatch.setattr(rotated, "open", failing, raising=False)
    with pytest.raises(OutputError, match="Input/output error"):
        sink.recover(mark, events)


def test_a_half_line_in_a_copy_that_cannot_be_changed_is_written_again(tmp_path, monkeypatch):
    sink, events = File(path := tmp_path / "events.jsonl"), [verdict(1), verdict(2)]
    mark, real = sink.mark(), Path.open
    path.write_bytes(render_lines(events, "json")[:-9])
    copy = path.rename(tmp_path / "events.jsonl.1")

    def read_only(path, mode="r", **options):  # No file mode stops root.
        if path == copy and mode != "rb":
            raise PermissionError(13, "Permission denied")
        return real(path, mode, **options)

    monkeypatch.setattr(Path, "open", read_only)
    assert list(sink.recover(mark, events)) == [0]


def test_a_folder_that_is_away_is_not_taken_for_an_empty_one(tmp_path):
    (folder := tmp_path / "out").mkdir()
    sink, events = File(folder / "events.jsonl"), [verdict(1)]
    mark = sink.mark()
    sink.write(events)
    away = folder.rename(tmp_path / "away")
    with pytest.raises(OutputError, match="cannot write"):
        sink.recover(mark, events)
    away.rename(folder)
    assert list(sink.recover(mark, events)) == [0]


def test_a_write_that_runs_out_of_room_is_finished_later(tmp_path):
    path, events = tmp_path / "events.jsonl", list(map(verdict, range(6000)))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with Queues(tmp_path, f"file:{path}") as queues:
        queues.put(events)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_001, limits[1]))
        try:
            queues.outbox.start()
            wait_for(lambda: queues.status().state == "retrying")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert queues.deliver()
    assert read_events(path) == events


def test_a_file_that_is_removed_under_a_write_gets_it_again(tmp_path, monkeypatch):
    path, sync = tmp_path / "events.jsonl", module.sync

    def remove(descriptor):
        monkeypatch.setattr(module, "sync", sync)
        path.unlink()

    monkeypatch.setattr(module, "sync", remove)
    send(f"file:{path}", [incident(1)])
    assert read_events(path) == [incident(1)]


def test_lines_of_another_writer_do_not_hide_ours(tmp_path):
    sink, events = File(tmp_path / "events.jsonl"), [verdict(1), verdict(2)]
    mark = sink.mark()
    sink.write([incident(1)])
    sink.write(events)
    assert list(sink.recover(mark, events)) == [0, 1]


def test_a_half_line_that_another_left_spoils_no_event(write):
    path = write('{"type":"verd', "events.jsonl")
    send(f"file:{path}", [incident(1)])
    assert json.loads(path.read_text().splitlines()[1]) == incident(1)


@pytest.mark.parametrize("format", ["json", "ecs", "ocsf", "cef"])
def test_log_text_stays_on_its_line(tmp_path, format):
    send(f"file:{tmp_path}/out?format={format}", [verdict(1, flow_id=HOSTILE)])
    [line] = (tmp_path / "out").read_text().splitlines()
    assert line.isprintable()


def test_a_pipe_will_do():
    code = (
        "from receivers import *\nfor to in '-', '/dev/stdout': send(f'file:{to}', [incident(1)])"
    )
    command = [sys.executable, "-c", code]
    output = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, check=True)
    assert list(map(json.loads, output.stdout.splitlines())) == [incident(1)] * 2
