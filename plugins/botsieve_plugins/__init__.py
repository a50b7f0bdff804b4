"""The built-in components. They register, and use the framework, as any other plugin does."""

from botsieve import Component, Resource, hookimpl
from botsieve_plugins import detectors, features, kafka, reducers, samplers, sinks, sources

RESOURCES = [
    Resource("recipe", "xgboost", f"{__name__}:recipes/xgboost.toml", "Plain XGBoost"),
    *(
        Resource("recipe", name, f"{__name__}:recipes/{name}.toml", summary)
        for name, summary in [
            ("lstm-ae-xgboost", "An LSTM autoencoder over sequences of flows, then XGBoost"),
            ("sequential-cfs", "An engine for each attack, each with its own features"),
        ]
    ),
    Resource("recipe", "signs", f"{__name__}:recipes/signs.toml", "The label-free detectors"),
    Resource("recipe", "bundled", f"{__name__}:recipes/bundled.toml", "The default model's recipe"),
    Resource("model", "bundled", f"{__name__}:bundled.model", "The default model"),
    *(
        Resource("recipe", name, f"{__name__}:recipes/{name}.toml", summary)
        for name, summary in [
            ("ae-trbsmote-gbdt", "An autoencoder, and boosted trees on rows resampled for each"),
            ("smote-pca-grid", "SMOTE, PCA, and the best of five classifiers"),
            ("gan-catboost", "A GAN for each small class, feature selection, and CatBoost"),
        ]
    ),
]


@hookimpl
def botsieve_components() -> list[Component | Resource]:
    kinds = sources, features, samplers, reducers, detectors, sinks, kafka
    return [*(component for kind in kinds for component in kind.COMPONENTS), *RESOURCES]
