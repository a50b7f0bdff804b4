"""What is kept about a host that has flagged flows. Times are in milliseconds."""

import numpy as np

from botsieve.contracts import MAX_MEASUREMENTS

SUSPECTS = 12
SAMPLE_IDS = 2
ID_BYTES = 40
SEEN_ONCE = 256

SUSPECT = np.dtype(
    [
        ("flows", "i8"),  # since its first flagged flow
        ("first", "i8"),
        ("last", "i8"),
        ("raised", "i8"),  # the start of the flow that last raised the weight
        ("lowered", "i8"),
        ("flagged", "i8"),
        ("strength", "f8"),  # summed over the flagged flows
        ("peak", "f4"),  # of its weight
        ("kind", "u4"),  # the evidence of the latest flagged flow
        ("measurements", "f4", (MAX_MEASUREMENTS,)),
        ("peer", "i8", (2,)),
        ("port", "i4"),
        ("proto", "i4"),
        ("ids", "u1", (SAMPLE_IDS * ID_BYTES,)),
    ]
)
"""One channel, as one detector sees it."""

HOST = [
    ("faded", "i8"),
    ("flagged", "i8"),
    ("keys", "i8", (SUSPECTS,)),  # a hash for each suspect; 0 where there is none
    ("weights", "f4", (SUSPECTS,)),
    ("standings", "f4", (SUSPECTS,)),  # what a newcomer has to beat, beyond the weight
    ("first", "i8"),
    ("last", "i8"),
    ("strength", "f8"),
    ("breadth", "f8"),
    ("peak_breadth", "f8"),
    ("severity", "i8"),
    ("revision", "i8"),
    ("opened", "i8"),
    ("revised", "i8"),
    ("revised_flagged", "i8"),
    ("sustained", "i8"),  # channels that have reached the medium weight
    ("suspects", SUSPECT, (SUSPECTS,)),
    ("seen_once", "u2", (SEEN_ONCE,)),  # short hashes of the latest flagged channels
]
