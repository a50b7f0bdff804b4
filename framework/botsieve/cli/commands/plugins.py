"""`botsieve plugins`."""

from pathlib import Path

import click

from botsieve.cli.terminal import printable
from botsieve.components import KINDS


@click.group(invoke_without_command=True)
@click.option(
    "--options",
    "with_options",
    is_flag=True,
    help="Load each component, and list its options with their defaults.",
)
@click.pass_context
def plugins(context: click.Context, with_options: bool) -> None:
    """List the installed components, recipes and models."""
    if context.invoked_subcommand:
        return
    from botsieve.errors import PluginError
    from botsieve.options import describe_options
    from botsieve.registry import Registry

    registry = Registry()
    entries = [entry for kind in (*KINDS, "recipe", "model") for entry in registry.entries(kind)]
    names = max([len("NAME"), *(len(entry.declared.name) for entry in entries)])
    origins = max([len("PLUGIN"), *(len(entry.plugin) for entry in entries)])

    def show(kind: str, name: str, plugin: str, text: str) -> None:
        click.echo(printable(f"{kind:9}  {name:{names}}  {plugin:{origins}}  {text}"))

    show("KIND", "NAME", "PLUGIN", "SUMMARY")
    for entry in entries:
        declared = entry.declared
        show(declared.kind, declared.name, entry.plugin, declared.summary)
        if command := entry.missing_extra:
            purpose = "training needs" if getattr(declared, "fit_only", False) else "needs"
            show("", "", "", f"  {purpose} an extra: {command}")
        if with_options and declared.kind in KINDS:
            try:
                lines = describe_options(entry.load())
            except PluginError as error:
                lines = [str(error)]
            for line in lines:
                show("", "", "", f"  {line}")


@plugins.command()
@click.argument("kind", type=click.Choice(KINDS, case_sensitive=False))
@click.argument("name")
@click.option("--output", "-o", type=click.Path(file_okay=False, path_type=Path), metavar="DIR",
              help="Where to write it. Default: botsieve-NAME.")  # fmt: skip
def new(kind: str, name: str, output: Path | None) -> None:
    """Write an installable plugin, with a working component and its test."""
    from shlex import quote

    from botsieve.kit import new_plugin
    from botsieve.registry import Registry

    folder = new_plugin(kind, name, output, Registry())
    steps = f"cd {quote(str(folder))}", 'pip install --editable ".[test]"', "pytest"
    click.echo("\n  ".join(map(printable, [f"Wrote {folder}. Next:", *steps])))
