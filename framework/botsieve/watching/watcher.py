"""The job behind `watch`: every sensor in turn, until it is told to stop."""

import logging
import socket
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from botsieve.delivery import Outbox, queue_status
from botsieve.errors import BotsieveError, OutputError, SourceError
from botsieve.registry import Registry
from botsieve.summary import counted
from botsieve.tailing.hints import Hints
from botsieve.triage.allow import Allowlist
from botsieve.triage.live import LiveAllow
from botsieve.watching.chores import Chores
from botsieve.watching.database import NAME, StateError, fact
from botsieve.watching.dispatch import Dispatch
from botsieve.watching.failures import Failures
from botsieve.watching.histories import Services
from botsieve.watching.linking import Linker
from botsieve.watching.plan import Plan, is_gone
from botsieve.watching.sensor import Sensor
from botsieve.watching.setup import Setup
from botsieve.watching.signals import Signals
from botsieve.watching.store import Store
from botsieve.workers import Workers

log = logging.getLogger(__name__)
POLL_SECONDS = 0.2
_STEP_SECONDS, _ROUND_SECONDS = 0.2, 1.0
"""The most that one sensor reads for in a turn, and that all together do, but for a block each."""
_PAUSE_SECONDS = 5
_ROOM_BYTES = 2 << 20
"""A paused watcher waits for this much more, so that it does not pause again at once."""
_ONCE_SECONDS = 3
"""How long `--once` waits for a file that is still being written."""
_DELIVER_SECONDS, _STOP_SECONDS = 10, 2


class Watcher:
    """`plan` is called at the start and at each reload."""

    def __init__(
        self,
        plan: Callable[[], Plan],
        folder: Path,
        signals: Signals,
        archives: bool = False,
        registry: Registry | None = None,
    ) -> None:
        self._plan, self._signals, self._archives = plan, signals, archives
        self.sensors: dict[str, Sensor] = {}
        self._paused: str | None = None
        self._behind = len((planned := plan()).sensors)
        """How many sensors had more to read after the last turn."""
        settings = planned.settings
        self._setup = Setup.load(settings, registry or Registry())
        with ExitStack() as stack:
            self._store = store = stack.enter_context(closing(Store(folder)))
            self._workers = stack.enter_context(closing(Workers(settings.threads or 1)))
            with store.reporting():
                self._host = fact(store.connection, "host") or socket.gethostname()
                known = fact(store.connection, "paths") or {}
                self._paths = planned.paths(self._host, known, self._setup)
                self._outbox = Outbox(folder / NAME, settings, self._setup.registry)
                stack.callback(self._outbox.close)
                self._linker = Linker(store, settings)
                self._dispatch = Dispatch(store, self._outbox, self._linker)
                self._failures, self._chores = Failures(self._dispatch), Chores(self._dispatch)
                self._allow = LiveAllow(settings, folder, self._paths)
                stack.callback(self._release)
                self._dispatch.note("host", self._host)
                self._dispatch.note("paths", self._paths)
                self._dispatch.note("watcher", self._linker.watcher)
                self._splits = "" in planned.sensors
                self._open_all()
            self.close = stack.pop_all().close

    def _release(self) -> None:
        self._allow.close()
        self._chores.close()
        for sensor in self.sensors.values():
            sensor.close()

    def _open_all(self) -> None:
        """Logs that cannot be read are an error only if no sensor's can."""
        errors: dict[str, SourceError] = {}
        for name in self._paths:
            try:
                self._open(name)
            except SourceError as error:
                errors[name] = error
        for name, problem in errors.items():
            if len(errors) == len(self._paths):
                raise problem
            with self._guarding(name):
                raise problem

    def _allowed(self, sensor: str) -> Allowlist:
        """Also for one that a column names."""
        if sensor not in self._allow.lists:
            self._allow.include(sensor, self._paths.get(self._host, ()))
        return self._allow.lists[sensor]

    def _open(self, name: str) -> None:
        setup = self._failures.setups.get(name, self._setup)
        lent = self._store, self._workers, self._dispatch.tell, self._allowed, self._signals.wake
        self.sensors[name] = sensor = Sensor(name, setup, Services(*lent))
        self._apply(sensor, setup)
        if not (sensor.tailer.all_series or sensor.tailer.expecting or sensor.streams.open):
            log.warning("no flow log in %s yet", ", ".join(self._paths[name]))

    def _apply(self, sensor: Sensor, setup: Setup) -> None:
        sensor.histories.taken = self._paths.keys() - {sensor.name}
        splits = self._splits and sensor.name == self._host
        sensor.change(setup, self._paths[sensor.name], self._archives, splits)
        problems = sensor.tailer.lookout.problems
        if sensor.is_new and problems and not (sensor.tailer.all_series or sensor.streams.open):
            raise SourceError(problems[0])
        sensor.allow()
        self._commit(sensor)

    def run(self, once: bool = False) -> None:
        signals = self._signals
        self._outbox.allow(self._allow.lists)
        self._outbox.start()
        self._chores.hints = None if once else Hints(signals.wake)
        moved_at, read, behind = time.monotonic(), self.totals(), False
        while not signals.stop:
            if signals.reload:
                signals.reload = False
                self.reload()
            for sensor in self.sensors.values() if once and not behind else ():
                sensor.tailer.lookout.hurry()
            # Catching up takes time, so `once` ends only after a fresh look at the files.
            was_behind, behind = behind, self.turn()
            if behind or (once and was_behind):
                continue
            if once:
                if read != (read := self.totals()):
                    moved_at = time.monotonic()
                expecting = any(sensor.tailer.expecting for sensor in self.sensors.values())
                expecting &= time.monotonic() <= moved_at + _ONCE_SECONDS
                expecting |= any(sensor.streams.is_starting for sensor in self.sensors.values())
                if self._paused or not expecting:
                    break
            signals.wait(_PAUSE_SECONDS if self._paused else POLL_SECONDS)
        self._finish(once and not signals.stop)

    def totals(self) -> Counter[str]:
        return sum((sensor.intake.totals for sensor in self.sensors.values()), Counter())

    def turn(self) -> bool:
        """Give each sensor its share of the time. True if one has more to read."""
        if not self._may_read():
            return False
        changed, behind = set(self._allow.poll()), 0
        share = min(_STEP_SECONDS, _ROUND_SECONDS / max(self._behind, 1))
        if changed:
            self._outbox.allow(self._allow.lists)
        for name in self._paths:
            if self._signals.stop and not changed:
                break
            failure = name in self._failures
            if failure and not self._failures.is_due(name):
                continue
            with self._guarding(name):
                if name not in self.sensors:
                    self._open(name)
                sensor = self.sensors[name]
                if changed:
                    sensor.allow(changed)
                if self._paused:
                    continue
                # After a failure, each block is committed, so that all before the bad one counts.
                more = sensor.step(0 if failure else share)
                sensor.vitals.check(silent_seconds := self._setup.settings.watch.silent_seconds)
                sensor.histories.check(silent_seconds)
                if failure or sensor.is_due():
                    self._commit(sensor)
                if failure and not more:
                    self._failures.end(name)
                behind += more
        self._behind = behind
        self._do_chores()
        self._commit()
        retrying = any(map(self._failures.is_due, self._failures.messages()))
        return (behind > 0 or retrying) and not self._paused

    @contextmanager
    def _guarding(self, name: str) -> Iterator[None]:
        """A sensor that fails goes back to its last commit and tries again; the others go on."""
        try:
            yield
        except (BotsieveError, MemoryError, OSError) as error:
            if sensor := self.sensors.pop(name, None):
                sensor.close()
            self._failures.add(name, error, sensor.histories.latest if sensor else None)

    def _commit(self, sensor: Sensor | None = None, final: bool = False) -> None:
        """What cannot be written stays in memory, and nothing more is read until it can be."""
        try:
            self._dispatch.commit(sensor, final)
        except (OSError, sqlite3.OperationalError) as error:
            self._pause(
                f"cannot write to {self._store.folder}: {getattr(error, 'strerror', error)}"
            )
        except sqlite3.DatabaseError:
            with self._store.reporting():
                raise

    def _pause(self, reason: str) -> None:
        self._paused = reason
        self._dispatch.note("paused", reason)
        self._dispatch.tell(None, "disk", f"{reason}; reading waits for room", severity="high")

    def _may_read(self) -> bool:
        sizes = (
            [h.snapshot_bytes for h in s.histories.all.values()] for s in self.sensors.values()
        )
        needed = max(map(sum, sizes), default=0)
        needed += _ROOM_BYTES if self._paused else 0
        if shortage := self._store.shortage(self._setup.settings.watch.free_disk_mb, needed):
            self._pause(shortage)
            for name, sensor in list(self.sensors.items()):
                with self._guarding(name):
                    self._commit(sensor if sensor.events else None)
            self._do_chores()
            self._commit()
        elif self._paused:
            self._paused = None
            for name, sensor in list(self.sensors.items()):
                with self._guarding(name):
                    self._commit(sensor)
            if not self._paused:
                self._dispatch.forget_told()
                self._dispatch.tell(None, "resumed", "reading again", severity="low")
        self._dispatch.note("paused", self._paused)
        return not self._paused

    def _do_chores(self) -> None:
        self._dispatch.note("failures", self._failures.messages())
        every = self._setup.settings.watch.heartbeat_seconds
        self._chores.beat(every, self._host, self._linker.watcher, self.sensors)
        self._chores.look_around(self.sensors, self._allow.problem, bool(self._failures))

    def reload(self) -> None:
        """Take up new settings, models and sinks, or none of them."""
        try:
            settings = (planned := self._plan()).settings
            setup = Setup.load(settings, self._setup.registry)
            paths = planned.paths(self._host, self._paths, setup)
            for name in paths.keys() & self.sensors.keys():
                self.sensors[name].try_out(setup)
            allow = LiveAllow(settings, self._store.folder, paths)
            self._outbox.reload(settings)
        except (BotsieveError, OSError) as error:
            text = f"{error}; the settings and models from before stay in force"
            self._dispatch.tell(None, "reload_failed", text)
            return
        self._allow.close()
        self._outbox.allow(allow.lists)
        self._setup, self._paths, self._allow = setup, paths, allow
        self._splits, self._linker.settings = "" in planned.sensors, settings
        self._failures = Failures(self._dispatch)
        self._chores.hurry()
        self._dispatch.forget_told()
        self._dispatch.note("paths", paths)
        for name, sensor in list(self.sensors.items()):
            with self._guarding(name):
                if name in paths:
                    self._apply(sensor, setup)
                else:
                    self._commit(sensor, final=True)
                    self.sensors.pop(name).close()
        for name in self._failures.messages().keys() - paths.keys():
            self._failures.end(name)
        self._dispatch.tell(
            None, "reloaded", "the settings and models were reloaded", severity="low"
        )

    def _finish(self, once: bool) -> None:
        """With `once`, raise if the job could not be done."""
        for name, sensor in list(self.sensors.items()):
            with self._guarding(name):
                if once:
                    sensor.vitals.check(0, final=True)
                    for gone in filter(is_gone, self._paths[name]):
                        self._dispatch.tell(name, "unreadable", f"{gone} is gone", file=gone)
                    if path := sensor.tailer.waiting_for:
                        log.warning("%s is half written; the next run goes on from there", path)
                self._commit(sensor, final=not self._paused)
        self._linker.hurry()
        self._commit()
        delivered = self._outbox.drain(_DELIVER_SECONDS if once else _STOP_SECONDS, patient=once)
        self._commit()
        if delivered:
            self._outbox.drain(_STOP_SECONDS)
        if not once:
            return
        if self._paused:
            raise StateError(self._paused)
        if not delivered:
            queues = [one for one in queue_status(self._store.connection) if one.depth]
            waiting = "; ".join(
                f"{one.name} has {counted(one.depth, 'event')} waiting ({one.error})"
                for one in queues
            )
            raise OutputError(f"{waiting}; the next run delivers them")
        if self._dispatch.failures:
            raise SourceError(self._dispatch.failures[0])
        for name, sensor in self.sensors.items():
            if 0 < sensor.intake.totals["flows"] == sensor.intake.totals["not_judged"]:
                raise SourceError(
                    f"sensor {name!r}: nothing was judged, because no flow has a local end; name "
                    "your networks with --local-net, and give a new --state to read them again"
                )
