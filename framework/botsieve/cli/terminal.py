"""Diagnostics and progress, on stderr."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import click

_QUIET_SECONDS = 1.0
_PLAIN_EVERY_SECONDS = 10.0


def printable(text: str) -> str:
    """Log text and file names with their control characters spelled out."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since a progress bar stands in for stderr while it shows.
        print(f"Warning: {printable(record.getMessage())}", file=sys.stderr)


@contextmanager
def diagnostics() -> Iterator[None]:
    logger, handler = logging.getLogger("botsieve"), _Handler(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


@contextmanager
def _compile_notice() -> Iterator[None]:
    """Explain the wait when compiled code is not in the cache."""
    from numba.core import event

    class Notice(event.Listener):  # type: ignore[misc]
        unsaid = threading.Lock()

        def on_start(self, _: object) -> None:
            if self.unsaid.acquire(blocking=False):
                print("Compiling for this machine. Later runs skip this wait.", file=sys.stderr)

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Notice()):
        yield


@contextmanager
def progress() -> Iterator[Callable[[int, int, int], None]]:
    """Once work has gone on for a while: a bar on a terminal, and otherwise an occasional line."""
    terminal = sys.stderr.isatty()
    due = time.monotonic() + (_QUIET_SECONDS if terminal else _PLAIN_EVERY_SECONDS)
    bar: Any = None

    def update(done: int, total: int, flows: int) -> None:
        nonlocal bar, due
        if time.monotonic() < due:
            return
        if not terminal:
            due = time.monotonic() + _PLAIN_EVERY_SECONDS
            click.echo(f"{flows:,} flows" + (f", {done / total:.0%}" if total else ""), err=True)
            return
        if bar is None:
            from rich.console import Console
            from rich.progress import Progress

            bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            bar.start()
        shown = {"completed": done, "total": total or None, "description": f"{flows:,} flows"}
        if bar.tasks and (done < bar.tasks[0].completed or shown["total"] != bar.tasks[0].total):
            bar.remove_task(bar.tasks[0].id)  # The next sensor has begun.
        if bar.tasks:
            bar.update(bar.tasks[0].id, **shown)
        else:
            bar.add_task(**shown)

    try:
        with _compile_notice() if terminal else nullcontext():
            yield update
    finally:
        if bar is not None:
            bar.stop()
