"""What is kept about a host that has flagged flows. Times are in milliseconds."""

import numpy as np

from botsieve.contracts import MAX_MEASUREMENTS

SUSPECTS = 16
SAMPLES = 2
ID_BYTES = 40
SEEN_ONCE = 256
REFUTED = 10
"""After this many unflagged occasions in a row, a suspect no longer names a controller."""
WIDE, CONTROL, SUPPORTING = 1, 2, 4
"""The traits of a kind of evidence."""

SAMPLE = np.dtype(
    [("start", "i8"), ("src_port", "i4"), ("length", "i4"), ("id", "u1", (ID_BYTES,))]
)
SUSPECT = np.dtype(
    [
        ("flows", "i8"),  # on its channel
        ("first", "i8"),
        ("last", "i8"),
        ("raised", "i8"),  # the start of the flow that last raised the weight
        ("lowered", "i8"),
        ("flagged", "i8"),
        ("step", "f4"),  # the share of a flow's strength that one occasion adds
        ("assessed", "f4"),  # its weight when the host's total was last worked out, or less
        ("peak", "f4"),  # of its weight
        ("strength", "f4"),  # of the flow that the evidence is from
        ("kind", "u4"),
        ("detector", "u4"),  # a hash of its name, so that two models do not count it twice
        ("measurements", "f4", (MAX_MEASUREMENTS,)),
        ("peer", "i8", (2,)),
        ("port", "i4"),
        ("proto", "u1"),
        ("outside", "u1"),
        ("traits", "u1"),
        ("sampled", "u1"),
        ("refuted", "i4"),  # occasions in a row on which its channel went unflagged
        ("samples", SAMPLE, (SAMPLES,)),
    ]
)
"""One channel as one detector sees it, or with `WIDE` one kind of conduct and its latest peer."""

HOST = [
    ("faded", "i8"),
    ("flagged", "i8"),
    ("active", "i8"),  # the clock at the latest flagged flow
    ("occasion", "i8"),  # the start of the latest occasion
    ("occasions", "i8"),
    ("keys", "i8", (SUSPECTS,)),  # a hash for each suspect; 0 where there is none
    ("channels", "i8", (SUSPECTS,)),  # a hash of its channel; 0 where it is wide
    ("weights", "f4", (SUSPECTS,)),
    ("standings", "f4", (SUSPECTS,)),  # what a newcomer has to beat, beyond the weight
    ("breadth", "f8"),
    ("peak_breadth", "f8"),
    ("score", "f8"),  # the peak of its total weight
    ("severity", "i8"),
    ("closed", "i8"),
    ("revision", "i8"),
    ("opened", "i8"),
    ("revised", "i8"),
    ("revised_flagged", "i8"),
    ("sustained", "i8"),  # suspects that have reached the medium weight
    ("suspects", SUSPECT, (SUSPECTS,)),
    ("seen_once", "u2", (SEEN_ONCE,)),  # short hashes of the latest flagged channels
]
QUIET, ALLOWED = 1, 2
"""Why an incident is `closed`."""
