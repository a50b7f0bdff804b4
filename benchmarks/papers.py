"""Measures the published methods beside plain XGBoost, and rewrites the tables in docs/papers.md.

Usage: papers.py [RECIPE...]. It needs BOTSIEVE_DATA, and about 25 minutes of one core. With
recipes named, only those are measured again; the others' cells come from build/bench/papers.
"""

import gzip
import hashlib
import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import tomli_w

import botsieve
from botsieve.recipe import Recipe, load_recipe, recipe_document

ROOT = Path(__file__).parent.parent
FOLDER = Path(os.environ.get("BOTSIEVE_BENCH", ROOT / "build" / "bench"), "papers")
DATA = Path(os.environ.get("BOTSIEVE_DATA", ""))
CICIDS, NBAIOT = DATA / "papers/cicids2017-relabelled", DATA / "papers/nbaiot"
CLAIMS = {
    "xgboost": "",
    "ae-trbsmote-gbdt": "99.2% on ISCX-Bot-2014",
    "smote-pca-grid": "97.4 to 98.8% on CIDDS-001",
    "lstm-ae-xgboost": "None in the text at hand",
    "gan-catboost": "97.96% on CICIDS2017",
    "sequential-cfs": "About 99% on N-BaIoT",
}
REDUCERS = ("ae", "pca", "lstm-ae", "variance-pearson")
FAMILIES = {
    "dos": "DoS|Heartbleed",
    "password guessing": "Patator",
    "scans and infiltration": "Portscan|Infiltration",
    "web": "Web Attack",
    "botnet": "Botnet",
}
CTU = {"label": "Label", "local_nets": "147.32.0.0/16"}
Cell = dict[str, Any]
MEASURED: set[Path] = set()
"""In this run. Several tables show one cell."""


def variants(recipe: Recipe) -> Iterator[tuple[str, Recipe]]:
    """As it is, and without each part. Fillers, scalers and calibration stay."""
    yield recipe.name, recipe
    recipe = replace(recipe, training=replace(recipe.training, calibrate=recipe.calibrates))
    for title, steps, inside in (
        ("sampler", [s for s in recipe.steps if not s.sampler], {"gbdt": {"sampler": ""}}),
        (
            "reducer",
            [s for s in recipe.steps if s.name not in REDUCERS],
            {"sequential": {"selection": False}},
        ),
    ):
        own: dict[str, Any] = inside
        detectors = [replace(d, options=d.options | own.get(d.name, {})) for d in recipe.detectors]
        if (plainer := replace(recipe, steps=steps, detectors=detectors)) != recipe:
            yield f"without its {title}", plainer


@cache
def cicids_sample() -> pd.DataFrame:
    """All the benign rows, and up to 200 of each attack."""
    frames = [pd.read_csv(path) for path in sorted(CICIDS.iterdir())]
    sizes = [len(f) if f["Label"][0] == "BENIGN" else min(len(f), 200) for f in frames]
    return pd.concat([f.sample(n, random_state=0) for f, n in zip(frames, sizes, strict=True)])


def random_split(recipe: Path) -> Cell:
    return botsieve.evaluate(CICIDS, recipe=recipe, label="Label", split="random")


def five_splits(recipe: Path) -> Cell:
    return botsieve.evaluate(CICIDS, recipe=recipe, label="Label", split="random", seeds=5)


def unseen_families(recipe: Path) -> Cell:
    frame = cicids_sample().copy()
    for family, pattern in FAMILIES.items():
        frame.loc[frame["Label"].str.contains(pattern), "Label"] = family
    return botsieve.evaluate(frame, recipe=recipe, label="Label", split="family")


def saved(recipe: Path, first: Any, second: Any, **options: Any) -> Cell:
    """Train on `first`, and measure the model's file on `second`."""
    model = recipe.with_suffix(".model")
    botsieve.train(first, recipe=recipe, output=model, **options)
    report = botsieve.evaluate(second, models=model, **options)
    options.pop("label")
    began = time.process_time()
    flows = botsieve.score(second, models=model, threads=1, **options).summary.flows
    return report | {"rate": flows / (time.process_time() - began)}


def nbaiot(recipe: Path) -> Cell:
    """A seeded 70% of each file, and the rest."""
    for path in NBAIOT.iterdir():
        rows = pd.read_csv(path).drop_duplicates().sample(frac=1, random_state=0)
        for side, part in enumerate((rows[: len(rows) * 7 // 10], rows[len(rows) * 7 // 10 :])):
            (folder := FOLDER / f"nbaiot-{side}").mkdir(exist_ok=True)
            part.to_csv(folder / path.stem, index=False)
    return saved(recipe, FOLDER / "nbaiot-0", FOLDER / "nbaiot-1", label="Normal")


def ctu13(recipe: Path) -> Cell:
    first, second = (FOLDER / f"ctu13-{side}.binetflow" for side in (0, 1))
    with gzip.open(DATA / "captures/train/ctu13-scenario6.binetflow.gz", "rt") as log:
        header = next(log)
        for path in (first, second):
            path.write_text(header + "".join(islice(log, 100_000)))
    report = saved(recipe, first, second, **CTU)
    return report | {"f1": list(report["classes"].values())[1]["f1"]}


def sensors(recipe: Path) -> Cell:
    """One capture of each family and a clean one, and then four others."""
    first, second = (
        [next(DATA.glob(f"captures/train/ctu-*-{number}[-.]*")) for number in numbers]
        for numbers in (("238-1", "128-1", "140-1", "20"), ("240-1", "128-2", "141-1", "21"))
    )
    botsieve.train(first, recipe=recipe, output=(model := recipe.with_suffix(".model")))
    return botsieve.evaluate(second, models=model, by="row")


def tuning(recipe: Path) -> Cell:
    output = recipe.with_suffix(".tuned")
    botsieve.tune(CICIDS, recipe=recipe, output=output, label="Label", split="random")
    return {"text": output.read_text()}


def cell(measure: Callable[[Path], Cell], recipe: Recipe, wanted: bool) -> Cell:
    """Empty if it is neither kept nor wanted."""
    if measure is not random_split and recipe.search.in_training:
        recipe = replace(recipe, search=replace(recipe.search, folds=3, rows=1500, candidates=3))
    text = tomli_w.dumps(recipe_document(replace(recipe, name="", description="")))
    stem = FOLDER / f"{measure.__name__}-{hashlib.sha256(text.encode()).hexdigest()[:12]}"
    if wanted and stem not in MEASURED:
        MEASURED.add(stem)
        stem.with_suffix(".toml").write_text(text)
        began = time.process_time()
        found = measure(stem.with_suffix(".toml")) | {"cpu": time.process_time() - began}
        stem.with_suffix(".json").write_text(json.dumps(found))
        print(f"{recipe.name}, {measure.__name__}: {found['cpu']:.0f} s", file=sys.stderr)
    kept = stem.with_suffix(".json")
    return json.loads(kept.read_text()) if kept.exists() else {}


def line(*cells: tuple[Cell, str]) -> str:
    """Each template's columns, or dashes for a cell that is not measured."""
    texts = (t.format_map(c) if c else re.sub(r"[^|]+", " - ", t).strip() for c, t in cells)
    return " | ".join(texts)


def tables(chosen: list[str]) -> dict[str, list[str]]:
    registry = botsieve.Registry()
    rows: dict[str, list[str]] = {"methods": [], "saved": [], "tuning": [], "sensors": []}
    scores = "{accuracy:.2%} | {macro_f1:.3f} | {false_positive_rate:.2%}"
    for name, claim in CLAIMS.items():
        if name not in registry.names("recipe"):
            continue
        recipe, wanted = load_recipe(name, registry), name in chosen
        for title, variant in variants(recipe):
            mixed, unseen = (cell(way, variant, wanted) for way in (random_split, unseen_families))
            figures = line(
                (mixed, scores), (unseen, "{detection_rate:.1%} | {false_positive_rate:.2%}")
            )
            first = f"`{name}` | {claim}" if variant is recipe else f"&emsp;{title} | "
            rows["methods"].append(f"| {first} | {figures} |")
        cost = "{cpu:.0f} s | {times[rows_per_cpu_second]:,}"
        flows = "{f1:.3f} | {false_positive_rate:.3%} | {rate:,.0f}"
        figures = line(
            (cell(random_split, recipe, wanted), cost),
            (cell(nbaiot, recipe, wanted), "{accuracy:.2%} | {false_positive_rate:.2%}"),
            (cell(ctu13, recipe, wanted), flows),
        )
        rows["saved"].append(f"| `{name}` | {figures} |")
        if name in ("xgboost", "lstm-ae-xgboost"):
            naming = replace(recipe, training=replace(recipe.training, families=True))
            recalls = (f"{{classes[{n}][recall]:.1%}}" for n in ("trickbot", "miuref", "bunitu"))
            template = " | ".join([*recalls, "{false_positive_rate:.1%}"])
            rows["sensors"].append(
                f"| `{name}` | {line((cell(sensors, naming, wanted), template))} |"
            )
    plain, wanted = load_recipe("xgboost", registry), "xgboost" in chosen
    if found := cell(tuning, plain, wanted):
        (path := FOLDER / "xgboost-tuned.toml").write_text(found["text"])
        spread = "{macro_f1:.3f} ± {spread[macro_f1][std]:.3f}"
        for recipe in (plain, load_recipe(path, registry)):
            one, five = (cell(way, recipe, wanted) for way in (random_split, five_splits))
            options = ", ".join(f"`{k} = {v}`" for k, v in recipe.detectors[0].options.items())
            rows["tuning"].append(
                f"| {options or 'As it is'} | {line((one, scores), (five, spread))} |"
            )
    return rows


def main() -> None:
    if not CICIDS.is_dir():
        raise SystemExit("Set BOTSIEVE_DATA to the folder that holds papers/ (see docs/data.md).")
    FOLDER.mkdir(parents=True, exist_ok=True)
    page = ROOT / "docs" / "papers.md"
    text = page.read_text()
    for name, rows in tables(sys.argv[1:] or list(CLAIMS)).items():
        print(body := "".join(f"{row}\n" for row in rows))
        table = re.search(rf"<!-- {name} -->\n\n(?:\|.*\n){{2}}((?:\|.*\n)*)", text)
        if not table:
            raise SystemExit(f"{page} has no table under <!-- {name} -->")
        text = text[: table.start(1)] + body + text[table.end(1) :]
    page.write_text(text)


if __name__ == "__main__":
    main()
