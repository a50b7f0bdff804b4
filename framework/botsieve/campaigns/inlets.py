"""Where `correlate` gets its events."""

from collections.abc import Sequence
from typing import Any, Protocol

from botsieve.campaigns.eventfiles import EventFiles, Line
from botsieve.campaigns.topics import EventTopic
from botsieve.registry import Registry
from botsieve.settings import Settings, url_scheme
from botsieve.transports import links_among


class Inlet(Protocol):
    """Lines of events, with a position to go on from. It may give a line twice."""

    name: str
    """What its position is kept under. It is shown, so it holds no secret."""
    caught_up: bool
    """All that was there at the latest look has been given."""

    def resume(self, position: Any) -> None:
        """Called first, with what `position` gave in an earlier run, or None."""

    def read(self) -> list[Line]:
        """A few megabytes at most, without waiting. After a `SourceError` it is called again."""

    def position(self) -> Any:
        """A JSON value that stands for all that `read` has given."""

    def committed(self) -> None:
        """That position is on disk."""

    def close(self) -> None: ...


def open_inlets(
    texts: Sequence[str], settings: Settings, registry: Registry, once: bool
) -> list[Inlet]:
    topics = map(EventTopic, links_among(texts, settings, registry))
    files = [text for text in dict.fromkeys(texts) if not url_scheme(text)]
    return [*(EventFiles(text, once) for text in files), *topics]
