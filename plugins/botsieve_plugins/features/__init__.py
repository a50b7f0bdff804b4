"""The built-in feature sets."""

from botsieve import Component

COMPONENTS = [
    Component("features", name, f"{__name__}.{target}", summary)
    for name, target, summary in [
        ("flow", "flow:Flow", "One flow's sizes, duration, protocol and outcome"),
        ("behaviour", "behaviour:Behaviour", "Those, and the history of the channel and host"),
        ("moore", "moore:Moore", "Moore's 248 statistics of a flow's packets; needs a capture"),
        ("columns", "columns:Columns", "A dataset's own columns, chosen in training"),
    ]
]
