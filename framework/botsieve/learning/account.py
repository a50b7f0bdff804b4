"""What each step and detector did in the fitting, as JSON values."""

import logging
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from botsieve.arrays import Array
from botsieve.learning.dataset import row_keys
from botsieve.model import Part

log = logging.getLogger(__name__)
Account = dict[str, Any]
_MAX_IMPORTANCES, _MAX_LOSSES, _MAX_COMPARED, _MAX_POINTS = 15, 100, 2000, 200


def rounded(values: Any) -> Any:
    """Small enough for a report, and valid JSON."""
    if np.ndim(values):
        return [rounded(value) for value in values]
    return float(f"{np.nan_to_num(values):.4g}")


def part_account(part: Part, names: Sequence[str], classes: Sequence[str]) -> Account:
    def named(match: re.Match[str]) -> str:
        return f"class {classes[code]!r}" if (code := int(match[1])) < len(classes) else match[0]

    account: Account = {"kind": part.entry.declared.kind, "name": part.entry.declared.name}
    with part.entry.running():
        for key in ("notes", "choices"):
            if lines := getattr(part.component, f"{key}_", ()):
                account[key] = [re.sub(r"\bclass (\d+)\b", named, line) for line in lines]
        weights = np.asarray(getattr(part.component, "feature_importances_", ()), np.float64)
        if weights.shape == (len(names),):
            first = np.argsort(-weights, kind="stable")[:_MAX_IMPORTANCES]
            account["importances"] = {names[at]: rounded(weights[at]) for at in first}
        if len(losses := np.asarray(getattr(part.component, "loss_curve_", ()), np.float64)):
            account["losses"] = rounded(losses[:: -(-len(losses) // _MAX_LOSSES)])
    return account


def warn_of_notes(accounts: Iterable[Account]) -> None:
    notes = (f"{a['kind']} {a['name']!r}: {note}" for a in accounts for note in a.get("notes", ()))
    for note in dict.fromkeys(notes):
        log.warning("%s", note)


def compare_generated(
    before: tuple[Array, Array], after: tuple[Array, Array], names: list[str], classes: list[str]
) -> dict[str, Account]:
    """For each class, a sampler's rows that copy no real one, beside the real ones."""
    from scipy.stats import ks_2samp

    new, compared = ~np.isin(row_keys(after[0]), row_keys(before[0])), {}
    for code in np.unique(after[1][new]).tolist():
        real, made = before[0][before[1] == code], after[0][new & (after[1] == code)]
        counts = {"real_rows": len(real), "generated_rows": len(made)}
        real, made = (np.nan_to_num(_sample(rows, _MAX_COMPARED)) for rows in (real, made))
        with np.errstate(all="ignore"):  # Only the p-value, which is not used, can go wrong.
            distances = ks_2samp(real, made, method="asymp").statistic
        worst = int(distances.argmax())
        shares = np.linspace(0, 1, 41)
        compared[classes[code]] = counts | {
            "mean_distance": rounded(distances.mean()),
            "worst_distance": rounded(distances[worst]),
            "worst_column": names[worst],
            "quantiles": [rounded(np.quantile(rows[:, worst], shares)) for rows in (real, made)],
            "points": _projected(real, made),
        }
    return compared


def _sample(rows: Array, most: int) -> Array:
    return rows[np.random.default_rng(0).permutation(len(rows))[:most]].astype(np.float64)


def _projected(real: Array, made: Array) -> list[Any]:
    """Both on the real rows' first two principal components."""
    mean, spread = real.mean(axis=0), real.std(axis=0)
    spread[spread < 1e-9] = np.inf
    axes = np.zeros((2, real.shape[1]))
    found = np.linalg.svd((real - mean) / spread, full_matrices=False)[2][:2]
    axes[: len(found)] = found
    return [rounded((rows[:_MAX_POINTS] - mean) / spread @ axes.T) for rows in (real, made)]
