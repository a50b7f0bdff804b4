"""The allow files that an `allow` command works on, and how it shows their rules."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import click

from botsieve.addresses import address_text
from botsieve.cli.triage import table
from botsieve.errors import OutputError
from botsieve.settings import DEFAULT_SENSOR, load_settings
from botsieve.summary import counted
from botsieve.triage.allow import Allowlist
from botsieve.triage.answers import Answers
from botsieve.triage.entries import moment_text
from botsieve.triage.events import is_allowed
from botsieve.triage.live import read_counts
from botsieve.triage.rules import STATE_FILE, Rule, RuleSet, address_number, network_text
from botsieve.watching.database import StateError
from botsieve.watching.incidents import read_incidents, read_paths
from botsieve.watching.options import state_folder

_CONDITIONS = ("host", "peer", "domain", "port", "sensor")


class AllowPlace:
    def __init__(self, file: Path | None, state: Path | None, config: Path | None) -> None:
        self._settings = load_settings(config)
        folder = state_folder(state, self._settings.watch)
        is_named = bool(state or self._settings.watch.state)
        self._state = folder if is_named or (not file and folder.is_dir()) else None
        listed = [Path(path).expanduser() for path in self._settings.allow]
        watched = [folder / STATE_FILE] if self._state else []
        self._paths = [file] if file else watched + listed if state else listed + watched
        if not self._paths:
            raise click.UsageError(f"no watcher has used {folder}; give --state DIR or --file FILE")
        self.target, self._is_file = self._paths[0], bool(file)

    def writable(self) -> Path:
        if self._state and self.target.parent == self._state:
            try:
                self._state.mkdir(0o700, parents=True, exist_ok=True)
            except OSError as error:
                raise OutputError(f"cannot make {self._state}: {error.strerror}") from None
        return self.target

    @cached_property
    def files(self) -> dict[Path, RuleSet]:
        return {p: RuleSet.read([p]) for p in self._paths if self._is_file or p.exists()}

    @cached_property
    def rules(self) -> list[Rule]:
        return [rule for own in self.files.values() for rule in own.rules]

    @property
    def _resolvers(self) -> list[Any]:
        return [resolver for own in self.files.values() for resolver in own.resolvers]

    def trust(self) -> str:
        servers = ", ".join(map(network_text, self._resolvers)) or "any local DNS server"
        return f"Domain rules trust the answers of {servers}."

    def effect(self, rules: Sequence[Rule]) -> Iterator[str]:
        """What new rules do."""
        if any(rule.domain for rule in rules):
            yield self.trust()
        if self._is_file or not self._state:
            return
        try:
            incidents = [one for one in read_incidents(self._state) if one["status"] == "open"]
        except StateError:
            yield f"No watcher has used {self._state} yet."
            return
        watched = read_paths(self._state)
        for name in sorted({rule.sensor for rule in rules if rule.sensor} - watched.keys()):
            yield f"The watcher has no sensor {name!r}, only {', '.join(watched)}."
        sensors, now = {one["sensor"] for one in incidents}, datetime.now(UTC)
        lists = {name: Allowlist(RuleSet(list(rules)).active(name, now)) for name in sensors}
        if covered := sum(is_allowed(one, lists[one["sensor"]]) for one in incidents):
            yield f"That covers all the evidence of {counted(covered, 'open incident')}."

    def answered(self, value: str, paths: Sequence[str]) -> dict[str, list[str]]:
        """The allowed domains that an address belongs to."""
        try:
            address = address_number(value.strip())
            watched = read_paths(self._state) if self._state and not paths else {}
        except ValueError, StateError:
            return {}
        found: dict[str, list[str]] = {}
        if domains := {rule.domain for rule in self.rules if rule.domain}:
            for sensor, own in ({DEFAULT_SENSOR: list(paths)} if paths else watched).items():
                networks = self._settings.networks(sensor)
                answers = Answers(own, domains, self._resolvers, networks, bool(watched))
                answers.update()
                for name in (name for name, all_ in answers.addresses.items() if address in all_):
                    found[name] = [address_text(address.to_bytes(16))]
        return found

    def records(self) -> Iterator[dict[str, Any]]:
        counts = read_counts(self._state) if self._state else None
        for path, own in self.files.items():
            for rule in own.rules:
                hidden = {} if counts is None else {"hidden_flows": counts[rule.id]}
                yield {"id": rule.id, **rule.entry, "file": str(path), **hidden}

    def table(self, rules: Sequence[Rule], matched: Sequence[str] = ()) -> str:
        counts, now = read_counts(self._state) if self._state else None, datetime.now(UTC)
        rows = [
            (
                rule.id,
                matched[at] if matched else "",
                *(rule.conditions.get(key, "any") for key in _CONDITIONS),
                ("EXPIRED " if rule.expired(now) else "") + moment_text(rule.expires)
                if rule.expires
                else "never",
                f"{counts[rule.id]:,}" if counts else 0,
                rule.note,
            )
            for at, rule in enumerate(rules)
        ]
        used = {key for rule in rules for key in rule.conditions}
        header = (
            "ID",
            "MATCHES ON" if matched else None,
            *(key.upper() if key in used else None for key in _CONDITIONS),
            "EXPIRES",
            None if counts is None else "HIDDEN",
            "NOTE",
        )
        return table(header, rows)
