"""Expected failures. The CLI prints these without a traceback."""

from collections.abc import Iterable


class BotsieveError(Exception):
    """The job cannot be done; the message says what, where and what to do."""


class SettingsError(BotsieveError):
    """A setting, recipe or option is wrong."""


class PluginError(BotsieveError):
    """A plugin is missing, broken or breaks its contract."""


class SourceError(BotsieveError):
    """An input cannot be read as flows."""


class ModelError(BotsieveError):
    """A model cannot be trained, saved or loaded."""


class OutputError(BotsieveError):
    """Results cannot be written or delivered."""


class ClusterError(BotsieveError):
    """The Dask cluster cannot do the job."""


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """Word the complaint about a name that is not among `known`, with the nearest one."""
    from difflib import get_close_matches

    choices = {choice.lower(): choice for choice in sorted(known)}
    if nearest := get_close_matches(name.lower(), choices, n=1):
        return f"unknown {what} {name!r}; did you mean {choices[nearest[0]]!r}?"
    return f"unknown {what} {name!r}; known: {', '.join(choices.values()) or 'none'}"
