"""What the header lines of a Zeek log have said so far."""

import re
from dataclasses import dataclass, replace

from botsieve.errors import SourceError

MAX_COLUMNS = 1000
_ESCAPE = re.compile(rb"\\(?:x([0-9a-fA-F]{2})|\\)")


def unescape(raw: bytes) -> str:
    decoded = _ESCAPE.sub(lambda m: bytes.fromhex(m[1].decode()) if m[1] else b"\\", raw)
    return decoded.decode(errors="backslashreplace")


@dataclass(frozen=True)
class Header:
    separator: str = "\t"
    unset: str = "-"
    empty: str = "(empty)"
    path: str = ""
    fields: tuple[str, ...] = ()
    has_directives: bool = False
    """The names came from `#fields`, not from a bare first row."""
    is_complete: bool = False
    """The last header line named the columns."""
    json_logs: tuple[str, ...] = ("conn",)
    """The values of `_path` that mark a conn record."""
    json_keys: tuple[str, ...] = ()
    """How the first JSON records spell their keys."""
    milliseconds: bool = False
    """Whole-number times are milliseconds, though small enough to be seconds."""

    def after(self, line: bytes) -> Header:
        """The header once `line` is read."""
        text = line.decode(errors="replace").rstrip("\r\n")
        found = re.match(r"#(\w+)(\W)(.*)", text)
        if not text.startswith("#"):
            separator = max("\t,;|", key=text.count)
            return self._naming(text, separator, has_directives=False)
        if not found:
            return self
        name, separator, value = found[1].lower(), found[2], found[3]
        if name == "fields":
            return self._naming(value, separator, has_directives=True)
        header = replace(self, is_complete=False)
        value = value.rstrip(separator)  # A spreadsheet pads short lines.
        if name == "separator":  # A new log starts; `#fields` shows the separator itself.
            return replace(header, unset="-", empty="(empty)", path="")
        if name == "unset_field":
            return replace(header, unset=value)
        if name == "empty_field":
            return replace(header, empty=value)
        return replace(header, path=value) if name == "path" else header

    def _naming(self, names: str, separator: str, has_directives: bool) -> Header:
        fields = tuple(name.strip().strip('"') for name in names.split(separator))
        if len(fields) > MAX_COLUMNS:
            raise SourceError(f"the header has more than {MAX_COLUMNS:,} columns")
        if not separator.isascii():
            raise SourceError(f"cannot read columns separated by {separator!a}")
        return replace(
            self,
            separator=separator,
            fields=fields,
            has_directives=has_directives,
            is_complete=True,
        )
