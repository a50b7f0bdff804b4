"""A detector that trains its own torch network.

It keeps the weights as arrays, which a model file can hold, and so scores without torch.
"""

from typing import Self

import numpy as np

from botsieve import Component, hookimpl


class Network:
    def __init__(self, units: int = 32, steps: int = 300, random_state: int = 0) -> None:
        self.units, self.steps, self.random_state = units, steps, random_state

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        import torch
        from torch import nn

        rows, labels = torch.tensor(X, dtype=torch.float32), torch.tensor(y, dtype=torch.int64)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self.random_state)
            hidden, last = nn.Linear(X.shape[1], self.units), nn.Linear(self.units, y.max() + 1)
            network = nn.Sequential(hidden, nn.ReLU(), last)
            optimiser = torch.optim.Adam(network.parameters(), lr=0.01)
            for batch in torch.randint(len(y), (self.steps, 256)):
                optimiser.zero_grad()
                torch.autograd.backward(
                    nn.functional.cross_entropy(network(rows[batch]), labels[batch])
                )
                optimiser.step()
        self.weights_ = [weight.detach().numpy() for weight in network.parameters()]
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        first, first_bias, second, second_bias = self.weights_
        margins = np.maximum(X.astype(float) @ first.T + first_bias, 0) @ second.T + second_bias
        odds = np.exp(margins - margins.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))


@hookimpl
def botsieve_components() -> list[Component]:
    target = f"{__name__}:Network"
    return [Component("detector", "network", target, "A small network", "neural", fit_only=True)]
