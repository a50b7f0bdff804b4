"""Events as lines of JSON."""

from collections.abc import Iterable
from typing import Any

from pydantic_core import to_json


def event_lines(events: Iterable[dict[str, Any]]) -> bytes:
    """Printable ASCII only, so that log text cannot reach a terminal as a control sequence."""
    lines = [to_json(event, ensure_ascii=True, inf_nan_mode="null") for event in events]
    return b"\n".join([*lines, b""]).replace(b"\x7f", b"\\u007f")
