"""`botsieve plugins`."""

import click

from botsieve.cli.terminal import printable


@click.command()
@click.option(
    "--options",
    "with_options",
    is_flag=True,
    help="Load each component, and list its options with their defaults.",
)
def plugins(with_options: bool) -> None:
    """List the installed components, recipes and models."""
    from botsieve.components import KINDS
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
