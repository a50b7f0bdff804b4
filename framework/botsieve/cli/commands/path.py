"""`botsieve path`."""

import click

from botsieve.shipped import FILES


@click.command()
@click.argument("name", type=click.Choice(list(FILES), case_sensitive=False), required=False)
def path(name: str | None) -> None:
    """Say where a file for your SIEM, sensor, systemd or plugin is, or list them all."""
    if name:
        click.echo(FILES[name])
        return
    for known, file in FILES.items():
        click.echo(f"{known:{max(map(len, FILES))}}  {file}")
