"""What the names of rotated logs have in common."""

import re
from functools import lru_cache

PACKED = (".gz", ".zst", ".bz2")
DATED_FOLDER = re.compile(r"\d{4}-\d\d-\d\d")
_ROTATIONS = [
    (r"\.(gz|zst|bz2)$", ""),
    (r"^(json_streaming_\w+)\.\d+", r"\1"),
    (r"(\.[a-z]+)[._-][\d._-]+$", r"\1"),  # logrotate: eve.json.1, eve.json-20240101
    (r"(\.pcap(ng)?)\d+$", r"\1"),
    (r"(?<=\d)-logger[\w-]*(?=\.log)", ""),  # zeekctl with several loggers
    (r"[._-]*\d[\d:_T+-]{5,}", ""),  # A date or time, but not the thread in eve.2.json.
]


@lru_cache(4096)
def live_name(name: str) -> str:
    """What a file was called while it was being written, or would be without its time stamp."""
    for pattern, replacement in _ROTATIONS:
        name = re.sub(pattern, replacement, name)
    return name


def is_logrotate_copy(name: str) -> bool:
    return bool(re.search(r"\.(log|json)[._-][\d._-]+(\.\w+)?$", name))
