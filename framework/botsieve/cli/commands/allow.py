"""`botsieve allow`."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from botsieve.cli.common import FILE
from botsieve.cli.terminal import printable
from botsieve.cli.triage import config_option, format_option, print_events, state_option, time_value


def _place_options[F: Callable[..., Any]](command: F) -> F:
    file = click.option("--file", type=FILE, help="An allow file, as `score --allow` takes.")
    return file(state_option(config_option(command)))


def _say(text: str) -> None:
    click.echo(printable(text))


@click.group()
def allow() -> None:
    """Hide traffic that you know to be harmless.

    Rules go to --file, or else to the watcher's folder in --state, or else to the first allow
    file in the settings, or else to the default watcher. A running watcher takes them up at once.
    """


@allow.command()
@click.option("--host", metavar="ADDRESS|CIDR", multiple=True, help="The local caller.")
@click.option("--peer", metavar="ADDRESS|CIDR", multiple=True, help="The address that it calls.")
@click.option("--domain", metavar="NAME|*.NAME", multiple=True,
              help="The peer's name in DNS answers. *.NAME leaves out NAME itself.")  # fmt: skip
@click.option("--port", metavar="PORT|LOW-HIGH", multiple=True, help="The peer's port.")
@click.option("--sensor", metavar="NAME", multiple=True, help="Default: every sensor.")
@click.option("--note", metavar="TEXT", help="Why it is harmless.")
@click.option("--expires", metavar="TIME", callback=time_value(1), help="A date, or as in 30d.")
@_place_options
def add(
    note: str | None,
    expires: datetime | None,
    file: Path | None,
    state: Path | None,
    config: Path | None,
    **conditions: Sequence[str],
) -> None:
    """Add a rule, which hides the flows that meet all of its conditions.

    An option that is repeated makes a rule for each of its values.
    """
    from itertools import product

    from botsieve.cli.allowplace import AllowPlace
    from botsieve.triage.allowfiles import add_rule, coverage_note
    from botsieve.triage.rules import Rule

    given = {key: values for key, values in conditions.items() if values}
    details = {"note": note or "", "expires": expires or ""}
    try:
        tables = (dict(zip(given, values, strict=True)) for values in product(*given.values()))
        rules = [Rule.parse(table | details) for table in tables]
    except ValueError as error:
        raise click.UsageError(printable(str(error))) from None
    if rules[0].expired(datetime.now(UTC)):
        raise click.UsageError("--expires is in the past")
    place = AllowPlace(file, state, config)
    for rule in rules:
        verb = "Replaced" if add_rule(place.writable(), rule) else "Added"
        _say(f"{verb} rule {rule.id} in {place.target}: {rule}.")
    domains = {rule.domain for rule in rules if rule.domain}
    for name in sorted(domains):
        if not domains >= {f"*.{name.removeprefix('*.')}", name.removeprefix("*.")}:
            _say(coverage_note(name))
    for line in place.effect(rules):
        _say(line)


@allow.command("list")
@_place_options
@format_option("table", "jsonl")
def list_rules(style: str, **where: Any) -> None:
    """List the rules, with the flows that each has hidden from a watcher."""
    from botsieve.cli.allowplace import AllowPlace

    place = AllowPlace(**where)
    if style == "jsonl":
        print_events(place.records())
        return
    click.echo(place.table(place.rules) if place.rules else "No rules.")
    if any(rule.domain for rule in place.rules):
        click.echo(f"\n{place.trust()}")


@allow.command()
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option("--expired", is_flag=True, help="Remove every rule that has expired.")
@_place_options
def remove(ids: Sequence[str], expired: bool, **where: Any) -> None:
    """Remove rules. The start of an id will do."""
    from botsieve.cli.allowplace import AllowPlace
    from botsieve.errors import SettingsError
    from botsieve.triage.allowfiles import remove_rules

    if not ids and not expired:
        raise click.UsageError("give a rule's id, from `botsieve allow list`, or --expired")
    place, now = AllowPlace(**where), datetime.now(UTC)
    chosen = {rule for rule in place.rules if expired and rule.expired(now)}
    for start in ids:
        found = {rule for rule in place.rules if start and rule.id.startswith(start.lower())}
        if (count := len({rule.id for rule in found})) != 1:
            raise SettingsError(f"{count} rules have an id that starts with {start!r}")
        chosen |= found
    for path, own in place.files.items():
        if going := [rule for rule in own.rules if rule in chosen]:
            remove_rules(path, going)
        for rule in going:
            _say(f"Removed rule {rule.id} from {path}: {rule}.")
    if not chosen:
        _say("No rule has expired.")


@allow.command()
@click.argument("value")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@_place_options
def check(value: str, paths: Sequence[str], **where: Any) -> None:
    """Show the rules that match an address, network, port or domain.

    For the domains of an address, it reads the DNS logs in each PATH, or the watcher's.
    """
    from botsieve.cli.allowplace import AllowPlace
    from botsieve.triage.allowfiles import coverage_note, matching

    place = AllowPlace(**where)
    found = list(matching(place.rules, value, place.answered(value, paths)))
    if found:
        click.echo(place.table(*zip(*found, strict=True)))
        return
    _say(f"No rule matches {value}.")
    name = value.strip().lower().removesuffix(".")
    for near in dict.fromkeys(rule.domain for rule in place.rules if rule.domain):
        if near == f"*.{name}" or name.endswith(f".{near}"):
            _say(coverage_note(near))


@allow.command()
@click.argument("addresses", nargs=-1, metavar="[ADDRESS|CIDR]...")
@click.option("--clear", is_flag=True, help="Go back to trusting any local DNS server.")
@_place_options
def resolvers(addresses: Sequence[str], clear: bool, **where: Any) -> None:
    """Show or replace the DNS servers whose answers count for domain rules."""
    from botsieve.cli.allowplace import AllowPlace
    from botsieve.triage.allowfiles import set_resolvers
    from botsieve.triage.rules import network

    try:
        listed = [network(address, "resolver") for address in addresses]
    except ValueError as error:
        raise click.UsageError(printable(str(error))) from None
    if listed or clear:
        set_resolvers(AllowPlace(**where).writable(), listed)
    _say(AllowPlace(**where).trust())
