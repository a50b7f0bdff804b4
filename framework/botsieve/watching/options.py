"""The `[watch]` table of the settings file."""

import os
from dataclasses import dataclass
from pathlib import Path

PRINTING = "file:-"
"""The sink of a watcher that was given none."""


@dataclass(frozen=True)
class WatchOptions:
    state: str = ""
    """The state folder."""
    metrics: str = ""
    """Where to serve Prometheus metrics: PORT, on loopback, or ADDRESS:PORT."""
    heartbeat_seconds: float = 0
    """How often to send a heartbeat event; 0 for never."""
    silent_seconds: float = 900
    """How long a sensor's logs may stand still before a health event; 0 for ever."""
    free_disk_mb: int | None = None
    """Pause while the state's disk has less. Default: 5% of the disk, up to 1,000."""
    nice: int = 10
    """The least niceness to run at."""

    def __post_init__(self) -> None:
        for name in ("heartbeat_seconds", "silent_seconds", "free_disk_mb"):
            if not (getattr(self, name) or 0) >= 0:
                raise ValueError(f"{name} must be 0 or more")
        if not 0 <= self.nice <= 19:
            raise ValueError("nice must be from 0 to 19")
        if self.metrics:
            listen_address(self.metrics)


def listen_address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not (port.isdecimal() and 0 < int(port) < 65536):
        raise ValueError(f"metrics must be PORT or ADDRESS:PORT, not {text!r}")
    return host.strip("[]") or "127.0.0.1", int(port)


def state_folder(given: str | Path | None, options: WatchOptions) -> Path:
    """`--state`, or the settings' folder, or systemd's, or the user's own."""
    chosen = given or options.state or os.environ.get("STATE_DIRECTORY", "").partition(":")[0]
    home = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
    return Path(os.path.expanduser(chosen or f"{home}/botsieve"))  # noqa: PTH111 (never raises)
