"""The built-in detectors."""

from botsieve import Component

COMPONENTS = [
    Component("detector", name, f"{__name__}.{target}", summary)
    for name, target, summary in [
        ("xgboost", "xgboost:XGBoost", "Gradient-boosted trees"),
    ]
]
