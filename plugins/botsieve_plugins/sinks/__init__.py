"""The built-in sinks."""

from botsieve import Component

COMPONENTS = [
    Component("sink", name, f"{__name__}.{target}", summary)
    for name, target, summary in [
        ("file", "file:File", "Appends one JSON event a line"),
    ]
]
