"""Chooses the source plugin for an input."""

import logging
import re
from collections.abc import Mapping
from typing import Any

from botsieve.contracts import Source, Wanted
from botsieve.errors import PluginError, SourceError
from botsieve.registry import Entry, Registry

log = logging.getLogger(__name__)
_WRAPPINGS = {
    rb"PK\x03\x04|\xfd7zXZ|7z\xbc\xaf|\x04\x22\x4d\x18": "only gzip, bzip2 and zstd archives are "
    "read; unpack it first",
    rb"\x1f\x8b|BZh\d|\x28\xb5\x2f\xfd": "it is compressed twice; unpack it once",
    rb"\xff\xfe|\xfe\xff": "it is UTF-16 text; save it as UTF-8",
    rb"[\t -~]+\r[\t -~]": "its lines end in CR alone; save it with LF or CRLF",
    rb'[^{\n]{1,200}\{"(timestamp|ts|_path)"': "each JSON record has a prefix, as syslog adds; "
    "remove it with sed 's/^[^{]*//'",
}


class Sources:
    """Every installed source, with the user's options."""

    def __init__(self, registry: Registry, options: Mapping[str, Mapping[str, Any]]) -> None:
        for name in options:
            registry.get("source", name)
        self._options = options
        self._absent: list[str] = []
        self.available: list[tuple[Entry, Source]] = []
        for entry in registry.entries("source"):
            try:
                self.available.append((entry, self.create(entry)))
            except PluginError as error:
                self._absent.append(str(error))
                if not entry.missing_extra:
                    log.warning("%s", error)
        self.available.sort(key=lambda pair: -pair[1].precedence)

    def create(self, entry: Entry) -> Source:
        source: Source = entry.create(self._options.get(entry.declared.name))
        return source

    def recognise(
        self, head: bytes, name: str, whole: bool = False
    ) -> tuple[Entry, Source, str] | None:
        """`head` is a file's first lines, or with `whole` its first bytes."""
        for entry, source in self.available:
            with entry.running():
                if dialect := (source.recognise_file if whole else source.recognise)(head, name):
                    return entry, source, dialect
        return None

    def check(self, entry: Entry, source: Source, wanted: Wanted) -> None:
        """Refuse a source's file if what is wanted can only be measured by another source."""
        lacking = set() if source.any_column else set(wanted.required) - source.measures
        for other, measurer in self.available:
            if lacking & measurer.measures:
                raise SourceError(
                    f"the model or its features need {measurer.measured_from}, and this is a "
                    f"{entry.declared.name} log; give a {other.declared.name} file instead"
                )

    def explain(self, head: bytes) -> str:
        """Why no source takes a file."""
        for pattern, advice in _WRAPPINGS.items():
            if re.match(pattern, head):
                return advice
        for entry, source in self.available:
            with entry.running():
                if reason := source.explain(head):
                    return reason
        if re.match(rb"(#.*\n)*\s*(\[|\{\s*\n)", head):
            return "unknown format: JSON must hold one record a line, as `jq -c` writes it"
        names = ", ".join(entry.declared.name for entry, _ in self.available)
        return "; ".join([f"unknown format (the sources are {names})", *self._absent])
