"""Generates docs/reference.md from the commands and the built-in components.

Usage: reference.py rewrites the page. test_docs.py fails while it is out of date.
"""

import click

from botsieve import Registry, testing
from botsieve.cli import cli
from botsieve.components import KINDS
from botsieve.options import parameters
from pages import ROOT

PAGE = ROOT / "docs/reference.md"
HEAD = """# Reference

Every command and built-in component, generated from the code by `make docs`. `--help` and
`botsieve plugins --options` give the same. The [settings file](settings.md) has its own page.

For completion in bash, put this in `~/.bashrc`. For zsh or fish, use that name instead.

```sh
eval "$(_BOTSIEVE_COMPLETE=bash_source botsieve)"
```
"""


def row(*cells):
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"


def commands(group, parent):
    for name in group.list_commands(parent):
        context = click.Context(command := group.commands[name], parent, name)
        usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
        summary = " ".join(command.help.split("\n\n")[0].split())
        yield from (f"\n### {context.command_path.partition(' ')[2]}\n", f"`{usage}`\n", summary)
        own = [one for one in command.params if isinstance(one, click.Option)]
        if options := [one.get_help_record(context) for one in own if not one.hidden]:
            yield "\n| Option | Meaning |\n| --- | --- |"
            yield from (row(f"`{spelling}`", text) for spelling, text in options)
        if isinstance(command, click.Group):
            yield from commands(command, context)


def components(registry):
    for kind in (*KINDS, "recipe", "model"):
        yield f"\n### {kind}\n\n| Name | Summary | Options and defaults |\n| --- | --- | --- |"
        for entry in testing.components(kind, "builtin", registry):
            options = [
                f"`{one.name}`" if one.default is one.empty else f"`{one.name}={one.default!r}`"
                for one in (parameters(entry.load()).values() if kind in KINDS else ())
            ]
            yield row(f"`{entry.declared.name}`", entry.declared.summary, ", ".join(options))


def reference():
    top = click.Context(cli, info_name="botsieve")
    parts = HEAD, "## Commands", *commands(cli, top), "\n## Components", *components(Registry())
    return "\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference())
