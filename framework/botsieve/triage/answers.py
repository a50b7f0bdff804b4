"""Learns which addresses the allowed domains have, from the DNS answers in a sensor's logs.

A bot can put any name in a Host header or SNI, and can ask a DNS server of its own, so only the
answers of a trusted resolver count, and only for the name that was asked.
"""

import logging
import math
import sys
import time
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from botsieve.addresses import Network, address_text, network_range, parse_network
from botsieve.placement import ALWAYS_LOCAL, is_vague
from botsieve.triage.names import NameLog, address_needles, candidate_files
from botsieve.triage.namings import DNS, Naming
from botsieve.triage.rules import patterns

log = logging.getLogger(__name__)
MAX_ANSWERS = 100_000
"""Of addresses, and again of the exceptions. Past it, domain rules hide less."""
WATCH_MEMORY_SECONDS = 7 * 86_400
WATCH_BACKLOG_BYTES = 256 << 20
"""Of unpacked log at one turn, newest first, so that flows never wait long."""
_PACKING = 10
_SERVERS_NAMED = 3


@dataclass
class _Followed:
    size: int = -1
    head: bytes = b""
    offset: int = 0


class Answers:
    def __init__(
        self,
        paths: Sequence[str],
        domains: Collection[str],
        resolvers: Sequence[Network],
        local_nets: Sequence[str],
        watching: bool = False,
    ) -> None:
        self._paths, self._domains = paths, domains
        self._memory = WATCH_MEMORY_SECONDS if watching else math.inf
        self._backlog = WATCH_BACKLOG_BYTES if watching else sys.maxsize
        self._listed = list(map(network_range, resolvers))
        networks = map(parse_network, (*ALWAYS_LOCAL, *local_nets))
        self._local = [network_range(net) for net in networks if not is_vague(net)]
        self._files: dict[tuple[int, int], _Followed] = {}
        self._given: dict[int, dict[str, float]] = {}
        """Each address's domains, and when a resolver last gave it for each."""
        self._shared: dict[tuple[int, int], float] = {}
        self._ignored: Counter[int] = Counter()
        self._warned = self._changed = False
        self._first = True

    @property
    def addresses(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for address, domains in self._given.items():
            for domain in domains:
                found.setdefault(domain, []).append(address)
        return found

    @property
    def shared(self) -> list[tuple[int, int]]:
        """Hosts that may mean another site by an allowed address, each with that address."""
        return list(self._shared)

    def update(self) -> bool:
        """Read what the logs have gained. Say whether `addresses` or `shared` changed."""
        self._changed, now = False, time.monotonic()
        news = [(one, followed, followed.offset) for one, followed in self._grown()]
        needles = {domain.removeprefix("*") for domain in self._domains}
        for found, followed, offset in news:
            try:
                for answer in found.read([DNS], needles, offset):
                    self._learn(answer, now)
                followed.offset = 0 if found.packed else found.end
            except OSError:  # Rotated away; it turns up again under its new name.
                followed.size = -1
        needles = address_needles(self._given) if news else set()
        for found, _, offset in news:
            with suppress(OSError):
                for answer in found.read([DNS], needles, offset):
                    for address in () if self._covering(answer.name) else answer.addresses:
                        self._share(answer.client, address, now)
        self._forget(now - self._memory)
        self._warn()
        return self._changed

    def _grown(self) -> Iterator[tuple[NameLog, _Followed]]:
        statuses = {}
        for path in candidate_files(self._paths, [DNS]):
            with suppress(OSError):
                statuses[path] = path.stat()
        newest = max((status.st_mtime for status in statuses.values()), default=0)
        before, self._files, room = self._files, {}, self._backlog
        for path, status in sorted(statuses.items(), key=lambda pair: -pair[1].st_mtime):
            key = status.st_dev, status.st_ino
            followed = self._files[key] = before.get(key, _Followed())
            if status.st_size == followed.size or status.st_mtime < newest - self._memory:
                continue
            followed.size = status.st_size
            if not (found := NameLog.recognise(path, [DNS])):
                continue
            if status.st_size < followed.offset or not found.head.startswith(followed.head):
                followed.offset = 0
            followed.head = found.head[:2048]
            if not found.packed:
                followed.offset = max(followed.offset, status.st_size - room)
            cost = status.st_size * _PACKING if found.packed else status.st_size - followed.offset
            if 0 < cost <= room:
                room -= cost
                yield found, followed

    def _covering(self, name: str) -> list[str]:
        return [pattern for pattern in patterns(name) if pattern in self._domains]

    def _trusts(self, answer: Naming) -> bool:
        def within(address: int, spans: list[tuple[int, int]]) -> bool:
            return any(first <= address < stop for first, stop in spans)

        if self._listed:
            return within(answer.server, self._listed)
        return within(answer.server, self._local) and within(answer.client, self._local)

    def _learn(self, answer: Naming, now: float) -> None:
        if not (domains := self._covering(answer.name)) or not answer.addresses:
            return
        if not self._trusts(answer):
            if not self._warned and len(self._ignored) < MAX_ANSWERS:
                self._ignored[answer.server] += 1
            return
        for address in answer.addresses:
            if address not in self._given and len(self._given) >= MAX_ANSWERS:
                continue
            known = self._given.setdefault(address, {})
            self._changed |= not known.keys() >= set(domains)
            known.update(dict.fromkeys(domains, now))
            if (
                not self._listed
            ):  # Any local host can play the resolver, so none vouches for itself.
                self._share(answer.server, address, now)

    def _share(self, host: int, address: int, now: float) -> None:
        if address not in self._given:
            return
        is_new = (host, address) not in self._shared
        self._changed |= is_new
        if is_new and len(self._shared) >= MAX_ANSWERS:
            self._given[address].clear()
        else:
            self._shared[host, address] = now

    def _forget(self, before: float) -> None:
        for address, known in list(self._given.items()):
            for domain in [domain for domain, seen in known.items() if seen < before]:
                self._changed = True
                del known[domain]
            if not known:
                del self._given[address]
        kept = {pair: seen for pair, seen in self._shared.items() if seen >= before}
        self._changed |= len(kept) < len(self._shared)
        self._shared = kept

    def _warn(self) -> None:
        if self._first and not any(followed.head for followed in self._files.values()):
            log.warning(
                "found no dns.log or EVE file beside the flows, so domain rules hide nothing "
                "(a pipe or a table cannot give names)"
            )
        self._first = False
        if self._ignored and not self._warned:
            self._warned = True
            servers = self._ignored.most_common(_SERVERS_NAMED)
            log.warning(
                "ignored what %s answered about allowed domains; if you trust a server, "
                "list it with `botsieve allow resolvers`",
                ", ".join(address_text(server.to_bytes(16)) for server, _ in servers),
            )
