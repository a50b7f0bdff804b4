"""What is remembered about each log, whichever files hold it now."""

import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from botsieve.tailing.content import Position, digest, first_record
from botsieve.tailing.places import Sighting, Signature


class Copy(NamedTuple):
    """A file that holds a log, or the first part of one."""

    seen: Sighting
    packed: bool
    length: int
    """As `Content.length`."""


@dataclass(eq=False)
class Track:
    key: str
    """A digest of the log's content, through its first record."""
    path: str
    """Where it was last seen."""
    name: str
    """Its live name. Logs with one live name follow each other."""
    series: str = ""
    """Logs of one series go through one source. Empty for an older archive, left alone."""
    whole: bool = False
    """Its source reads the file by itself."""
    key_bytes: int = 0
    """How much of a whole file its key covers."""
    grown_key: str = ""
    """Its key now, if it has grown since it was too small for a full one."""
    headless: bool = False
    """It was cut from the middle of a log, and takes the header of the one before."""
    time: float = float("inf")
    number: int = 0
    """Its place in the order of reading."""
    position: Position = field(default_factory=Position)
    done: bool = False
    """It was read to what is taken for its end. If it grows even so, the rest is read."""
    ended_at: tuple[bool, int] = (False, -1)
    """Whether the last copy that was read to its end was packed, and its size."""
    signature: Signature | None = None
    """Of a file that holds it, to spare opening that after a restart."""
    copy: tuple[bool, int] = (False, 0)
    """That file's `packed` and `length`."""
    lines: int = 0
    flows: int = 0
    rejected: int = 0
    other: int = 0

    def fits(self, start: bytes) -> bool:
        """Whether a file that starts with these bytes holds this log."""
        record = (0, self.key_bytes) if self.whole else first_record(start)
        key = self.grown_key or self.key.rstrip("+")
        return record is not None and digest(start[: record[1]]) == key

    def dump(self) -> str:
        return json.dumps(vars(self))

    @classmethod
    def load(cls, text: str) -> Track:
        fields: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in json.loads(text).items()
        }
        fields["position"] = Position(*fields["position"])
        return cls(**fields)
