"""Events about botsieve itself. They carry the wall clock's time."""

import hashlib
from datetime import UTC, datetime
from typing import Any, Literal

from botsieve.contracts import Event


def health_event(
    kind: str,
    message: str,
    sensor: str | None = None,
    severity: Literal["low", "medium", "high"] = "medium",
    **details: Any,
) -> Event:
    """`details` are JSON values. They are nested, so that none clashes with an incident's field."""
    now = datetime.now(UTC)
    return {
        "type": "health",
        "id": hashlib.sha256(ascii((now, sensor, kind, message)).encode()).hexdigest()[:20],
        "revision": 1,
        "time": f"{now:%Y-%m-%dT%H:%M:%S}Z",
        "sensor": sensor,
        "kind": kind,
        "severity": severity,
        "message": message,
        "details": details,
    }
