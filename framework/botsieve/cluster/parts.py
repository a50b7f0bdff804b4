"""A part of a job as it travels to a worker, and what comes back."""

import logging
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from botsieve.errors import BotsieveError
from botsieve.inputs import Inputs
from botsieve.settings import Settings, url_scheme

log = logging.getLogger("botsieve")


def spread[S, T, R](
    function: Callable[[S, T, Inputs], R],
    shared: S,
    items: Iterable[T],
    inputs: Inputs,
    ordered: bool = True,
) -> Iterator[R]:
    """`function(shared, item, inputs)` for each item.

    On a cluster each call has a worker's own `Inputs`, with one thread, and is made again if the
    worker is lost. `function` must be a module's own, and all that it takes and gives picklable.
    `shared` goes to each worker once, and must not be changed.
    """
    if not inputs.settings.scheduler:
        yield from (function(shared, item, inputs) for item in items)
        return
    settings, outputs = portable(inputs.settings), [path.absolute() for path in inputs.outputs]
    parts = [Part(function, item, settings, outputs) for item in items]
    for outcome in inputs.cluster.run(parts, shared, ordered):
        for warning in outcome.warnings:
            log.warning("%s", warning)
        if outcome.error:
            raise outcome.error
        yield outcome.result


def anywhere(path: str | Path) -> str:
    """A PATH for a worker, which has another working folder and perhaps another home."""
    text = str(path)
    return text if url_scheme(text) or not text else str(Path(os.path.expanduser(text)).absolute())  # noqa: PTH111


def portable(settings: Settings) -> Settings:
    """The sinks stay behind, with any secret in their URLs."""
    transports = {
        name: options | {"relative_to": anywhere(options.get("relative_to", "."))}
        for name, options in settings.transports.items()
    }
    allow = list(map(anywhere, settings.allow))
    return replace(settings, scheduler="", threads=1, sinks=[], allow=allow, transports=transports)


class Outcome(NamedTuple):
    result: Any
    warnings: list[str]
    error: BotsieveError | None = None


class _Warnings(logging.Handler):
    """Those of one thread, since a worker may run several parts at once."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._thread = threading.get_ident()
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread:
            self.messages.append(record.getMessage())


@dataclass
class Part[S, T, R]:
    function: Callable[[S, T, Inputs], R]
    item: T
    settings: Settings
    outputs: Sequence[Path]

    def run(self, shared: S) -> Outcome:
        log.addHandler(warnings := _Warnings())
        try:
            with Inputs(self.settings, outputs=self.outputs) as inputs:
                return Outcome(self.function(shared, self.item, inputs), warnings.messages)
        except BotsieveError as error:
            return Outcome(None, warnings.messages, error)
        finally:
            log.removeHandler(warnings)
