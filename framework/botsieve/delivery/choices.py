"""Reads a sink as users write it: a URL, or a table with a `url` and options.

No message here repeats a URL, which may hold a secret.
"""

import os
import re
from dataclasses import dataclass, field, fields
from inspect import Parameter
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args, get_origin
from urllib.parse import unquote

from botsieve.errors import SettingsError, unknown
from botsieve.options import build, parameters
from botsieve.registry import Entry, Registry

Written = str | dict[str, Any]
EventType = Literal["incident", "campaign", "health", "verdict"]
TYPES = frozenset(get_args(EventType))
_SCHEME = re.compile(r"([\w.-]+)(?:\+(\w+))?(?::|(?=\?)|$)")
_QUERY = re.compile(r"\?(?=[\w.%-]+=)")


@dataclass(frozen=True)
class Common:
    """The options that every sink has."""

    name: str = ""
    types: list[EventType] = field(default_factory=list)
    queue_mb: float = 256

    def __post_init__(self) -> None:
        if not 0 < self.queue_mb <= 1e6:
            raise ValueError("queue_mb must be above 0 and at most 1,000,000")
        if not self.name.isprintable():
            raise ValueError("name must be printable")


class Choice(NamedTuple):
    entry: Entry
    options: dict[str, Any]
    common: Common
    label: str
    """The kind and target, without a login or a query."""


def choose(written: Written, registry: Registry, kind: str = "sink") -> Choice:
    table = {"url": written} if isinstance(written, str) else dict(written)
    folder, url = Path(table.pop("relative_to", "")), table.pop("url", None)
    if not isinstance(url, str):
        raise SettingsError('a sink needs a url, as in url = "file:events.jsonl"')
    entry, target, query = _split(url.strip(), registry, kind)
    own = parameters(entry.load())
    known, first = own | parameters(Common), next(iter(own), None)
    foreign = []
    for pair in filter(None, query.split("&")):
        name, _, value = pair.partition("=")
        if _spelled(name) in known.keys() - {first} or not getattr(
            entry.load(), "keeps_query", False
        ):
            table[name] = unquote(value)
        else:
            foreign.append(pair)
    if target and first:
        table[first] = target + ("?" + "&".join(foreign) if foreign else "")
    given = {}
    for name, value in table.items():
        if _spelled(name) not in known:
            raise SettingsError(f"{entry}: {unknown('option', name, known)}")
        given[_spelled(name)] = _typed(known[_spelled(name)], value, folder)
    common = {one.name: given.pop(one.name) for one in fields(Common) if one.name in given}
    shown = given.get("path") or re.sub(r"[^/]*@|\?.*", "", target)
    label = f"{entry.declared.name}:{shown}".removesuffix(":")
    return Choice(entry, given, build(Common, common, str(entry)), label)


def _split(url: str, registry: Registry, kind: str) -> tuple[Entry, str, str]:
    """`name+tcp://host` and `name:tcp://host` both have the target `tcp://host`."""
    if url.lower().startswith(("http://", "https://")):
        url = f"webhook:{url}"
    scheme = _SCHEME.match(url)
    if not scheme or (":" not in scheme[0] and scheme[1].lower() not in registry.names("sink")):
        raise SettingsError("a sink is written NAME:TARGET, as in file:events.jsonl")
    entry = registry.get(kind, scheme[1].lower())
    target, query, *_ = *_QUERY.split(url[scheme.end() :], maxsplit=1), ""
    if target.startswith("///"):  # The form that file managers and `Path.as_uri` write.
        target = unquote(target)
    target = target.removeprefix("//")
    return entry, f"{scheme[2]}://{target}" if scheme[2] else target, query


def _spelled(name: str) -> str:
    return name.lower().replace("-", "_")


def _typed(parameter: Parameter, value: Any, folder: Path) -> Any:
    if not isinstance(value, str) or not value:
        return value
    if get_origin(parameter.annotation) is list:
        return [
            part.strip().lower() if parameter.name == "types" else part.strip()
            for part in value.split(",")
        ]
    if get_origin(parameter.annotation) is Literal:
        return value.lower()
    if (parameter.name == "path" and value != "-") or parameter.name.endswith("_file"):
        return str((folder / os.path.expanduser(value)).absolute())  # noqa: PTH111 (never raises)
    return value
