"""Finds botnet-infected hosts in flow logs.

Names are imported on first use, so that declaring a plugin or asking for help loads no
numerical library.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from botsieve.api import evaluate as evaluate
    from botsieve.api import read_flows as read_flows
    from botsieve.api import score as score
    from botsieve.api import train as train
    from botsieve.api import tune as tune
    from botsieve.blocks import Block as Block
    from botsieve.components import Component as Component
    from botsieve.components import Resource as Resource
    from botsieve.components import hookimpl as hookimpl
    from botsieve.contracts import Detector as Detector
    from botsieve.contracts import Event as Event
    from botsieve.contracts import Evidence as Evidence
    from botsieve.contracts import Feature as Feature
    from botsieve.contracts import FeatureSet as FeatureSet
    from botsieve.contracts import Fetched as Fetched
    from botsieve.contracts import Input as Input
    from botsieve.contracts import Parsed as Parsed
    from botsieve.contracts import Reducer as Reducer
    from botsieve.contracts import Sampler as Sampler
    from botsieve.contracts import Sink as Sink
    from botsieve.contracts import Source as Source
    from botsieve.contracts import Transport as Transport
    from botsieve.contracts import Wanted as Wanted
    from botsieve.errors import BotsieveError as BotsieveError
    from botsieve.registry import Registry as Registry
    from botsieve.scoring import Result as Result

_MODULES = {
    "api": "evaluate read_flows score train tune",
    "blocks": "Block",
    "components": "Component Resource hookimpl",
    "contracts": "Detector Event Evidence Feature FeatureSet Input Parsed Reducer Sampler Sink"
    " Fetched Source Transport Wanted",
    "errors": "BotsieveError",
    "registry": "Registry",
    "scoring": "Result",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("botsieve")
    if name == "errors":
        return import_module("botsieve.errors")
    if name not in _HOMES:
        raise AttributeError(f"module 'botsieve' has no attribute {name!r}")
    return getattr(import_module(f"botsieve.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
