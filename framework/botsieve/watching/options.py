"""The `[watch]` table of the settings file."""

from dataclasses import dataclass


@dataclass(frozen=True)
class WatchOptions:
    state: str = ""
    """The state folder."""
