"""New rows for each small class from its own GAN, after the GAN and CatBoost paper."""

import math

import numpy as np

from botsieve.arrays import Array
from botsieve_plugins.fitting import class_sizes, complete, require
from botsieve_plugins.samplers.classic import with_rows

_NAME = "sampler 'gan'"


class GAN:
    """Raises each class to `rows`, or to the size of the largest class if that is less.

    The options from `epochs` to `critic_steps` are the paper's. They are those of a Wasserstein
    GAN, which this is, though the paper's formulas show the original loss. It gives no layers and
    no peaks. Here the noise is a mixture with a peak on each of the class's k-means clusters, and
    the generator learns how to move it.

    Thirty epochs of a class of 11 rows are 30 updates, so training takes at least `min_steps`;
    0 is as published. The networks see each value's rank within its class, and not the value.
    That copes with long tails, and keeps new rows within the class's range in every column.
    """

    def __init__(
        self,
        rows: int = 5000,
        epochs: int = 30,
        batch_size: int = 128,
        learning_rate: float = 0.0002,
        clip: float = 0.1,
        critic_steps: int = 5,
        min_steps: int = 500,
        peaks: int = 8,
        hidden_units: int = 64,
        device: str = "auto",
        random_state: int = 0,
    ) -> None:
        require(
            min(rows, batch_size, learning_rate, clip, critic_steps, peaks, hidden_units) > 0
            and min(epochs, min_steps) >= 0,
            _NAME,
            "epochs and min_steps must be at least 0, and the other numbers above 0",
        )
        self.rows = rows
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.clip = clip
        self.critic_steps = critic_steps
        self.min_steps = min_steps
        self.peaks = peaks
        self.hidden_units = hidden_units
        self.device = device
        self.random_state = random_state

    def fit_resample(self, X: Array, y: Array) -> tuple[Array, Array]:
        from botsieve_plugins import neural
        from botsieve_plugins.samplers.adversaries import Adversaries

        X, sizes = complete(X, _NAME), class_sizes(y)
        goal = min(self.rows, max(sizes.values()))
        real = {code: X[y == code] for code, size in sizes.items() if size < goal}
        if not real:
            return X, y
        largest = max(map(len, real.values()))
        steps = max(self.min_steps, self.epochs * math.ceil(largest / self.batch_size))
        with neural.training(self.device, self.random_state) as device:
            networks = Adversaries(self, [_ranks(rows) for rows in real.values()], device)
            self.loss_curve_ = [networks.step() for _ in range(steps)]
            made = networks.generate(goal)
        new = {
            code: _values(ranks[: goal - len(rows)], rows)
            for (code, rows), ranks in zip(real.items(), made, strict=True)
        }
        return with_rows(X, y, new)


def _ranks(X: Array) -> Array:
    """From -1 to 1 in each column. Equal values share the middle of their ranks."""
    from scipy.stats import rankdata

    return np.asarray((2 * rankdata(X, axis=0) - 1) / len(X) - 1, np.float32)


def _values(ranks: Array, real: Array) -> Array:
    """The reverse of `_ranks`. A column of two values, such as a flag, gets no third."""
    columns = []
    for own, known in zip(ranks.T, np.sort(real, axis=0).T, strict=True):
        places = ((own + 1) * len(known) - 1) / 2
        if len(np.unique(known)) <= 2:
            places = places.round()
        columns.append(np.interp(places, np.arange(len(known)), known))
    return np.array(columns, np.float32).T
