"""What a sink raises. A plain `OutputError` means an outage: the events are tried again."""

from collections.abc import Mapping

from botsieve.errors import OutputError


class Paused(OutputError):
    """Every event would fail until someone mends the set-up: a login, a certificate, an index."""


class Rejected(OutputError):
    """The receiver will never take some of these events.

    `reasons` gives them by position, and says that the rest were delivered. Without it, the
    events are sent again in halves until the culprits are found.
    """

    def __init__(self, message: str, reasons: Mapping[int, str] | None = None) -> None:
        super().__init__(message)
        self.reasons = reasons or {}
