"""The built-in components. They register, and use the framework, as any other plugin does."""

from botsieve import Component, Resource, hookimpl


@hookimpl
def botsieve_components() -> list[Component | Resource]:
    here = __name__
    return [
        Component("source", "zeek", f"{here}.sources.zeek:Zeek", "Zeek conn logs, TSV or JSON"),
        Component(
            "source",
            "suricata",
            f"{here}.sources.suricata:Suricata",
            "Suricata EVE flow and netflow records",
        ),
        Component(
            "features",
            "flow",
            f"{here}.features.flow:Flow",
            "One flow's sizes, duration, protocol and outcome",
        ),
        Component(
            "features",
            "behaviour",
            f"{here}.features.behaviour:Behaviour",
            "The flow features, and the history of the flow's channel and host",
        ),
        Component(
            "detector", "xgboost", f"{here}.detectors.xgboost:XGBoost", "Gradient-boosted trees"
        ),
        Component("sink", "file", f"{here}.sinks.file:File", "Appends one JSON event a line"),
        Resource(
            "recipe",
            "xgboost",
            f"{here}:recipes/xgboost.toml",
            "Plain XGBoost on the behaviour features",
        ),
        Resource(
            "recipe", "bundled", f"{here}:recipes/bundled.toml", "The recipe of the bundled model"
        ),
        Resource("model", "bundled", f"{here}:bundled.model", "The default model"),
    ]
