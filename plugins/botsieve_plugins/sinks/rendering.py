"""A batch in a sink's format."""

from collections.abc import Sequence

from botsieve import Event
from botsieve.formats import Format, render_lines
from botsieve.jsonl import json_text


def rendered(events: Sequence[Event], format: Format) -> list[bytes]:
    """A line for each event, without its newline."""
    return render_lines(events, format).splitlines()


def json_values(events: Sequence[Event], format: Format) -> list[bytes]:
    """As `rendered`, but a line that is not JSON becomes a JSON string."""
    lines = rendered(events, format)
    return [json_text(line.decode()) for line in lines] if format == "cef" else lines
