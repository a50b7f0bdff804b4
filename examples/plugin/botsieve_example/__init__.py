"""One small component of each kind. This module only declares them, so it imports nothing heavy."""

from botsieve import Component, Resource, hookimpl


@hookimpl
def botsieve_components() -> list[Component | Resource]:
    return [
        Component("source", "firewall", f"{__name__}.source:Firewall", "A made-up firewall's log"),
        Component("features", "size", f"{__name__}.features:Size", "How much a flow sent"),
        Component("sampler", "thin", f"{__name__}.sampler:Thin", "Drops some benign rows"),
        Component("reducer", "clip", f"{__name__}.reducer:Clip", "Caps extreme values"),
        Component("detector", "nearest", f"{__name__}.detector:Nearest", "The nearest class mean"),
        Component("sink", "hosts", f"{__name__}.sink:Hosts", "A line for each incident revision"),
        Component("transport", "table", f"{__name__}.transport:Table", "Lines in an SQLite table"),
        Resource("recipe", "example", f"{__name__}:recipe.toml", "All of the above"),
    ]
