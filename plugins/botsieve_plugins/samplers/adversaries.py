"""The `gan` sampler's networks. Importing this module imports torch.

Each class has its own generator and critic. Their weights are stacked, so that one call trains
all classes: on networks this small, the calls cost more than the arithmetic.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import torch
from sklearn.cluster import KMeans
from torch import Tensor, nn
from torch.nn.functional import embedding, leaky_relu

from botsieve.arrays import Array
from botsieve_plugins.neural import tensor

if TYPE_CHECKING:
    from botsieve_plugins.samplers.gan import GAN

_ROWS_PER_PEAK = 4


class Stack(nn.Module):
    """Separate fully connected networks, from `(networks, rows, inputs)` to the like."""

    def __init__(self, networks: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.weights = nn.ParameterList(
            (2 * torch.rand(networks, inputs, outputs) - 1) / inputs**0.5
            for inputs, outputs in pairwise(widths)
        )
        self.biases = nn.ParameterList(torch.zeros(networks, 1, width) for width in widths[1:])

    def forward(self, rows: Tensor) -> Tensor:
        for layer, (weights, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            rows = torch.baddbmm(bias, leaky_relu(rows, 0.2) if layer else rows, weights)
        return rows


def _peaks(rows: Array, most: int, seed: int) -> tuple[Array, Array]:
    """For each row, the mean and spread of its cluster. Drawing a row so draws a peak."""
    count = max(min(most, len(np.unique(rows, axis=0)) // _ROWS_PER_PEAK), 1)
    labels = KMeans(count, n_init=1, random_state=seed).fit_predict(rows.astype(np.float64))
    means, spreads = np.empty_like(rows), np.empty_like(rows)
    for members in (labels == label for label in np.unique(labels)):
        means[members], spreads[members] = rows[members].mean(axis=0), rows[members].std(axis=0)
    return means, spreads


class Adversaries:
    def __init__(self, options: GAN, classes: Sequence[Array], device: torch.device) -> None:
        self._options, self._device = options, device
        peaks = [_peaks(rows, options.peaks, options.random_state) for rows in classes]
        self._real, self._means, self._spreads = (
            tensor(np.concatenate(parts), device) for parts in (classes, *zip(*peaks, strict=True))
        )
        self._sizes = torch.tensor([[len(rows)] for rows in classes], device=device)
        self._starts = self._sizes.cumsum(0) - self._sizes
        features, hidden = self._real.shape[1], options.hidden_units
        self.generator = Stack(len(classes), [features, hidden, hidden, features]).to(device)
        self.critic = Stack(len(classes), [features, hidden, hidden, 1]).to(device)
        nn.init.zeros_(self.generator.weights[-1])  # It starts by leaving the noise as it is.
        self._generating, self._criticising = (
            torch.optim.RMSprop(network.parameters(), options.learning_rate, foreach=True)
            for network in (self.generator, self.critic)
        )

    def _places(self, count: int) -> Tensor:
        draws = torch.randint(2**31, (len(self._sizes), count), device=self._device)
        return self._starts + draws % self._sizes

    def _fakes(self, count: int) -> Tensor:
        places = self._places(count)
        spreads = embedding(places, self._spreads)
        noise = embedding(places, self._means) + spreads * torch.randn_like(spreads)
        fakes: Tensor = noise + self.generator(noise)
        return fakes

    def step(self) -> float:
        """Update the critics several times and the generators once. Gives the critics' lead."""
        batch, clip = self._options.batch_size, self._options.clip
        with torch.no_grad():
            made = self._fakes(batch * self._options.critic_steps)
        for fakes in torch.split(made, batch, dim=1):
            real = embedding(self._places(batch), self._real)
            scores = self.critic(torch.cat([real, fakes], dim=1))
            lead = (scores[:, :batch] - scores[:, batch:]).mean(dim=1).sum()
            _update(self._criticising, -lead)
            for weights in self.critic.parameters():
                weights.data.clamp_(-clip, clip)
        _update(self._generating, -self.critic(self._fakes(batch)).mean(dim=1).sum())
        return float(lead.item()) / len(self._sizes)

    def generate(self, count: int) -> Array:
        """`(classes, count, features)` rows."""
        with torch.no_grad():
            return self._fakes(count).cpu().numpy()


def _update(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    optimiser.zero_grad()
    torch.autograd.backward(loss, inputs=optimiser.param_groups[0]["params"])
    optimiser.step()
