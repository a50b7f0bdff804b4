"""`botsieve correlate`."""

from collections.abc import Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from pathlib import Path

import click

from botsieve.cli.process import tune_for_watching
from botsieve.cli.triage import config_option, print_events
from botsieve.watching.options import state_folder
from botsieve.watching.signals import Signals


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option("--sink", "sinks", multiple=True, metavar="URL",
              help="Send events here, as in file:campaigns.jsonl. Repeatable.")  # fmt: skip
@click.option("--state", type=click.Path(file_okay=False, path_type=Path), metavar="DIR",
              help="Its state folder. Default: ~/.local/state/botsieve/correlate.")  # fmt: skip
@config_option
@click.option("--once", is_flag=True, help="Catch up, deliver, and exit.")
@click.option("--format", "style", type=click.Choice(["table", "jsonl"], case_sensitive=False),
              help="With --once: print what stands at the end, not each revision.")  # fmt: skip
def correlate(
    paths: Sequence[str],
    sinks: Sequence[str],
    state: Path | None,
    config: Path | None,
    once: bool,
    style: str | None,
) -> None:
    """Link the incidents of separate watchers into campaigns.

    Each PATH is a file of their events, a folder or a quoted glob. The events may come in any
    order, late or twice. With no sink, the campaigns and raised sightings are printed.
    """
    if style and not once:
        raise click.UsageError("--format needs --once")
    signals = Signals()
    with nullcontext() if once else signals.caught():  # A pipe's reader has to be interrupted.
        tune_for_watching()
        from botsieve.campaigns.central import Central
        from botsieve.cli.campaigns import campaign_table
        from botsieve.settings import load_settings
        from botsieve.summary import counted

        settings = load_settings(config, sinks=list(sinks))
        settings = replace(settings, sinks=settings.sinks or ([] if style else ["file:-"]))
        folder = state_folder(state, settings.watch) / ("" if state else "correlate")
        with closing(Central(paths, settings, folder, signals, once)) as central:
            try:
                central.run()
            finally:
                campaigns, raised = map(central.correlator.standing, ("campaign", "incident"))
                if style == "jsonl":
                    print_events([*raised, *campaigns])
                elif style:
                    click.echo(campaign_table(campaigns) if campaigns else "No campaign.")
                click.echo(
                    f"Read {counted(central.counts['incidents'], 'incident event')}; passed over "
                    f"{counted(central.counts['other'], 'other event')}; skipped "
                    f"{counted(central.counts['skipped'], 'bad line')}. In all: "
                    f"{counted(len(central.correlator), 'incident')}, "
                    f"{counted(len(campaigns), 'campaign')}, {len(raised):,} raised.",
                    err=True,
                )
