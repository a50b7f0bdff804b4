"""What the user has asked a watcher to follow."""

import glob
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from botsieve.errors import SourceError
from botsieve.files import is_stream
from botsieve.settings import Settings, url_scheme
from botsieve.transports import links_among
from botsieve.watching.setup import Setup


class Plan(NamedTuple):
    settings: Settings
    sensors: Mapping[str, Sequence[str]]
    """Each one's paths. The name "" stands for this machine's, as the state first knew it."""

    def paths(
        self, host: str, known: Mapping[str, Sequence[str]], setup: Setup
    ) -> dict[str, list[str]]:
        """A path that was watched before may be away for a while. A new one may be a slip."""
        found: dict[str, list[str]] = {}
        for name, texts in self.sensors.items():
            paths = found.setdefault(name := name or host, [])
            for text in texts:
                if url_scheme(text):
                    paths.append(text)
                    continue
                path = Path(os.path.abspath(os.path.expanduser(text)))  # noqa: PTH100, PTH111
                if text == "-" or is_stream(path):
                    raise SourceError(f"{text}: watch follows files and folders; score reads pipes")
                awaited = path.suffix and (path.parent.is_dir() or path.parent.is_symlink())
                expected = awaited or glob.has_magic(text) or str(path) in known.get(name, ())
                if not text or not (expected or os.path.lexists(path)):
                    raise SourceError(f"sensor {name!r}: {text}: no such file or folder")
                paths.append(str(path))
            links_among(paths, setup.settings, setup.registry)
        return found


def is_gone(text: str) -> bool:
    """A log or a `current` link comes and goes with its writer. The folder that holds it stays."""
    path = Path(text)
    folder = path.parent if path.suffix or path.name == "current" else path
    return not (url_scheme(text) or glob.has_magic(text) or os.path.lexists(folder))
