"""How fast tables are scored. Usage: tables.py

First a million flows as a Zeek log and as its exports. Then half a million rows of CICIDS2017
(the web excerpt, repeated), beside the script that a user would write with pandas and XGBoost.
Both write each row's score, from 100 rounds of depth 6 for each of 4 classes.
"""

import gzip
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from timing import BOTSIEVE, FOLDER, built, header, side_by_side

REPEATS = 70
_IDENTIFIERS = ["Flow ID", "Source IP", "Source Port", "Destination IP", "Timestamp", "Label"]


def _read(path: str | Path) -> tuple[Any, Any]:
    import numpy as np
    import pandas as pd

    frame = pd.read_csv(path)
    return frame.drop(columns=_IDENTIFIERS).replace([np.inf, -np.inf], np.nan), frame["Label"]


def baseline(model: str, path: str, output: str) -> None:
    import pandas as pd
    import xgboost

    (classifier := xgboost.XGBClassifier()).load_model(model)
    pd.DataFrame({"score": 1 - classifier.predict_proba(_read(path)[0])[:, 0]}).to_csv(output)


def build(kind: str, output: str) -> None:
    excerpt = Path(os.environ["BOTSIEVE_DATA"], "papers/cicids2017-web/web_attacks_balanced.csv.gz")
    if kind == "dataset":
        header, _, rows = gzip.decompress(excerpt.read_bytes()).partition(b"\n")
        Path(output).write_bytes(header + b"\n" + rows * REPEATS)
    elif kind == "booster":
        import xgboost

        X, labels = _read(excerpt)
        xgboost.XGBClassifier().fit(X, labels.factorize(sort=True)[0]).save_model(output)
    elif kind == "model":
        options = "--label", "Label", "--recipe", "xgboost", "-o", output
        subprocess.run([BOTSIEVE, "train", excerpt, *options], check=True)
    else:
        log = built("million.log", "formats.py")
        subprocess.run([BOTSIEVE, "flows", log, "-o", output], check=True)


def main() -> None:
    flows = {"Zeek TSV": built("million.log", "formats.py")} | {
        f"export, {kind}": built(f"million.{kind}", "tables.py", "export")
        for kind in ("csv", "parquet")
    }
    rows, model, booster = (
        built(name, "tables.py", name.partition(".")[0])
        for name in ("dataset.csv", "model.model", "booster.json")
    )
    scores = FOLDER / "dataset-scores.csv"
    header("`score`")
    side_by_side({name: [BOTSIEVE, "score", path] for name, path in flows.items()})
    side_by_side(
        {
            "dataset, botsieve": [BOTSIEVE, "score", rows, "--model", model, "--verdicts", scores],
            "dataset, pandas and XGBoost": [sys.executable, __file__, booster, rows, scores],
        }
    )


if __name__ == "__main__":
    job: Any = {0: main, 2: build, 3: baseline}[len(sys.argv) - 1]
    job(*sys.argv[1:])
