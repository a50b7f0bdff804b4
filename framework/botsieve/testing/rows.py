"""The rows that the checks use."""

import numpy as np

from botsieve.arrays import Array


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
