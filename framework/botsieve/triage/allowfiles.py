"""Changes allow files, and says which of their rules speak of a value."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from botsieve.addresses import Network
from botsieve.errors import SettingsError
from botsieve.triage.entries import editing
from botsieve.triage.rules import (
    ENTRY,
    MAX_RULES,
    OPTIONS,
    Rule,
    RuleSet,
    domain,
    network,
    network_text,
    patterns,
    ports,
)


def add_rule(path: Path, rule: Rule) -> bool:
    """Say whether it took the place of one with the same conditions."""
    with editing(path, ENTRY, OPTIONS) as file:
        rules = RuleSet.of(file).rules
        same = {at for at, other in enumerate(rules) if other.id == rule.id}
        if len(rules) - len(same) >= MAX_RULES:
            raise SettingsError(f"{path} is full, with {MAX_RULES:,} rules")
        file.change(same, [rule.entry])
    return bool(same)


def remove_rules(path: Path, going: Collection[Rule]) -> None:
    unwanted = set(going)
    with editing(path, ENTRY, OPTIONS) as file:
        file.change({at for at, rule in enumerate(RuleSet.of(file).rules) if rule in unwanted})


def set_resolvers(path: Path, resolvers: Sequence[Network]) -> None:
    with editing(path, ENTRY, OPTIONS) as file:
        file.set_option("resolvers", list(map(network_text, resolvers)))


def coverage_note(pattern: str) -> str:
    bare = pattern.removeprefix("*.")
    if bare == pattern:
        return f"{bare} covers that name only; *.{bare} would cover the names below it."
    return f"{pattern} covers the names below {bare}, at any depth, but not {bare} itself."


def _holds(outer: Network | None, inner: Network) -> bool:
    return bool(outer and inner.network_address in outer and inner.prefixlen >= outer.prefixlen)


def matching(
    rules: Sequence[Rule], value: str, answered: Mapping[str, Collection[str]]
) -> Iterator[tuple[Rule, str]]:
    """The rules with a condition that an address, network, port or name meets, and which one.

    `answered` has the addresses that are known for each domain.
    """
    with suppress(ValueError):
        low, high = ports(value)
        yield from ((r, "port") for r in rules if r.port and r.port[0] <= low <= high <= r.port[1])
        return
    with suppress(ValueError):
        given = network(value, "address")
        for rule in rules:
            yield from (
                (rule, key) for key in ("host", "peer") if _holds(getattr(rule, key), given)
            )
            if network_text(given) in answered.get(rule.domain or "", ()):
                yield rule, "domain"
        return
    try:
        name = domain(value)
    except ValueError:
        raise SettingsError(f"{value!r:.60} is no address, network, port or domain") from None
    covering = patterns(name.replace("*", "x"))[name.startswith("*") :]
    yield from ((rule, "domain") for rule in rules if rule.domain in covering)
