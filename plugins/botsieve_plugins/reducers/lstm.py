"""An LSTM autoencoder over each host's last flows."""

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np

from botsieve.arrays import Array
from botsieve.sequences import sequence_layout
from botsieve_plugins.dense import affine, sigmoid
from botsieve_plugins.fitting import bounded, complete, require

_NAME = "reducer 'lstm-ae'"
_ROWS_AT_ONCE = 1024


class LSTMAutoencoder:
    """The feature extractor of "Simultaneous botnet attack detection using long short term
    memory-based autoencoder and XGBoost classifier", section 3.4.

    One LSTM layer reads a sequence, and its last state is the code. The decoder is given that code
    at every step, and has to give the sequence back. The paper stops at the repeat vector; a second
    such layer and a linear one follow it here, as is usual. It names no learning rate, so that is
    Adam's usual one. Gradients are clipped, since a ReLU cell has no bound of its own.

    The sequences come from a feature set's `sequence` option. Without it, each has one step.
    """

    def __init__(
        self,
        units: int = 32,
        activation: Literal["relu", "tanh"] = "relu",
        epochs: int = 10,
        batch_size: int = 256,
        learning_rate: float = 0.001,
        device: str = "auto",
        random_state: int = 0,
    ) -> None:
        require(
            1 <= units <= 1024 and min(epochs, batch_size, learning_rate) > 0,
            _NAME,
            "units must be from 1 to 1,024, and epochs, batch_size and learning_rate above 0",
        )
        self.units = units
        self.activation = activation
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.device = device
        self.random_state = random_state

    def fit(
        self, X: Array, y: Array | None = None, feature_names: Sequence[str] | None = None
    ) -> Self:
        from botsieve_plugins.reducers.lstm_network import train

        self.layout_ = sequence_layout(feature_names or list(map(str, range(X.shape[1]))))
        require(self.layout_.size, _NAME, "the steps before it left no feature of the present flow")
        self.weights_, self.bias_, self.loss_curve_ = train(
            complete(X, _NAME)[:, self.layout_], self
        )
        return self

    def get_feature_names_out(self, names: Sequence[str]) -> list[str]:
        return [f"code {unit + 1}" for unit in range(self.units)]

    def transform(self, X: Array) -> Array:
        codes = np.empty((self.units, len(X)), np.float32)
        with np.errstate(over="ignore", invalid="ignore"):
            for first in range(0, len(X), _ROWS_AT_ONCE):
                rows = slice(first, first + _ROWS_AT_ONCE)
                codes[:, rows] = self._encode(bounded(X[rows]).T)
        return bounded(codes.T)

    def _encode(self, columns: Array) -> Array:
        def active(values: Array) -> Array:
            return np.tanh(values) if self.activation == "tanh" else np.maximum(values, 0)

        state = cell = np.zeros((self.units, columns.shape[1]), np.float32)
        for step, features in enumerate(self.layout_):
            given = np.vstack([columns[features], state]) if step else columns[features]
            sums = affine(given.T, self.weights_[:, : len(given)], self.bias_).T
            enter, forget, leave = np.split(sigmoid(sums[: 3 * self.units]), 3)
            cell = forget * cell + enter * active(sums[3 * self.units :])
            state = leave * active(cell)
        return state
