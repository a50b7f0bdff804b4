"""Trains torch networks, and hands their weights over as arrays.

Importing this module imports torch, so components do that inside `fit`. They score with
`botsieve_plugins.dense`.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from botsieve.arrays import Array
from botsieve.errors import ModelError, SettingsError


def find_device(name: str) -> torch.device:
    """`auto` is CUDA where there is one. Any other name is torch's, as `cpu` or `cuda:1`."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.ones(1, device=name).device
    except (AssertionError, ImportError, RuntimeError) as error:
        reason = str(error).partition("\n")[0]
        raise SettingsError(f'cannot use device {name!r} ({reason:.120}); try "cpu"') from None


@contextmanager
def training(device: str, seed: int) -> Iterator[torch.device]:
    """Seed torch, and leave the caller's random state and thread count as they were.

    One thread is as fast as several on networks this small, and makes the weights the same
    however many cores there are. cuDNN is told to repeat itself likewise.
    """
    found, threads = find_device(device), torch.get_num_threads()
    gpus = [found] if found.type == "cuda" else []
    with (
        torch.random.fork_rng(gpus),
        torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False),
    ):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu.index].manual_seed(seed)
        torch.set_num_threads(1)
        try:
            yield found
        finally:
            torch.set_num_threads(threads)


def tensor(X: Array, device: torch.device) -> Tensor:
    return torch.tensor(np.ascontiguousarray(X, np.float32), device=device)


def descend(
    optimiser: torch.optim.Optimizer,
    loss: Callable[[Tensor], Tensor],
    rows: Tensor,
    batch_size: int,
) -> Iterator[float]:
    """Yield the mean loss of one shuffled pass over `rows` after another, without end."""
    while True:
        total = torch.zeros((), device=rows.device)
        for chosen in torch.split(torch.randperm(len(rows), device=rows.device), batch_size):
            optimiser.zero_grad()
            value = loss(rows[chosen])
            value.backward()  # type: ignore[no-untyped-call]
            optimiser.step()
            total += value.detach() * len(chosen)
        if not math.isfinite(mean := total.item() / len(rows)):
            raise ModelError(
                "a network's loss is not a number; fill and scale the features before it, or "
                "lower its learning_rate"
            )
        yield mean


def weights(network: nn.Module) -> dict[str, Array]:
    """Copies of the parameters, by torch's names for them."""
    return {name: value.cpu().numpy().copy() for name, value in network.state_dict().items()}
