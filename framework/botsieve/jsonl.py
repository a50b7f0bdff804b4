"""Events as lines of JSON.

The lines are printable ASCII, so that log text cannot reach a terminal as a control sequence.
"""

from collections.abc import Iterable
from typing import Any

from pydantic_core import to_json


def _encodable(value: Any) -> Any:
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {_encodable(key): _encodable(item) for key, item in value.items()}
    return list(map(_encodable, value)) if isinstance(value, list | tuple) else value


def json_text(value: Any) -> bytes:
    """One line, without its newline."""
    try:
        text = to_json(value, ensure_ascii=True, inf_nan_mode="null")
    except ValueError:  # A file name that is not UTF-8 leaves lone surrogates.
        text = to_json(_encodable(value), ensure_ascii=True, inf_nan_mode="null")
    return text.replace(b"\x7f", b"\\u007f")


def event_lines(events: Iterable[dict[str, Any]]) -> bytes:
    return b"\n".join([*map(json_text, events), b""])
