"""What a plugin declares. Importing this module loads no numerical library."""

from dataclasses import dataclass
from typing import Literal, get_args

import pluggy

Kind = Literal["source", "features", "sampler", "reducer", "detector", "sink", "transport"]
KINDS: tuple[Kind, ...] = get_args(Kind)

hookspec = pluggy.HookspecMarker("botsieve")
hookimpl = pluggy.HookimplMarker("botsieve")


@dataclass(frozen=True)
class Component:
    """A class that is imported only when it is chosen."""

    kind: Kind
    name: str
    target: str
    """`"module:Class"`."""
    summary: str
    extra: str | None = None
    """The extra of the plugin's own distribution that the class needs."""
    fit_only: bool = False
    """The extra is needed for training, but not for scoring."""


@dataclass(frozen=True)
class Resource:
    """A recipe or model file that users can choose by name."""

    kind: Literal["recipe", "model"]
    name: str
    target: str
    """`"package:path/inside"`."""
    summary: str


@hookspec
def botsieve_components() -> list[Component | Resource]:  # type: ignore[empty-body]
    """Return the plugin's declarations."""
