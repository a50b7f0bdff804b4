"""Options that make the slow learners quick, for tests that are not about accuracy."""

from dataclasses import replace

import tomli_w

from botsieve import Registry
from botsieve.recipe import load_recipe, recipe_document

QUICK = {
    "gan": {"rows": 100, "epochs": 1, "min_steps": 2},
    "ae": {"epochs": 30, "learning_rate": 0.02},
    "lstm-ae": {"epochs": 2},
    "gbdt": {"n_estimators": 5, "learning_rate": 0.5},
    "catboost": {"iterations": 5},
    "xgboost": {"n_estimators": 5},
    "sequential": {"learners": ["naive-bayes", "tree"]},
}


def quick_recipe(name, folder):
    recipe = load_recipe(name, Registry())
    steps, detectors = (
        [replace(part, options=part.options | QUICK.get(part.name, {})) for part in parts]
        for parts in (recipe.steps, recipe.detectors)
    )
    search = replace(recipe.search, folds=2, rows=300, candidates=1)
    recipe = replace(recipe, steps=steps, detectors=detectors, search=search)
    (path := folder / f"{name}.toml").write_text(tomli_w.dumps(recipe_document(recipe)))
    return path
