"""Versioned TOML files of `[[name]]` entries, which both people and commands edit."""

import json
import os
import re
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

from botsieve.errors import OutputError, SettingsError, unknown
from botsieve.files import hand_over, replacing
from botsieve.options import MAX_TYPED_FILE_BYTES, read_text
from botsieve.watching.database import NAME as DATABASE

VERSION = 1
_TRAILING_COMMENTS = re.compile(r"(?:^[ \t]*#.*\n)*\Z", re.MULTILINE)


def moment(value: object, what: str) -> datetime:
    """A date or time, as TOML or ISO 8601 text has it. Without a zone it is in UTC."""
    try:
        text = value.isoformat() if isinstance(value, date) else str(value).strip().upper()
        text = re.sub(r"^(\d{4})[/.](\d\d)[/.]", r"\1-\2-", text).removesuffix(" UTC")
        found = datetime.fromisoformat(text)
        return found.replace(tzinfo=found.tzinfo or UTC).astimezone(UTC)
    except ValueError, OverflowError:
        raise ValueError(
            f"{what} {value!r:.60} is not a date; write it as 2031-03-14 or 2031-03-14T09:30:00Z"
        ) from None


def moment_text(value: datetime) -> str:
    return value.isoformat(timespec="seconds").replace("+00:00", "Z")


def known_keys(table: object, known: Collection[str]) -> dict[str, Any]:
    """A table with its keys in lower case. A misspelt one must not silently widen a rule."""
    if not isinstance(table, dict):
        raise ValueError(f"expected keys and values, not {table!r:.60}")
    lowered = {key.strip().lower(): value for key, value in table.items()}
    if len(lowered) < len(table):
        raise ValueError("a key is there twice, in different letter case")
    if strange := lowered.keys() - known:
        raise ValueError(unknown("key", min(strange), known))
    return lowered


def _toml(value: object) -> str:
    if isinstance(value, datetime):
        return moment_text(value)
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


class EntryFile:
    """Edits go to the text, so that comments and layout stay as their author left them."""

    def __init__(
        self, path: Path, name: str, options: Collection[str] = (), create: bool = False
    ) -> None:
        self.path, self._name, self._keys = path, name, ("version", name, *options)
        self._set("" if create and not path.exists() else read_text(path))

    def _set(self, text: str) -> None:
        try:
            self.top = known_keys(tomllib.loads(text), self._keys)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise SettingsError(f"{self.path}: not valid TOML: {error}") from None
        except ValueError as error:
            raise SettingsError(f"{self.path}: {error}") from None
        if (version := self.top.get("version", VERSION)) not in (VERSION, str(VERSION)):
            raise SettingsError(
                f"{self.path}: format version {version!r:.20}, but this botsieve reads {VERSION}"
            )
        if not isinstance(self.top.setdefault(self._name, []), list):
            raise SettingsError(f"{self.path}: start each {self._name} with [[{self._name}]]")
        self._text = text

    def entries[T](self, make: Callable[[Any], T]) -> list[T]:
        made = []
        for number, table in enumerate(self.top[self._name], 1):
            try:
                made.append(make(table))
            except ValueError as error:
                raise SettingsError(f"{self.path}: {self._name} {number}: {error}") from None
        return made

    def _blocks(self) -> list[str]:
        """The text before the entries, then each entry's, with the comments just above it."""
        text = self._text.replace("\r\n", "\n").rstrip() + "\n"
        blocks = re.split(rf"(?im)^(?=[ \t]*\[\[[ \t]*{self._name}[ \t]*\]\])", text)
        for at in range(len(blocks) - 1, 0, -1):
            above = _TRAILING_COMMENTS.findall(blocks[at - 1])[0]
            blocks[at - 1], blocks[at] = blocks[at - 1].removesuffix(above), above + blocks[at]
        if "version" not in self.top:
            blocks[0] = f"version = {VERSION}\n{blocks[0]}"
        return blocks

    def change(self, remove: Collection[int] = (), add: Sequence[Mapping[str, Any]] = ()) -> None:
        """Drop the entries at some indexes, and append others."""
        kept = [entry for at, entry in enumerate(self.top[self._name]) if at not in remove]
        blocks = self._blocks()
        spelling = re.findall(rf"(?im)^[ \t]*\[\[[ \t]*({self._name})", blocks[-1]) or [self._name]
        text = "".join(block for at, block in enumerate(blocks, -1) if at not in remove)
        for entry in add:
            lines = "".join(f"{key} = {_toml(value)}\n" for key, value in entry.items())
            text = f"{text.rstrip()}\n\n[[{spelling[0]}]]\n{lines}"
        self._write(text, self._name, [*kept, *add])

    def set_option(self, key: str, value: object) -> None:
        head, *rest = self._blocks()
        head = re.sub(rf"(?ims)^[ \t]*{key}[ \t]*=[ \t]*(\[.*?\]|\S+).*?\n", "", head)
        self._write("".join([f"{head.rstrip()}\n{key} = {_toml(value)}\n\n", *rest]), key, value)

    def _write(self, text: str, key: str, expected: object) -> None:
        text = (text.rstrip() + "\n").replace("\n", "\r\n" if "\r\n" in self._text else "\n")
        if len(data := text.encode(errors="replace")) > MAX_TYPED_FILE_BYTES:
            raise OutputError(f"{self.path} would pass {MAX_TYPED_FILE_BYTES >> 20} MiB")
        try:
            self._set(text)
            intact = self.top[key] == expected
        except SettingsError:
            intact = False
        if not intact:
            raise OutputError(f"{self.path}: its layout is unusual, so make this change by hand")
        with replacing(self.path) as file:
            if not self.path.exists() and self.path.with_name(DATABASE).exists():
                hand_over(file, self.path.parent)  # The watcher has to read it.
            file.write(data)


@contextmanager
def editing(path: Path, name: str, options: Collection[str] = ()) -> Iterator[EntryFile]:
    """Two commands take turns. The lock is on the folder, since the file gets replaced."""
    import fcntl

    try:
        folder = os.open(path.resolve().parent, os.O_RDONLY)
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror}") from None
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield EntryFile(path, name, options, create=True)
    finally:
        os.close(folder)
