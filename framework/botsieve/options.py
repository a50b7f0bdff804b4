"""Checks what users type against type hints: plugin options, settings and recipes."""

import dataclasses
import inspect
import re
import tomllib
import unicodedata
from annotationlib import Format, ForwardRef
from collections.abc import Callable, Mapping
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from botsieve.errors import SettingsError, unknown

MAX_TYPED_FILE_BYTES = 16 << 20


def parameters(cls: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """A class's options: its constructor's named parameters. Or a function's.

    A hint may name what is imported for type checkers only.
    """
    signature = inspect.signature(cls, annotation_format=Format.FORWARDREF)
    return {
        name: parameter
        for name, parameter in signature.parameters.items()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }


def describe_options(cls: type) -> list[str]:
    """Each option as `name: type = default`."""
    return [str(parameter) for parameter in parameters(cls).values()]


def checked_options(cls: type, options: Mapping[str, Any], where: str) -> dict[str, Any]:
    """`options` converted to the types that the constructor of `cls` declares."""
    known = parameters(cls)
    for name in options:
        if name not in known:
            raise SettingsError(f"{where}: {unknown('option', name, known)}")
    for name, parameter in known.items():
        if parameter.default is parameter.empty and name not in options:
            raise SettingsError(f"{where}: option {name!r} is required")
    if not options:
        return {}
    hinted = cls if dataclasses.is_dataclass(cls) else cls.__init__  # type: ignore[misc]
    hints = get_type_hints(hinted, include_extras=True, format=Format.FORWARDREF)
    return {
        name: _checked(hints.get(name, Any), value, f"{where}: {name}")
        for name, value in options.items()
    }


def build[T](cls: type[T], options: Any, where: str) -> T:
    """An instance of a dataclass, which may nest others, from a table of options."""
    if not isinstance(options, Mapping):
        raise SettingsError(f"{where}: expected a table of options, not {options!r:.60}")
    try:
        return cls(**checked_options(cls, options, where))
    except ValueError as error:
        raise SettingsError(f"{where}: {error}") from None


def _checked(hint: Any, value: Any, where: str) -> Any:
    origin, inner = get_origin(hint), get_args(hint)
    if hint is Any or type(value) is hint or (hint is float and type(value) is int):
        return value
    if isinstance(hint, ForwardRef) or (origin is UnionType and type(value) in inner):
        return value
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return build(hint, value, where)
    if origin is list and isinstance(value, list):
        return [_checked(inner[0], item, where) for item in value]
    if origin is dict and inner[0] is str and isinstance(value, dict):
        return {key: _checked(inner[1], item, f"{where}.{key}") for key, item in value.items()}

    import pydantic  # Only here: it costs a tenth of the start-up, and most values fit as they are.

    try:
        return pydantic.TypeAdapter(hint).validate_python(value)
    except pydantic.ValidationError as error:
        raise SettingsError(f"{where}: {error.errors()[0]['msg']}, not {value!r:.60}") from None


def read_text(path: Path) -> str:
    """A small file that a person wrote."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_TYPED_FILE_BYTES + 1)
        if len(data) > MAX_TYPED_FILE_BYTES:
            raise SettingsError(f"{path}: larger than {MAX_TYPED_FILE_BYTES >> 20} MiB")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path}: not UTF-8 text; save it as UTF-8") from None


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{path}: not valid TOML: {error}{_culprit(text, error)}") from None


def _culprit(text: str, error: Exception) -> str:
    """Pasted text brings characters that look right. The rest of the line may be a secret."""
    if not (place := re.search(r"line (\d+), column (\d+)\)$", str(error))):
        return ""
    found = text.split("\n", int(place[1]))[int(place[1]) - 1][int(place[2]) - 1 :][:1]
    return (
        f", at {found!r} ({unicodedata.name(found, 'a control character').lower()})"
        if found
        else ""
    )
