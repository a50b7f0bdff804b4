"""Matches the files that the user gave to a list of captures."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from botsieve.errors import SettingsError
from botsieve.inputs import Inputs
from botsieve.learning.captures import Capture, find_list, read_captures, read_hosts
from botsieve.learning.sheets import read_sheet
from botsieve.reading.logfile import LogFile
from botsieve.reading.sensors import is_log

log = logging.getLogger(__name__)
Lists = tuple[Path | None, Path | None]
"""The lists of captures and of hosts, where the user named them."""
Claimed = list[tuple[Capture, list[LogFile]]]


def listed_captures(paths: Sequence[str], lists: Lists, inputs: Inputs) -> Claimed:
    """The listed captures that lie in `paths`, with their hosts."""
    files = inputs.files(paths)
    capture_list = lists[0] or _nearby_list(paths, files)
    host_list = lists[1] or (capture_list and find_list(capture_list.parent, "hosts"))
    if host_list and not capture_list:
        logs = [file for file in files if file.chosen or is_log(file, inputs.sources)]
        own = {name.lower(): pair for name, pair in _each_file(logs).items()}
        read_hosts(host_list, {name: pair[0] for name, pair in own.items()}, ("host", "truth"))
        return list(own.values())
    if not capture_list or not host_list:
        raise SettingsError(
            "no labels: give --label COLUMN, or lists of captures and hosts with --captures and "
            "--hosts (found by themselves as captures.tsv and hosts.tsv beside the logs)"
        )
    claimed, others = _claim(files, capture_list, host_list, inputs)
    for file in others:
        if file.chosen:
            raise SettingsError(f"{file.name} is not listed in {capture_list}")
        log.warning("%s: left out, as it is not listed in %s", file.name, capture_list)
    if not claimed:
        raise SettingsError(f"no capture of {capture_list} is in {', '.join(paths)}")
    return claimed


def described_captures(paths: Sequence[str], capture_list: Path | None, inputs: Inputs) -> Claimed:
    """Each file as a capture. Where a list names it, its role, family and networks hold."""
    files, claimed = inputs.files(paths), Claimed()
    if not capture_list and (nearby := _nearby_list(paths, files)):
        with suppress(SettingsError):  # A dataset, say, may have that name too.
            capture_list = nearby if read_sheet(nearby, ("name", "path")) else None
    if capture_list:
        claimed, files = _claim(files, capture_list, None, inputs)
    return claimed + [(Capture(Path(f.name).name, Path(f.name)), [f]) for f in files]


def _each_file(files: list[LogFile]) -> dict[str, tuple[Capture, list[LogFile]]]:
    """By its name, or by its path where names repeat."""
    names = [Path(file.name).name for file in files]
    if len({name.lower() for name in names}) < len(names):
        names = [file.name for file in files]
    return {n: (Capture(n, Path(f.name)), [f]) for n, f in zip(names, files, strict=True)}


def _nearby_list(paths: Sequence[str], files: list[LogFile]) -> Path | None:
    first = Path(paths[0]) if Path(paths[0]).exists() or not files else Path(files[0].name)
    return first if first.stem == "captures" and first.is_file() else find_list(first, "captures")


def _claim(
    files: Iterable[LogFile], capture_list: Path, host_list: Path | None, inputs: Inputs
) -> tuple[Claimed, list[LogFile]]:
    """Each capture's files, and the rest. The list itself, given as a path, stands for them all."""
    captures = read_captures(capture_list, host_list)
    unclaimed = {Path(file.name).resolve(): file for file in files}
    if (named := unclaimed.pop(capture_list.resolve(), None)) and named.chosen:
        everything = inputs.files([capture.path for capture in captures])
        unclaimed |= {Path(file.name).resolve(): file for file in everything}
    if hosts := host_list or find_list(capture_list.parent, "hosts"):
        unclaimed.pop(hosts.resolve(), None)
    roots = {capture.path.resolve(): place for place, capture in enumerate(captures)}
    if len(roots) < len(captures):
        raise SettingsError(f"{capture_list}: two captures have the same path")
    claimed: Claimed = [(capture, []) for capture in captures]
    for path in list(unclaimed):
        if root := next((root for root in (path, *path.parents) if root in roots), None):
            claimed[roots[root]][1].append(unclaimed.pop(path))
    return [pair for pair in claimed if pair[1]], list(unclaimed.values())
