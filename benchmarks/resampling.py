"""T-RBSMOTE in every boosting round, against the same loop over imbalanced-learn.

Both sides are the `gbdt` detector on one thread, and differ only in who resamples. botsieve's 300
rounds are all run. The library's first few are timed, and the rest is extrapolated. Accuracy is
compared after those few rounds, on held-out rows.
"""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from imblearn.over_sampling import SMOTE, BorderlineSMOTE
from imblearn.under_sampling import TomekLinks
from sklearn.datasets import make_classification
from sklearn.metrics import f1_score

import botsieve
import timing
from botsieve.arrays import Array
from botsieve_plugins.detectors.gbdt import GBDT, Resample
from botsieve_plugins.fitting import class_sizes
from botsieve_plugins.reducers.cleaning import Fill, Log, ZScore
from botsieve_plugins.reducers.pca import PCA
from botsieve_plugins.samplers.classic import shortfalls
from botsieve_plugins.samplers.trbsmote import TRBSmote

ROWS, HELD_OUT, FEATURES, ROUNDS, LIBRARY_ROUNDS = 300_000, 100_000, 11, 300, 3


def library_rounds(options: TRBSmote, X: Array, y: Array) -> Resample:
    """T-RBSMOTE as one would write it with imbalanced-learn."""

    def resample(chosen: Array, random: np.random.Generator) -> tuple[Array, dict[int, Array]]:
        rows = np.flatnonzero(chosen)
        for code, lacking in shortfalls(class_sizes(y[rows]), options.floor).items():
            spare = np.flatnonzero((y == code) & ~chosen)
            rows = np.union1d(rows, random.choice(spare, min(lacking, len(spare)), replace=False))
        tomek = TomekLinks(sampling_strategy="majority")
        tomek.fit_resample(X[rows], y[rows])
        kept = np.isin(np.arange(len(y)), rows[tomek.sample_indices_])
        lacks = shortfalls(class_sizes(y[kept]), options.ratio)
        return kept, {code: grown(X[kept], y[kept], code, lacks[code], random) for code in lacks}

    def grown(X: Array, y: Array, code: int, lacking: int, random: np.random.Generator) -> Array:
        real, size = len(y), int((y == code).sum())
        common: dict[str, int] = {
            "k_neighbors": options.k_neighbors,
            "random_state": int(random.integers(2**31)),
        }
        while (made := len(y) - real) < lacking:
            goal = {code: size + min(size + 2 * made, lacking)}
            X, y = BorderlineSMOTE(
                sampling_strategy=goal, m_neighbors=options.m_neighbors, **common
            ).fit_resample(X, y)
            if len(y) == real + made:
                break
        X, y = X[real - 1 :], np.append(-1, y[real:])  # SMOTE insists on a second class.
        while 0 < (made := len(y) - 1) < lacking:
            goal = {code: min(size + 2 * made, lacking)}
            X, y = SMOTE(sampling_strategy=goal, **common).fit_resample(X, y)
        return X[1:]

    return resample


def simulated() -> tuple[Array, Array]:
    """Overlapping clouds, with the paper's 5.8% of botnet rows."""
    X, y = make_classification(
        ROWS + HELD_OUT,
        FEATURES,
        n_informative=5,
        n_redundant=6,
        weights=[0.942],
        flip_y=0,
        random_state=0,
    )
    return X.astype(np.float32), y


def write_campus(path: str) -> None:
    """CTU-13 scenario 6: the behaviour features' first components. The bot's calls are 0.9%."""
    log = Path(os.environ["BOTSIEVE_DATA"], "captures/train/ctu13-scenario6.binetflow.gz")
    flows = botsieve.read_flows(log, features="behaviour", local_nets="147.32.0.0/16")
    rows = np.random.default_rng(0).permutation(len(flows))[: ROWS + HELD_OUT]
    names = [one.name for one in botsieve.Registry().get("features", "behaviour").create().features]
    X = np.column_stack([flows[name].to_numpy()[rows] for name in names])
    for step in Fill(), Log(), ZScore(), PCA(FEATURES):
        X = step.fit(X).transform(X)
    is_bot = flows["src_ip"].to_numpy()[rows] == "147.32.84.165"
    np.savez(path, X=X, y=is_bot.astype(np.int64))


def compare(name: str, X: Array, y: Array) -> None:
    X, unseen, y, truth = np.ascontiguousarray(X[:ROWS]), X[ROWS:], y[:ROWS], y[ROWS:]

    def run(who: str, rounds: int, prepare: Callable[[TRBSmote, Array, Array], Resample]) -> float:
        began = time.process_time()
        detector = GBDT(rounds).boost(X, y, prepare(TRBSmote(), X, y))
        seconds = time.process_time() - began
        found = detector.predict_proba(unseen).argmax(axis=1)
        figures = (found == truth).mean(), f1_score(truth, found), found[truth == 0].mean()
        print(f"| {name} | {who} | {rounds} | {seconds:.1f} s", end=" ")
        print("| {:.2%} | {:.3f} | {:.2%} |".format(*figures), flush=True)
        return seconds

    theirs = run("imbalanced-learn", LIBRARY_ROUNDS, library_rounds) * ROUNDS / LIBRARY_ROUNDS
    run("botsieve", LIBRARY_ROUNDS, TRBSmote.for_rounds)
    ours = run("botsieve", ROUNDS, TRBSmote.for_rounds)
    print(f"| {name} | imbalanced-learn, extrapolated | {ROUNDS} | {theirs:,.0f} s | | | |")
    what = f"T-RBSMOTE in each tree, against imbalanced-learn (extrapolated): {name}"
    timing.target(what, f"{theirs / ours:.0f}x", "20x, aiming at 100x", theirs / ours >= 20)


def main() -> None:
    print("| Data | Resampled by | Rounds | CPU time | Accuracy | F1 | False positives |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    X, y = simulated()
    GBDT(2).fit(X[:2000], y[:2000])  # Compiling is not part of the comparison.
    compare("Simulated", X, y)
    compare("CTU-13 scenario 6", **np.load(timing.built("resampling-campus.npz", "resampling.py")))


if __name__ == "__main__":
    write_campus(sys.argv[1]) if sys.argv[1:] else main()
