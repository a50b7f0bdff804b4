"""Hands events to the sinks at once, for jobs that have no state to queue them in."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from botsieve.contracts import Event
from botsieve.delivery.choices import Written
from botsieve.delivery.failures import Paused
from botsieve.delivery.outlet import MAX_BATCH_EVENTS, Outcome, Outlet, only, open_outlets
from botsieve.errors import BotsieveError, OutputError, PluginError
from botsieve.jsonl import EventLines
from botsieve.registry import Registry
from botsieve.summary import counted

RETRY_SECONDS = (0.5, 1.0, 2.0, 4.0)


def deliver(outlet: Outlet, batch: EventLines, retries: Sequence[float] = ()) -> Outcome:
    """Send, and wait out an outage for `retries` seconds in turn. Progress starts them again."""
    outcome, mark, waits = Outcome(batch), None, iter(retries)
    while before := len(outcome.left):
        try:
            outcome.left = outlet.missing(mark, outcome.left)
            mark = outlet.mark()
            sent = outlet.send(outcome.left)
            outcome = Outcome(sent.left, outcome.rejected + sent.rejected, sent.error)
        except BotsieveError as error:
            outcome.error = error
        if len(outcome.left) < before:
            waits = iter(retries)
        if not outcome.error or isinstance(outcome.error, Paused | PluginError):
            break
        if (wait := next(waits, None)) is None:
            break
        time.sleep(wait)
    return outcome


def try_out(outlet: Outlet, event: Event) -> str:
    """Why the sink does not work, or nothing. The `types` option does not hold the event back."""
    try:
        outlet.tick()
    except BotsieveError as error:
        return str(error)
    return deliver(outlet, only(EventLines.of([event]), outlet.known_types)).why


@dataclass
class _Account:
    outlet: Outlet
    lost: int = 0
    why: str = ""
    given_up: bool = False


class Sinks:
    """A sink that fails is given up and stops no other; `close` then raises."""

    def __init__(self, sinks: Iterable[Written], registry: Registry) -> None:
        self._accounts = [_Account(outlet) for outlet in open_outlets(sinks, registry)]
        for account in self._accounts:
            account.outlet.tick()  # Refuses an unusable path before any work is done.

    def __bool__(self) -> bool:
        return bool(self._accounts)

    def allow(self, lists: Mapping[str, Any]) -> None:
        """Tell the sinks each sensor's allow-list."""
        for account in self._accounts:
            account.outlet.tick(dict(lists))

    def write(self, events: Sequence[Event]) -> None:
        whole = EventLines.of(events if self else ())
        for account in self._accounts:
            batch = only(whole, account.outlet.types)
            for start in range(0, len(batch), MAX_BATCH_EVENTS):
                self._send(account, batch[start : start + MAX_BATCH_EVENTS])

    def _send(self, account: _Account, batch: EventLines) -> None:
        outcome = (
            Outcome(batch) if account.given_up else deliver(account.outlet, batch, RETRY_SECONDS)
        )
        account.lost += len(outcome.left) + len(outcome.rejected)
        account.given_up |= bool(outcome.error)
        account.why = outcome.why or account.why

    def close(self) -> None:
        failures = []
        for account in self._accounts:
            name = account.outlet.name
            if account.lost:
                lost = counted(account.lost, "event")
                failures.append(f"could not deliver {lost} to {name}: {account.why}")
            try:
                account.outlet.close()
            except BotsieveError as error:
                failures.append(f"{name}: {error}")
        self._accounts = []
        if failures:
            raise OutputError("; ".join(failures))
