"""Tells the archives that a first start leaves alone from the logs that it reads."""

import time
from collections.abc import Callable

from botsieve.tailing.names import PACKED, is_logrotate_copy, live_name
from botsieve.tailing.places import Sighting

RECENT_SECONDS = 3600
"""At a first start in a folder of batches, those this recent stand for the live log."""


def older_archives(written: dict[str, float]) -> Callable[[Sighting], bool]:
    """What a first start leaves alone, given when each file that is there was written."""
    newest: dict[str, float] = {}
    for name, moment in written.items():
        newest[live_name(name)] = max(newest.get(live_name(name), moment), moment)

    def is_older(seen: Sighting) -> bool:
        name = live_name(seen.name)
        if seen.named or (name == seen.name and not seen.archived):
            return False
        if seen.archived or name in written or is_logrotate_copy(seen.name):
            return True
        being_written = not seen.name.endswith(PACKED) and seen.status.st_mtime == newest[name]
        arrived = max(seen.status.st_mtime, seen.status.st_ctime)
        return not being_written and time.time() - arrived > RECENT_SECONDS

    return is_older
