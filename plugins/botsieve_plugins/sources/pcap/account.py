"""Says what became of the packets that joined no flow."""

from collections import Counter

import numpy as np

from botsieve import Parsed
from botsieve.arrays import Array
from botsieve_plugins.sources.pcap import packet

_MAX_PROBLEMS = 5
_FAULTS = {
    packet.SHORT: ("with too short a snap length", "its headers were not captured whole"),
    packet.MALFORMED: ("with a malformed header", "its headers are malformed"),
    packet.BAD_TIME: ("with an impossible time", "its time is impossible"),
    packet.DAMAGED: ("damaged", "the record is damaged; reading goes on at the next sound one"),
    packet.CUT_OFF: ("cut off", "the record runs past the end of the file"),
}


def account(packets: Array, before: int) -> Parsed:
    """`before` is how many records of the file came earlier."""
    outcomes = packets["outcome"]
    counts = np.bincount(outcomes, minlength=packet.CUT_OFF + 1).tolist()
    other = +Counter({"not IP": counts[packet.NOT_IP]})
    if counts[packet.OTHER_LINK]:
        links = Counter(packets["link"][outcomes == packet.OTHER_LINK].tolist())
        other.update({f"of link type {link}": count for link, count in links.items()})
    skipped = +Counter({cause: counts[fault] for fault, (cause, _) in _FAULTS.items()})
    rows = np.flatnonzero(outcomes >= packet.SHORT)[:_MAX_PROBLEMS].tolist() if skipped else []
    return Parsed(
        held=counts[packet.GOOD],
        other=other.total(),
        other_as=other,
        skipped=skipped.total(),
        skipped_as=skipped,
        problems=[(before + row, _FAULTS[outcomes[row]][1]) for row in rows],
    )
