"""Remembers what an incident rested on before an allow rule closed it.

Its last revision names no peer, but an analyst still has to review the rule and label the incident.
"""

from typing import Any

WITHDRAWN = "withdrawn"
_GROUNDS = ("first_seen", "last_seen", "peers", "evidence", "flows")
Event = dict[str, Any]


def superseding(before: Event | None, event: Event) -> Event:
    """A revision as it is kept for triage, in place of the one `before`."""
    if event["evidence"] or not before or not (before := restored(before))["evidence"]:
        return event
    return event | {WITHDRAWN: {key: before[key] for key in _GROUNDS if key in before}}


def restored(event: Event) -> Event:
    """With the withdrawn peers and evidence back in their places."""
    return {**event, **event.get(WITHDRAWN, {})}
