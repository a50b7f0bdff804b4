"""What the feeds share: a file that is rewritten whenever the listed addresses change."""

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from botsieve import Event
from botsieve.errors import OutputError, SettingsError
from botsieve.files import is_regular, replacing
from botsieve_plugins.feeds.listing import open_listing

DAY_SECONDS = 86_400
_MAX_DAYS = 3650
_CHECK_SECONDS = 60


class _Allowlist(Protocol):
    def covers(self, host: str, peer: str, port: int | None) -> bool: ...


class Feed(ABC):
    types = ("incident",)

    def __init__(self, path: str, expire_days: float = 7) -> None:
        if not 0 < expire_days <= _MAX_DAYS:
            raise SettingsError(f"expire_days must be above 0 and at most {_MAX_DAYS}")
        self.path, self.expire_days = path, expire_days
        self._allowlists: Mapping[str, _Allowlist] = {}
        self._checked_at: float | None = None
        """None until every claim has been held against the present allow-lists."""

    @abstractmethod
    def content(self, addresses: Mapping[str, str], before: str, now: float) -> str:
        """The file, given each address with an incident's id, and what the file holds now."""

    def recognises(self, content: str) -> bool:
        """Whether a file that has no listing beside it can safely be rewritten."""
        return not content.strip()

    def allow(self, allowlists: Mapping[str, _Allowlist]) -> None:
        """A closed incident is never revised, so its peers are retracted from here."""
        self._allowlists, self._checked_at = dict(allowlists), None

    def tick(self) -> None:
        if self._checked_at is None or abs(time.time() - self._checked_at) >= _CHECK_SECONDS:
            self.write([])

    def write(self, events: Sequence[Event]) -> None:
        path, now = Path(self.path).expanduser(), time.time()
        incidents = [event for event in events if event["type"] == "incident"]
        database = Path(f"{path}.db")
        if not self.recognises(_read(path)[0]) and not database.exists():
            raise OutputError(
                f"{path} is not empty, and has no {database.name} beside it to show that botsieve "
                "wrote it; a feed replaces its file, so remove it or choose another path"
            )
        with open_listing(database) as listing:
            listing.expire(now)
            for incident in incidents:
                listing.revise(incident, now + self.expire_days * DAY_SECONDS)
            if self._allowlists:
                revised = {incident["id"] for incident in incidents}
                listing.retract(self._allowed, None if self._checked_at is None else revised)
            before, modified = _read(path)
            after = self.content(listing.addresses(), before, now)
            if after != before or modified is None:
                # Zeek compares inodes, which are reused, and whole seconds.
                _publish(path, after, max(now, int(modified or 0) + 1))
        self._checked_at = now

    def _allowed(self, sensor: str, host: str, peer: str, port: int | None) -> bool:
        return sensor in self._allowlists and self._allowlists[sensor].covers(host, peer, port)


def _read(path: Path) -> tuple[str, float | None]:
    """A file's text and when it was changed."""
    try:
        if not is_regular(path):
            raise OutputError(f"cannot write to {path}: a feed needs a regular file")
        path.parent.stat()
        if not path.exists():
            return "", None
        return path.read_text("ascii", "backslashreplace"), path.stat().st_mtime
    except OSError as error:
        raise OutputError(f"cannot write to {path}: {error.strerror}") from None


def _publish(path: Path, content: str, modified: float) -> None:
    with replacing(path) as file:
        file.write(content.encode())
        file.flush()
        os.utime(file.fileno(), (modified, modified))
