"""Decides which flows the allow rules hide."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from botsieve.addresses import Network, network_range
from botsieve.arrays import Array, address_words, numbers
from botsieve.schema import ICMP
from botsieve.triage.matcher import ANY_PORT, EVERYWHERE, NO_MATCH, Box, Matcher, Span
from botsieve.triage.rules import MAX_PORT, Rule, RuleSet, address_number


def _span(network: Network | None) -> Span:
    return network_range(network) if network else EVERYWHERE


def words(address: str) -> Array:
    """One address, in the form of `address_words`."""
    return np.frombuffer(address_number(address).to_bytes(16), np.int64).reshape(1, 2)


class Allowlist:
    """The rules in force at one sensor. A rule's host is a flow's caller, its peer the callee."""

    def __init__(self, rules: Sequence[Rule] = ()) -> None:
        self.rules = rules
        self._hits = np.zeros(len(rules), np.int64)
        boxes = [
            Box(_span(rule.host), _span(rule.peer), rule.port or ANY_PORT, at)
            for at, rule in enumerate(rules)
            if not rule.domain
        ]
        self._plain = Matcher(boxes) if boxes else None
        self._named: tuple[Matcher, Matcher] | None = None
        self._answers: tuple[Mapping[str, Collection[int]], Sequence[tuple[int, int]]] = {}, ()

    @classmethod
    def load(cls, paths: Iterable[str | Path], sensor: str | None = None) -> Allowlist:
        """The files' unexpired rules. Domain rules match nothing until `with_answers`."""
        return cls(RuleSet.read(paths).active(sensor, datetime.now(UTC)))

    def with_answers(
        self, addresses: Mapping[str, Collection[int]], shared: Sequence[tuple[int, int]]
    ) -> Allowlist:
        """The same rules and counts, knowing each domain's addresses.

        No domain rule hides a `shared` pair of a host and an address.
        """
        boxes = [
            Box(_span(rule.host), (peer, peer + 1), rule.port or ANY_PORT, at)
            for at, rule in enumerate(self.rules)
            for peer in addresses.get(rule.domain or "", ())
        ]
        pairs = [Box((host, host + 1), (peer, peer + 1), ANY_PORT, 0) for host, peer in shared]
        answered = copy(self)
        answered._named = (Matcher(boxes), Matcher(pairs)) if boxes else None
        answered._answers = addresses, shared
        return answered

    def get_state(self) -> Any:
        """Enough to hide the same flows again."""
        return json.dumps([[rule.conditions for rule in self.rules], *self._answers])

    @classmethod
    def from_state(cls, state: Any) -> Allowlist:
        rules, addresses, shared = json.loads(state)
        return cls(list(map(Rule.parse, rules))).with_answers(addresses, shared)

    def __bool__(self) -> bool:
        return bool(self._plain or self._named)

    def _match(self, src: Array, dst: Array | None, port: Array) -> Array:
        found = self._plain.match(src, dst, port) if self._plain else np.full(len(port), NO_MATCH)
        if self._named:
            named, shared = (matcher.match(src, dst, port) for matcher in self._named)
            found = np.where((found == NO_MATCH) & (shared == NO_MATCH), named, found)
        return found

    def hides(self, flows: pa.RecordBatch) -> Array:
        """True for each flow that a rule matches. Those count towards `take_counts`."""
        if not self:
            return np.zeros(flows.num_rows, np.bool_)
        port = numbers(flows["dst_port"])
        port = np.where((numbers(flows["proto"]) == ICMP) | (port > MAX_PORT), -1, port)
        found = self._match(address_words(flows["src_ip"]), address_words(flows["dst_ip"]), port)
        hidden: Array = found != NO_MATCH
        self._hits += np.bincount(found[hidden], minlength=len(self._hits))
        return hidden

    def matches(self, src: Array, dst: Array | None, ports: Array) -> Array:
        """For addresses as `address_words`, counting nothing. Port -1 is none."""
        return self._match(src, dst, ports.astype(np.int64)) != NO_MATCH  # type: ignore[no-any-return]

    def covers(self, host: str, peer: str | None, port: int | None) -> bool:
        """With no peer or no port, only a rule that asks for none matches."""
        if not self:
            return False
        ports = np.array([-1 if port is None else port], np.int64)
        return bool(self.matches(words(host), words(peer) if peer else None, ports)[0])

    def take_counts(self) -> Counter[Rule]:
        """The flows that each rule has hidden since the last call."""
        counts: Counter[Rule] = Counter()
        for at in np.flatnonzero(self._hits).tolist():
            counts[self.rules[at]] += int(self._hits[at])
        self._hits[:] = 0
        return counts
