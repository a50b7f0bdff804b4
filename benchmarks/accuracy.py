"""Counts the hosts that the bundled model finds, and its false alarms.

Three measurements: on captures/check; on captures/train, which it was fitted on; and on
captures/train with each family and each clean network left out of the fitting in turn.
"""

import logging
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

import botsieve
from botsieve.addresses import address_text
from botsieve.inputs import Inputs
from botsieve.learning.captures import TRAIN, Capture, read_captures
from botsieve.learning.training import train
from botsieve.recipe import load_recipe
from botsieve.settings import Settings

FOLDER = Path(os.environ["BOTSIEVE_DATA"], "captures")


def report(title: str, runs: Iterable[tuple[Capture, str]]) -> None:
    """An infected host is found when it has an alert that names its controller, if one is known."""
    infected = clean = 0
    missed, false, unlisted = [], [], []
    for capture, model in runs:
        result = botsieve.score(capture.path, models=model, local_nets=capture.local_nets)
        alerts = {a["host"]: {peer["ip"] for peer in a["peers"]} for a in result.alerts}
        infected, clean = infected + len(capture.infected), clean + len(capture.clean)
        for packed, controller in capture.infected.items():
            peers = alerts.pop(host := address_text(packed), None)
            if peers is None or (controller and controller not in peers):
                missed.append(f"{capture.name} {host}")
        for host in sorted(alerts):
            if host in map(address_text, capture.clean):
                false.append(f"{capture.name} {host}")
            elif not capture.others_unknown:
                unlisted.append(f"{capture.name} {host}")
    print(
        f"{title}: found {infected - len(missed)} of {infected}; false alarms on {len(false)} of "
        f"{clean} clean hosts and on {len(unlisted)} unlisted addresses"
    )
    for name, hosts in (("missed", missed), ("false", false + unlisted)):
        print(f"  {name}: {', '.join(hosts) or 'none'}")


def group(capture: Capture) -> str:
    """A family, or a clean network. Clean captures of one host are one network."""
    return capture.family or str(sorted(capture.clean))


def held_out(captures: list[Capture], scratch: Path) -> Iterable[tuple[Capture, str]]:
    for left_out in dict.fromkeys(map(group, captures)):
        with Inputs(Settings()) as inputs:
            paths = [str(one.path) for one in captures if group(one) != left_out]
            scratch.write_bytes(train(paths, load_recipe("bundled", inputs.registry), inputs).file)
        yield from ((one, str(scratch)) for one in captures if group(one) == left_out)


def main() -> None:
    logging.disable(logging.WARNING)
    captures = read_captures(FOLDER / "captures.tsv", FOLDER / "hosts.tsv")
    fitted = [one for one in captures if one.role == TRAIN and ".conn." in one.path.name]
    report("train, fitted on", ((one, "bundled") for one in fitted))
    with tempfile.TemporaryDirectory() as scratch:
        report("train, left out", held_out(fitted, Path(scratch, "held-out.model")))
    report("check", ((one, "bundled") for one in captures if one.role != TRAIN))


if __name__ == "__main__":
    main()
