import json
import sqlite3
import threading
from collections import defaultdict
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from botsieve import BotsieveError, Component, hookimpl
from botsieve.delivery import Paused, Rejected, courier, store
from botsieve.errors import OutputError
from botsieve.health import health_event
from botsieve.settings import Settings
from receivers import Queues, http_server, incident, read_events, verdict, wait_for

ENDS = defaultdict(lambda: SimpleNamespace(got=[], calls=[], before=lambda events: None))


class Scripted:
    def __init__(self, end: str, most: int = 100):
        self.end, self.batch_events = ENDS[end], most

    def write(self, events):
        self.end.before(events)
        self.end.got += events

    def tick(self):
        self.end.calls.append("tick")

    def allow(self, lists):
        self.end.calls.append(lists)


class Plugin:
    @hookimpl
    def botsieve_components(self):
        return [Component("sink", "scripted", f"{__name__}:Scripted", "")]


def failing(error):
    def fail(*_):
        raise error

    return fail


@pytest.fixture
def queued(tmp_path):
    ENDS.clear()
    return lambda *sinks: Queues(tmp_path, *sinks, plugins=[Plugin()])


def test_only_committed_events_are_delivered_and_they_outlive_a_restart(queued):
    events = [verdict(1), incident(1), health_event("silent", "no flows"), verdict(2)]
    with queued("scripted:a") as queues:
        queues.put(events)
        queues.connection.execute("BEGIN IMMEDIATE")
        queues.outbox.enqueue(queues.connection, [incident(2)])
        queues.connection.rollback()
        assert queues.status().depth == 4
    with queued("scripted:a") as queues:
        assert queues.deliver()
        assert (queues.status().depth, queues.status().delivered) == (0, 4)
    assert ENDS["a"].got == events


def test_a_hung_sink_delays_neither_the_caller_nor_another_sink(queued):
    released = threading.Event()
    ENDS["hung"].before = lambda events: released.wait()
    with queued("scripted:hung", "scripted:well") as queues:
        queues.outbox.start()
        for revision in 1, 2, 3:
            queues.put([incident(1, revision)])
        wait_for(lambda: len(ENDS["well"].got) == 3)
        assert not queues.outbox.drain(0.05)
        released.set()
        assert queues.deliver()
    assert ENDS["hung"].got == ENDS["well"].got


def test_a_sink_whose_recovery_is_broken_gets_the_batch_again(queued, monkeypatch, caplog):
    monkeypatch.setattr(Scripted, "mark", lambda self: 1, raising=False)
    monkeypatch.setattr(Scripted, "recover", failing(KeyError("bug")), raising=False)
    failures = [OutputError("gone")]
    ENDS["a"].before = lambda events: failures and failing(failures.pop())()
    with queued("scripted:a") as queues:
        assert queues.deliver([incident(1)])
    assert ENDS["a"].got == [incident(1)]
    assert "KeyError" in caplog.text


def test_an_outage_is_reported_once_and_loses_nothing(queued, monkeypatch):
    monkeypatch.setattr(courier, "OUTAGE_SECONDS", 0.05)
    ENDS["a"].before = failing(OutputError("gone"))
    with queued("scripted:a") as queues:
        queues.put([incident(1)])
        queues.outbox.start()
        assert wait_for(queues.health) == ["sink_down"]
        assert (queues.status().state, queues.status().error) == ("retrying", "gone")
        ENDS["a"].before = len
        assert queues.deliver([incident(2)])
        assert wait_for(queues.health) == ["sink_recovered"]
        wait_for(lambda: queues.status().error is None)
    assert ENDS["a"].got == [incident(1), incident(2)]


@pytest.mark.parametrize("error", [Paused("bad login"), ZeroDivisionError("a bug")])
def test_a_wrong_set_up_or_a_failing_plugin_pauses_the_queue(queued, error):
    ENDS["a"].before = failing(error)
    with queued("scripted:a") as queues:
        assert not queues.deliver([incident(1)])
        [event] = queues.outbox.health()
        assert (event["kind"], event["details"]) == ("sink_paused", {"sink": "scripted:a"})
        assert str(error) in event["message"]
        status = queues.status()
        assert (status.state, status.depth, status.set_aside) == ("paused", 1, 0)
        ENDS["a"].before = len
        assert queues.deliver()


def test_a_receiver_that_limits_the_rate_gets_no_piece_twice(queued):
    calls = iter(range(100))
    ENDS["a"].before = lambda events: next(calls) % 3 == 2 and failing(OutputError("busy"))()
    with queued("scripted:a?most=2") as queues:
        assert queues.deliver(events := list(map(verdict, range(9))))
    assert ENDS["a"].got == events


def test_a_full_queue_sheds_verdicts_then_health_events_then_the_oldest_incidents(queued):
    with queued("scripted:a?queue_mb=0.01") as queues:
        queues.put([incident(0), health_event("heartbeat", "alive")])
        for number in range(1, 11):
            queues.put([*map(verdict, range(number * 200, number * 200 + 200)), incident(number)])
        status = queues.status()
        assert status.bytes <= 10_000
        assert (status.shed + status.depth, status.shed_incidents) == (2012, 0)
        [event] = queues.outbox.health()
        assert event["details"]["shed"] == {"verdict": status.shed, "health": 0, "incident": 0}
        for number in range(11, 60):
            queues.put([incident(number)])
        assert not queues.health()  # At most one a minute.
        assert queues.deliver()
        assert ENDS["a"].got == list(map(incident, range(queues.status().shed_incidents, 60)))


@given(st.lists(st.booleans(), max_size=12), st.integers(1, 5))
def test_malformed_events_are_set_aside_and_block_nothing(tmp_path_factory, bad, most):
    ENDS.clear()
    ENDS["a"].before = lambda events: (
        any(e["flagged"] for e in events) and failing(Rejected("no"))()
    )
    events = [verdict(at, flagged=one) for at, one in enumerate(bad)]
    with Queues(
        tmp_path_factory.mktemp("q"), f"scripted:a?most={most}", plugins=[Plugin()]
    ) as queues:
        assert queues.deliver(events)
        assert queues.status().set_aside == sum(bad)
        assert queues.health() == ["sink_rejected"] * any(bad)
    assert ENDS["a"].got == [event for event in events if not event["flagged"]]


def test_replay_and_drop(run, tmp_path):
    state = "--state", tmp_path
    with http_server(lambda request: (400, {})) as server:
        sink = f"http://{server.address}/hook?name=chat"
        with Queues(tmp_path, sink) as queues:
            assert queues.deliver(events := [incident(1), incident(2)])
            refused = run("sinks", "replay", *state, "--sink", sink, status=1)
            assert "chat: delivered 0 of 2 events: HTTP 400" in refused.stdout
            assert queues.status().set_aside == 2
            server.answer = lambda request: (200, {})
            assert "2 of 2" in run("sinks", "replay", *state, "--sink", sink).stdout
            assert json.loads(server.requests[-1].body) == events
            assert "Nothing" in run("sinks", "replay", *state).stdout

            server.answer = lambda request: (400, {})
            assert queues.deliver([incident(3)])
            assert "Dropped 1 event." in run("sinks", "drop", "chat", *state).stdout
            assert queues.deliver([incident(4)])
            server.answer = lambda request: (200, {})
            assert "queued 1 event for the watcher" in run("sinks", "replay", *state).stdout
            assert queues.deliver()
            assert json.loads(server.requests[-1].body) == [incident(4)]
            assert (queues.status().delivered, queues.status().set_aside) == (3, 0)
    assert "give --state" in run("sinks", "replay", "--state", tmp_path / "no", status=1).stderr


def test_a_corrected_address_keeps_the_queue(queued, tmp_path):
    with queued(f"file:{tmp_path}/absent/out") as queues:
        queues.put([incident(1)])
        queues.outbox.start()
        wait_for(lambda: queues.status().error)
        with pytest.raises(BotsieveError, match="did you mean 'file'"):
            queues.outbox.reload(Settings(sinks=["fiel:out"]))
        queues.put([incident(2)])
        queues.outbox.reload(Settings(sinks=[f"file:{tmp_path}/out"]))
        assert queues.deliver()
    assert read_events(tmp_path / "out") == [incident(1), incident(2)]


def test_a_removed_sink_keeps_its_events_until_they_are_dropped(queued, run, tmp_path):
    with queued("scripted:a", "scripted:b") as queues:
        queues.put([incident(1)])
    with queued() as queues:
        assert queues.health() == ["sink_removed"] * 2
        assert queues.deliver([incident(2)])
        assert (queues.status().state, queues.status().depth) == ("removed", 1)
    assert "1 event" in run("sinks", "drop", "scripted:b", "--state", tmp_path).stdout
    with queued("scripted:a", "scripted:b") as queues:
        assert queues.deliver()
    assert (ENDS["a"].got, ENDS["b"].got) == ([incident(1)], [])


def test_a_reload_waits_for_the_write_under_way(queued):
    entered, released = threading.Event(), threading.Event()
    ENDS["a"].before = lambda events: entered.set() or released.wait()
    with queued("scripted:a") as queues:
        queues.put([incident(1)])
        queues.outbox.start()
        entered.wait()
        for _ in range(2):
            queues.outbox.reload(Settings(sinks=["scripted:a"]))
        assert not queues.outbox.drain(0.05)
        released.set()
        assert queues.deliver([incident(2)])
    assert ENDS["a"].got == [incident(1), incident(2)]


def test_a_sink_gets_only_its_types_and_hears_of_allow_lists(queued):
    with queued("scripted:a?types=Incident,health") as queues:
        queues.outbox.allow({"hq": 1})
        assert queues.deliver([verdict(1), incident(1)])
        queues.outbox.allow({"hq": 2})
        wait_for(lambda: len(ENDS["a"].calls) >= 4)
    assert ENDS["a"].got == [incident(1)]
    assert ENDS["a"].calls[:2] == [{"hq": 1}, "tick"]
    assert {"hq": 2} in ENDS["a"].calls


def test_delivery_goes_on_after_the_database_has_failed(queued, monkeypatch, caplog):
    with queued("scripted:a") as queues:
        with monkeypatch.context() as patch:
            patch.setattr(courier, "transaction", failing(sqlite3.OperationalError("disk is full")))
            queues.put([incident(1)])
            queues.outbox.start()
            wait_for(lambda: "disk is full" in caplog.text)
        assert queues.deliver()
    assert ENDS["a"].got == [incident(1)]


def test_queues_of_another_format_are_refused(queued):
    with queued() as queues:
        queues.connection.execute(f"UPDATE outbox_format SET version = {store.FORMAT_VERSION + 1}")
    with pytest.raises(BotsieveError, match="format 2"):
        queued()
