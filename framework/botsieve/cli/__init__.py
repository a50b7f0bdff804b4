"""The command line. Commands import the library only when they run, so that help is quick."""

import signal
import sys
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

import click

from botsieve.cli import commands
from botsieve.cli.process import tuned_process
from botsieve.cli.terminal import diagnostics, printable
from botsieve.errors import BotsieveError


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            with diagnostics():
                return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (BotsieveError, OSError) as error:
            raise click.ClickException(printable(str(error))) from None


@click.group(
    cls=_Group,
    commands=[
        getattr(import_module(f"{commands.__name__}.{module.name}"), module.name)
        for module in iter_modules(commands.__path__)
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="botsieve", prog_name="botsieve")
def cli() -> None:
    """Find botnet-infected hosts in flow logs and packet captures."""


def main() -> None:
    # Unwinding removes half-written outputs. A watcher installs a handler of its own.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with tuned_process():
        cli(prog_name="botsieve")
