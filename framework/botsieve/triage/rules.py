"""Allow rules, and the files that hold them."""

import hashlib
import ipaddress
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from botsieve.addresses import Network
from botsieve.errors import SettingsError
from botsieve.triage.entries import EntryFile, known_keys, moment

MAX_RULES = 100_000
MAX_PORT = 65_535
STATE_FILE = "allow.toml"
ENTRY, OPTIONS = "rule", ("resolvers",)
_DOMAIN = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]*[a-z_][a-z0-9_-]*")


def address_number(text: str) -> int:
    """An address as the number that flows hold."""
    address = ipaddress.ip_address(text)
    return int(address) | (0xFFFF << 32 if address.version == 4 else 0)


def network(value: object, what: str) -> Network:
    """Stricter than a local network, since a slip here hides hosts."""
    try:
        found = ipaddress.ip_interface(str(value).strip())
    except ValueError:
        raise ValueError(
            f"{what} {value!r:.60} is not one address or network, as 192.0.2.7 or 192.0.2.0/24"
        ) from None
    if found.ip != found.network.network_address:
        raise ValueError(f"{what} {value} is ambiguous; write {found.ip} or {found.network}")
    return found.network


def network_text(value: Network) -> str:
    return str(value.network_address if value.num_addresses == 1 else value)


def ports(value: object) -> tuple[int, int]:
    found = re.fullmatch(r"\s*([0-9]{1,5})(?:\s*-\s*([0-9]{1,5}))?\s*", str(value))
    if not found or not int(found[1]) <= int(found[2] or found[1]) <= MAX_PORT:
        raise ValueError(f"port {value!r:.60} is not one port or range, as 443 or 6881-6889")
    return int(found[1]), int(found[2] or found[1])


def domain(value: object) -> str:
    """A name or `*.name`, in the lower-case ASCII form that DNS carries."""
    text = str(value).strip().lower().removesuffix(".")
    wildcard, name = ("*.", text[2:]) if text.startswith("*.") else ("", text)
    try:
        name = name.encode("idna").decode()
    except UnicodeError:
        name = ""
    if not isinstance(value, str) or not patterns(name):
        raise ValueError(f"domain {value!r:.60} is not a name, as example.com or *.example.com")
    if wildcard and "." not in name:
        raise ValueError(f"domain {text} covers a whole top-level domain; name one below it")
    return wildcard + name


def _sensor(value: object) -> str:
    if isinstance(value, list | dict) or not (name := str(value).strip()):
        raise ValueError(f"sensor {value!r:.60} is not one name; leave it out for every sensor")
    return name


def patterns(name: str) -> list[str]:
    """The domains of the rules that cover a name: itself, and a wildcard for each parent."""
    if len(name) > 253 or not _DOMAIN.fullmatch(name):
        return []
    return [name, *(f"*{name[dot.start() :]}" for dot in re.finditer(r"\.", name))]


@dataclass(frozen=True)
class Rule:
    """Matches the flows that meet all of its conditions."""

    host: Network | None = None
    peer: Network | None = None
    domain: str | None = None
    port: tuple[int, int] | None = None
    sensor: str | None = None
    note: str = ""
    expires: datetime | None = None

    @classmethod
    def parse(cls, table: object) -> Rule:
        given = known_keys(table, _KEYS)
        rule = cls(**{key: _KEYS[key](value) for key, value in given.items()})
        if rule.peer and rule.domain:
            raise ValueError("a rule has a peer or a domain, not both")
        narrowed = any(one and one.prefixlen for one in (rule.host, rule.peer))
        if not (narrowed or rule.domain or rule.port not in (None, (0, MAX_PORT), (1, MAX_PORT))):
            raise ValueError("that would hide everything; name a host, peer, domain or port")
        return rule

    @property
    def conditions(self) -> dict[str, Any]:
        """As a file has them."""
        low, high = self.port or (None, None)
        values = {
            "host": self.host and network_text(self.host),
            "peer": self.peer and network_text(self.peer),
            "domain": self.domain,
            "port": low if low == high else f"{low}-{high}",
            "sensor": self.sensor,
        }
        return {key: value for key, value in values.items() if value is not None}

    @property
    def entry(self) -> dict[str, Any]:
        details = {"note": self.note, "expires": self.expires}
        return self.conditions | {key: value for key, value in details.items() if value}

    @cached_property
    def id(self) -> str:
        """From the conditions, so that it outlasts edits to the note and to other rules."""
        return hashlib.sha256(str(self).encode(errors="replace")).hexdigest()[:10]

    def expired(self, now: datetime) -> bool:
        return self.expires is not None and self.expires <= now

    def __str__(self) -> str:
        return ", ".join(f"{key} {value}" for key, value in self.conditions.items())


_KEYS: dict[str, Any] = {
    "host": lambda value: network(value, "host"),
    "peer": lambda value: network(value, "peer"),
    "domain": domain,
    "port": ports,
    "sensor": _sensor,
    "note": str,
    "expires": lambda value: None if value == "" else moment(value, "expires"),
}
assert list(_KEYS) == [one.name for one in fields(Rule)]


@dataclass
class RuleSet:
    """All that some allow files say, expired rules too."""

    rules: list[Rule] = field(default_factory=list)
    resolvers: list[Network] = field(default_factory=list)
    """The DNS servers whose answers count for a domain rule. None listed: any local one."""

    @classmethod
    def of(cls, file: EntryFile) -> RuleSet:
        listed = file.top.get("resolvers", [])
        try:
            listed = listed if isinstance(listed, list) else [listed]
            resolvers = [network(value, "resolver") for value in listed]
        except ValueError as error:
            raise SettingsError(f"{file.path}: {error}") from None
        return cls(file.entries(Rule.parse), resolvers)

    @classmethod
    def read(cls, paths: Iterable[str | Path]) -> RuleSet:
        found = cls()
        for path in dict.fromkeys(Path(path).expanduser() for path in paths):
            one = cls.of(EntryFile(path, ENTRY, OPTIONS))
            found.rules += one.rules
            found.resolvers += one.resolvers
            if len(found.rules) > MAX_RULES:
                raise SettingsError(f"{path}: more than {MAX_RULES:,} allow rules in all")
        return found

    def active(self, sensor: str | None, now: datetime) -> list[Rule]:
        return [r for r in self.rules if r.sensor in (None, sensor) and not r.expired(now)]
