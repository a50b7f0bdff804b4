"""The torch side of `lstm-ae`. torch's own LSTM has no ReLU, which the paper uses."""

from collections.abc import Iterable
from itertools import islice
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from botsieve.arrays import Array
from botsieve_plugins import neural

if TYPE_CHECKING:
    from botsieve_plugins.reducers.lstm import LSTMAutoencoder


class Layer(nn.Module):
    def __init__(self, inputs: int, units: int, activation: str) -> None:
        super().__init__()
        self.units, self.active = units, torch.tanh if activation == "tanh" else torch.relu
        self.gates = nn.Linear(inputs + units, 4 * units)
        with torch.no_grad():  # As in Keras, a cell begins by remembering.
            self.gates.bias[units : 2 * units] = 1

    def forward(self, steps: Iterable[Tensor]) -> list[Tensor]:
        states: list[Tensor] = []
        for given in steps:
            if not states:
                state = cell = given.new_zeros(len(given), self.units)
            enter, forget, leave, new = self.gates(torch.cat([given, state], 1)).chunk(4, 1)
            cell = forget.sigmoid() * cell + enter.sigmoid() * self.active(new)
            states.append(state := leave.sigmoid() * self.active(cell))
        return states


def train(sequences: Array, options: LSTMAutoencoder) -> tuple[Array, Array, list[float]]:
    """The encoder's weights and bias, and each epoch's loss, for `(rows, steps, features)`."""
    (_, length, features), units = sequences.shape, options.units
    with neural.training(options.device, options.random_state) as device:
        encoder, decoder = (Layer(size, units, options.activation) for size in (features, units))
        output = nn.Linear(units, features)
        network = nn.ModuleList([encoder, decoder, output]).to(device)

        def loss(batch: Tensor) -> Tensor:
            code = encoder(batch.unbind(1))[-1]
            return nn.functional.mse_loss(output(torch.stack(decoder([code] * length), 1)), batch)

        def clip(*_: object) -> None:
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)

        optimiser = torch.optim.Adam(network.parameters(), options.learning_rate)
        optimiser.register_step_pre_hook(clip)
        epochs = neural.descend(
            optimiser, loss, neural.tensor(sequences, device), options.batch_size
        )
        losses = list(islice(epochs, options.epochs))
    fitted = neural.weights(encoder.gates)
    return fitted["weight"], fitted["bias"], losses
