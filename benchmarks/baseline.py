"""The script that a user would write instead of botsieve: zat, eight columns and XGBoost.

Usage: baseline.py train MODEL, or baseline.py tsv|json MODEL LOG
"""

import sys
from typing import Any

import numpy as np
import xgboost

COLUMNS = [
    "duration", "id.resp_p", "orig_bytes", "resp_bytes", "orig_pkts", "resp_pkts",
    "orig_ip_bytes", "resp_ip_bytes",
]  # fmt: skip


def read(style: str, path: str) -> tuple[Any, Any]:
    if style == "json":
        from zat.json_log_to_dataframe import JSONLogToDataFrame

        frame = JSONLogToDataFrame().create_dataframe(path)
    else:
        from zat.log_to_dataframe import LogToDataFrame

        frame = LogToDataFrame().create_dataframe(path, usecols=[*COLUMNS, "id.orig_h"])
        frame["duration"] = frame["duration"].dt.total_seconds()
    return frame, frame[COLUMNS].to_numpy(np.float32, na_value=np.nan)


def train(model: str) -> None:
    import gzip
    import os
    import tempfile
    from pathlib import Path

    matrices, labels = [], []
    for path in sorted(Path(os.environ["BOTSIEVE_DATA"], "captures/train").glob("*.conn.log.gz")):
        with tempfile.NamedTemporaryFile() as plain:
            plain.write(gzip.decompress(path.read_bytes()))
            plain.flush()
            matrices.append(read("tsv", plain.name)[1])
        labels += ["normal" not in path.name] * len(matrices[-1])
    classifier = xgboost.XGBClassifier(n_estimators=100, max_depth=6)
    classifier.fit(np.vstack(matrices), labels).save_model(model)


def score(style: str, model: str, path: str) -> None:
    classifier = xgboost.XGBClassifier()
    classifier.load_model(model)
    frame, X = read(style, path)
    frame["score"] = classifier.predict_proba(X)[:, 1]
    print(frame.groupby("id.orig_h", observed=True)["score"].mean().nlargest(20))


if __name__ == "__main__":
    if sys.argv[1] == "train":
        train(sys.argv[2])
    else:
        score(*sys.argv[1:])
