"""The rows and flows that the checks use."""

import numpy as np
import pyarrow as pa

from botsieve.arrays import Array
from botsieve.featurizer import Featurizer
from botsieve.inputs import Inputs
from botsieve.registry import Registry
from botsieve.schema import FLOW_COLUMNS
from botsieve.settings import Settings


def sample_rows(
    sizes: tuple[int, ...] = (160, 60, 40), width: int = 6, seed: int = 0
) -> tuple[Array, Array]:
    """Classes of these sizes, which are easy to tell apart and lie between 0 and 1.

    The last column is constant, and the one before it is noise.
    """
    random = np.random.default_rng(seed)
    y = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    X = random.normal(0.3, 0.06, (len(y), width))
    X[:, :-2] += 0.4 * (np.arange(width)[:-2] % len(sizes) == y[:, None])
    X[:, -1] = 0.5
    return X.clip(0, 1).astype(np.float32), y


def sample_flows(count: int = 300) -> pa.Table:
    """Three hosts' calls to five peers. One in ten has no sizes, as in a real log."""
    random = np.random.default_rng(0)
    columns = {
        "start": pa.array(1_767_600_000 + 20 * np.arange(count), pa.timestamp("s", "UTC")),
        "duration": random.exponential(2, count),
        "proto": ["tcp"] * count,
        "src_ip": [f"10.0.0.{n}" for n in random.integers(1, 4, count)],
        "src_port": 50_000 + np.arange(count),
        "dst_ip": [f"198.51.100.{n}" for n in random.integers(1, 6, count)],
        "dst_port": random.choice([80, 443], count),
        "state": random.choice(["SF", "S0"], count),
    }
    unset = np.arange(count) % 10 == 9
    for end in ("src", "dst"):
        packets = random.integers(1, 30, count)
        columns[f"{end}_packets"] = pa.array(packets, mask=unset)
        columns[f"{end}_bytes"] = pa.array(packets * random.integers(40, 1500, count), mask=unset)
    return pa.table(columns)


def placed_flows(count: int, registry: Registry) -> pa.RecordBatch:
    """Those flows as a detector is given them."""
    featurizer = Featurizer([], (), registry)
    with Inputs(Settings(threads=1), registry) as inputs:
        batches, _ = inputs.open(sample_flows(count), featurizer.wanted(optional=FLOW_COLUMNS))
        return featurizer.transform(pa.concat_batches(list(batches))).flows
