"""The lists that say which hosts of which capture are infected."""

import ipaddress
import re
from dataclasses import dataclass, field
from pathlib import Path

from botsieve.addresses import address_text, network_range, parse_network
from botsieve.errors import SettingsError, unknown
from botsieve.learning.sheets import read_sheet
from botsieve.parsing.tabular.spelling import MISSING

TRAIN = "train"
_ROLES = (TRAIN, "check")
_TRUTHS = ("infected", "clean")


@dataclass
class Capture:
    name: str
    path: Path
    role: str = TRAIN
    family: str = ""
    local_nets: list[str] = field(default_factory=list)
    others_unknown: bool = False
    """Otherwise a local host that is not listed is clean."""
    infected: dict[bytes, str] = field(default_factory=dict)
    """Each infected host's packed address, and its controller's address if that is known."""
    clean: set[bytes] = field(default_factory=set)
    label: str = ""
    """The class of all its rows, where it has no label column."""
    companion: Path | None = None
    """The labelled log that was made of its packets."""


def find_list(path: Path, stem: str) -> Path | None:
    """A list in the folder `path`, or up to two folders above it."""
    folders = [path.resolve(), *path.resolve().parents[:2]]
    lists = (folder / f"{stem}{suffix}" for folder in folders for suffix in (".tsv", ".csv"))
    return next((found for found in lists if found.is_file()), None)


def packed_address(text: str) -> bytes:
    return network_range(ipaddress.ip_network(ipaddress.ip_address(text)))[0].to_bytes(16)


def _address(text: str, where: str) -> bytes:
    try:
        return packed_address(text)
    except ValueError:
        raise SettingsError(f"{where}: {text!r} is not an IP address") from None


def _controller(text: str, where: str) -> str:
    """Spelled as incidents spell it."""
    return "" if text.lower() in MISSING else address_text(_address(text, where))


def read_captures(captures: Path, hosts: Path | None) -> list[Capture]:
    found: dict[str, Capture] = {}
    for where, row in read_sheet(captures, ("name", "path")):
        role = row.get("role", "").lower() or TRAIN
        if role not in _ROLES:
            raise SettingsError(f"{where}: {unknown('role', role, _ROLES)}")
        if not row["name"] or not row["path"] or row["name"].lower() in found:
            raise SettingsError(f"{where}: each capture needs a path, and a name of its own")
        try:
            texts = re.findall(r"[^\s,;]+", row.get("local_nets", ""))
            networks = [str(parse_network(text)) for text in texts]
        except SettingsError as error:
            raise SettingsError(f"{where}: {error}") from None
        found[row["name"].lower()] = Capture(
            row["name"],
            captures.parent / row["path"].replace("\\", "/"),
            role,
            row.get("family", "").lower(),
            networks,
            "other hosts unknown" in " ".join(row.get("truth", "").lower().split()),
        )
    if hosts:
        read_hosts(hosts, found, ("capture", "host", "truth"))
    return list(found.values())


def read_hosts(hosts: Path, found: dict[str, Capture], required: tuple[str, ...]) -> None:
    """`found` is keyed by lower-case name. Without a `capture` column, a row holds for them all."""
    for where, row in read_sheet(hosts, required):
        if "capture" in row and row["capture"].lower() not in found:
            raise SettingsError(f"{where}: {unknown('capture', row['capture'], found)}")
        if (truth := row["truth"].lower()) not in _TRUTHS:
            raise SettingsError(f"{where}: {unknown('truth', row['truth'], _TRUTHS)}")
        host = _address(row["host"], where)
        for capture in [found[row["capture"].lower()]] if "capture" in row else found.values():
            if truth == "clean":
                capture.clean.add(host)
            else:
                capture.infected[host] = _controller(row.get("c2", ""), where)
            if host in capture.clean and host in capture.infected:
                raise SettingsError(f"{where}: {row['host']} is listed as both clean and infected")
