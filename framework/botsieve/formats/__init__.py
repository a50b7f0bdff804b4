"""Events in the forms that SIEMs read. docs/formats.md has the mappings."""

from collections.abc import Callable, Sequence
from typing import Literal

from botsieve.contracts import Event
from botsieve.formats.cef import cef_line
from botsieve.formats.ecs import ecs_document
from botsieve.formats.facts import delivery_key, epoch_ms, message
from botsieve.formats.ocsf import ocsf_finding
from botsieve.formats.stencil import stencilled
from botsieve.jsonl import EventLines, event_lines, json_text

__all__ = ["Format", "delivery_key", "epoch_ms", "message", "render", "render_lines"]

Format = Literal["json", "ecs", "ocsf", "cef"]
_RENDERERS: dict[Format, Callable[[Event], bytes]] = {
    "json": json_text,
    "ecs": lambda event: json_text(ecs_document(event)),
    "ocsf": lambda event: json_text(ocsf_finding(event)),
    "cef": cef_line,
}


def render(event: Event, format: Format) -> bytes:
    """One line of printable UTF-8, without its newline."""
    return _RENDERERS[format](event)


def render_lines(events: Sequence[Event], format: Format) -> bytes:
    """A line for each event. For `EventLines`, this is many times as fast as `render`."""
    if format == "json":
        return event_lines(events)
    renderer = _RENDERERS[format]
    if not isinstance(events, EventLines):
        return b"\n".join([*map(renderer, events), b""])
    return b"".join(
        (kind == "verdict" and stencilled(run, renderer)) or render_lines(list(run), format)
        for kind, run in events.runs()
    )
