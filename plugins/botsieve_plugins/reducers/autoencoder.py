"""The dense autoencoder of the autoencoder and GBDT paper."""

from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING, Literal, Self

import numpy as np

from botsieve.arrays import Array
from botsieve_plugins.dense import affine, sigmoid
from botsieve_plugins.fitting import at_most, bounded, complete, require
from botsieve_plugins.reducers.cleaning import MinMax

if TYPE_CHECKING:
    from torch import nn

_NAME = "reducer 'ae'"
_PROGRESS = 0.002
"""An epoch counts as progress if it lowers the error by this share."""


class Autoencoder:
    """Three sigmoid hidden layers, the middle one the code, trained on cross-entropy.

    Training stops once `patience` epochs bring no progress on a tenth of the rows that is held
    out, and keeps the best weights. Cross-entropy needs values from 0 to 1, so columns are scaled
    to that if they are not. A feature's importance is the length of its input weights, times its
    spread: a constant column keeps its random first weights, which mean nothing.

    The paper does not give the outer layers' width. Its `optimiser = "sgd"`, `batch_size = 4`,
    `initial_spread = 0.01` and `patience = 50` are many times slower and learn less than these
    defaults. An `initial_spread` of 0 is Glorot's rule.
    """

    def __init__(
        self,
        code_units: int = 11,
        hidden_units: int = 64,
        epochs: int = 200,
        patience: int = 10,
        batch_size: int = 256,
        optimiser: Literal["adam", "sgd"] = "adam",
        learning_rate: float = 0.01,
        initial_spread: float = 0.0,
        max_rows: int = 50_000,
        device: str = "auto",
        random_state: int = 0,
    ) -> None:
        require(
            min(code_units, hidden_units, epochs, patience, batch_size, learning_rate) > 0,
            _NAME,
            "units, epochs, patience, batch_size and learning_rate must be above 0",
        )
        require(min(initial_spread, max_rows) >= 0, _NAME, "initial_spread and max_rows start at 0")
        self.code_units = code_units
        self.hidden_units = hidden_units
        self.epochs = epochs
        self.patience = patience
        self.batch_size = batch_size
        self.optimiser = optimiser
        self.learning_rate = learning_rate
        self.initial_spread = initial_spread
        self.max_rows = max_rows
        self.device = device
        self.random_state = random_state

    def fit(self, X: Array, y: Array) -> Self:
        X = complete(X, _NAME)[at_most(self.max_rows, y, self.random_state)]
        scaler = MinMax().fit(X)
        X = scaler.transform(X).clip(0, 1)
        self.origin_, self.scale_ = scaler.origin_, scaler.scale_
        weights = self._train(np.random.default_rng(self.random_state).permutation(X))
        self.layers_ = [(weights[f"{n}.weight"], weights[f"{n}.bias"]) for n in (0, 2)]
        pull = np.linalg.norm(weights["0.weight"], axis=0) * X.std(axis=0)
        self.feature_importances_ = pull / (pull.sum() or 1)
        return self

    def _network(self, features: int) -> nn.Module:
        from torch import nn

        hidden, code = self.hidden_units, self.code_units
        network = nn.Sequential()
        for shape in (features, hidden), (hidden, code), (code, hidden), (hidden, features):
            layer = nn.Linear(*shape)
            nn.init.normal_(layer.weight, std=self.initial_spread or (2 / sum(shape)) ** 0.5)
            nn.init.zeros_(layer.bias)
            network.extend([layer, nn.Sigmoid()])
        del network[-1]  # The loss applies the output's sigmoid.
        return network

    def _train(self, X: Array) -> dict[str, Array]:
        import torch
        from torch.nn.functional import binary_cross_entropy, binary_cross_entropy_with_logits

        from botsieve_plugins import neural

        with neural.training(self.device, self.random_state) as device:
            network = self._network(X.shape[1]).to(device)
            rows = neural.tensor(X, device)
            held = rows[: len(X) // 10] if len(X) >= 100 else rows
            rows = rows[len(held) % len(rows) :]

            def loss(batch: torch.Tensor) -> torch.Tensor:
                return binary_cross_entropy_with_logits(network(batch), batch).mul(X.shape[1])

            # A perfect copy still has this loss, beside which real progress would look small.
            floor = binary_cross_entropy(held, held).item() * X.shape[1]
            kind = torch.optim.Adam if self.optimiser == "adam" else torch.optim.SGD
            optimiser = kind(network.parameters(), self.learning_rate, fused=True)
            schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, self.epochs)
            self.loss_curve_: list[float] = []
            best, least, waited = neural.weights(network), np.inf, 0
            for _ in islice(neural.descend(optimiser, loss, rows, self.batch_size), self.epochs):
                schedule.step()
                with torch.no_grad():
                    self.loss_curve_.append(error := loss(held).item() - floor)
                if error < least * (1 - _PROGRESS):
                    best, least, waited = neural.weights(network), error, 0
                elif (waited := waited + 1) == self.patience:
                    break
        return best

    def transform(self, X: Array) -> Array:
        X = bounded((bounded(X) - self.origin_) / self.scale_)
        for weights, bias in self.layers_:
            X = sigmoid(affine(X, weights, bias))
        return X

    def get_feature_names_out(self, names: Sequence[str]) -> list[str]:
        return [f"code{n}" for n in range(self.code_units)]
