"""The one way by which folds and candidates are run."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from botsieve.inputs import Inputs

S = TypeVar("S")
T = TypeVar("T")
R = TypeVar("R")


def spread(
    function: Callable[[S, T, Inputs], R], shared: S, items: Iterable[T], inputs: Inputs
) -> Iterator[R]:
    """In order. The function, its first two arguments and its results can all be pickled."""
    return (function(shared, item, inputs) for item in items)
