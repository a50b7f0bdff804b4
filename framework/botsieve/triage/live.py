"""Keeps each sensor's allow-list up to date with the files, the time and the DNS logs."""

import json
import logging
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from botsieve.errors import BotsieveError, OutputError
from botsieve.files import replacing
from botsieve.settings import Settings
from botsieve.triage.allow import Allowlist
from botsieve.triage.answers import Answers
from botsieve.triage.rules import STATE_FILE, Rule, RuleSet

log = logging.getLogger(__name__)
COUNTS_FILE, COUNTS_VERSION = "allow-counts.json", 1
_SAVE_SECONDS = 2.0
_DNS_SECONDS = 1.0
_DNS_SHARE = 0.1
"""Of the time, at most, that following the DNS logs may take."""


def read_counts(state: Path) -> Counter[str]:
    """The flows that a watcher has hidden, by rule id. They are only shown, so none will do."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        saved = json.loads((state / COUNTS_FILE).read_bytes())
        if saved["version"] == COUNTS_VERSION:
            return Counter({rule: int(count) for rule, count in saved["hidden"].items()})
    return Counter()


class LiveAllow:
    """With a watcher's `state`, also follows its allow file and keeps its counts there."""

    def __init__(
        self, settings: Settings, state: Path | None, sensors: Mapping[str, Sequence[str]]
    ) -> None:
        self._settings, self._state, self._sensors = settings, state, sensors
        self.lists = {sensor: Allowlist() for sensor in sensors}
        self.problem: str | None = None
        """Why the files cannot be read. The rules from before that stay in force."""
        self.answers: dict[str, Answers] = {}
        self._asked: dict[str, object] = {}
        self._hidden: Counter[Rule] = Counter()
        self._next_expiry: datetime | None = None
        self._next_dns = self._next_save = 0.0
        self._polled = False
        self._unpolled: set[str] = set()
        self._stamp = self._stamps()
        self._rules = RuleSet.read(self._stamp)
        self._apply()

    def include(self, sensor: str, paths: Sequence[str]) -> None:
        """Add a sensor. The next `poll` names it."""
        self._sensors, self.lists[sensor] = {**self._sensors, sensor: paths}, Allowlist()
        self._unpolled |= self._apply() | {sensor}

    def _stamps(self) -> dict[Path, object]:
        listed = [Path(path).expanduser() for path in self._settings.allow]
        stamps: dict[Path, object] = dict.fromkeys(listed)
        for path in [*listed, *([self._state / STATE_FILE] if self._state else [])]:
            with suppress(OSError):
                status = path.stat()
                stamps[path] = status.st_ino, status.st_size, status.st_ctime_ns
        return stamps

    def _apply(self) -> set[str]:
        now, changed = datetime.now(UTC), set()
        ends = (rule.expires for rule in self._rules.rules if rule.expires)
        self._next_expiry = min((end for end in ends if end > now), default=None)
        for sensor, paths in self._sensors.items():
            rules = self._rules.active(sensor, now)
            domains = {rule.domain for rule in rules if rule.domain}
            if (asked := (domains, self._rules.resolvers)) != self._asked.get(sensor):
                self._asked[sensor] = asked
                self.answers.pop(sensor, None)
                if domains:
                    networks = self._settings.networks(sensor)
                    self.answers[sensor] = Answers(paths, *asked, networks, bool(self._state))
                    self.answers[sensor].update()
            elif rules == self.lists[sensor].rules:
                continue
            self._hidden += self.lists[sensor].take_counts()
            self.lists[sensor] = Allowlist(rules)
            self._answer(sensor)
            changed.add(sensor)
        return changed

    def _answer(self, sensor: str) -> None:
        if answers := self.answers.get(sensor):
            self.lists[sensor] = self.lists[sensor].with_answers(answers.addresses, answers.shared)

    def poll(self) -> list[str]:
        """The sensors whose entry in `lists` is new."""
        if not self._polled:  # What was hidden until now is a replay, counted the first time.
            self._polled = True
            self.take_counts()
        changed, self._unpolled = self._unpolled, set()
        if (stamp := self._stamps()) != self._stamp:
            self._stamp = stamp
            try:
                self._rules, self.problem = RuleSet.read(stamp), None
                changed |= self._apply()
            except BotsieveError as error:
                self.problem = f"{error}; the rules from before stay in force"
                log.warning("%s", self.problem)
        if self._next_expiry and self._next_expiry <= datetime.now(UTC):
            changed |= self._apply()
        if (began := time.monotonic()) >= self._next_dns:
            for sensor in [sensor for sensor, one in self.answers.items() if one.update()]:
                self._answer(sensor)
                changed.add(sensor)
            self._next_dns = began + max(_DNS_SECONDS, (time.monotonic() - began) / _DNS_SHARE)
        if began >= self._next_save:
            self._next_save = began + _SAVE_SECONDS
            self._save()
        return sorted(changed)

    def take_counts(self) -> Counter[Rule]:
        """The flows that each rule has hidden, at all sensors, since the last call."""
        counts, self._hidden = self._hidden, Counter()
        return sum((one.take_counts() for one in self.lists.values()), counts)

    def _save(self) -> None:
        if not self._state or not (news := self.take_counts()):
            return
        counts = read_counts(self._state)
        for rule, count in news.items():
            counts[rule.id] += count
        try:
            with replacing(self._state / COUNTS_FILE) as file:
                file.write(json.dumps({"version": COUNTS_VERSION, "hidden": counts}).encode())
        except OutputError:
            self._hidden += news  # A full disk is the watcher's to report.

    def close(self) -> None:
        if self._polled:
            self._save()
