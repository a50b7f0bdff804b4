"""What a watcher has done, read from its state folder."""

import fcntl
import json
import sqlite3
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from botsieve.delivery import queue_status
from botsieve.watching.database import CAMPAIGNS_FORMAT, LOCK, fact, reading

COUNTS = ("flows", "rejected", "other", "not_judged", "repeated")


def _is_running(folder: Path) -> bool:
    with suppress(FileNotFoundError), (folder / LOCK).open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _open_campaigns(connection: sqlite3.Connection) -> int:
    if not fact(connection, CAMPAIGNS_FORMAT):
        return 0
    records = connection.execute("SELECT record FROM campaigns WHERE kind = 'standing'")
    events = (json.loads(record)[0] for (record,) in records)
    return sum((event["type"], event["status"]) == ("campaign", "open") for event in events)


def read_status(folder: Path) -> dict[str, Any]:
    with reading(folder) as connection:
        running, now = _is_running(folder), time.time()
        failures = (running and fact(connection, "failures")) or {}
        paused = fact(connection, "paused") if running else None
        stored = dict(connection.execute("SELECT name, progress FROM sensors"))
        sensors = []
        for name, paths in (fact(connection, "paths") or {}).items():
            progress = json.loads(stored.get(name, "{}"))
            totals, status = progress.get("totals", {}), progress.get("status", {})
            behind, read = status.get("behind_since"), status.get("read_at")
            if paused or name in failures:
                behind = behind or read
            sensors.append(
                {"name": name, "paths": paths, "failure": failures.get(name)}
                | {count: totals.get(count, 0) for count in COUNTS}
                | {
                    "found": progress.get("found", {}),
                    "hidden": status.get("hidden", 0),
                    "unread_bytes": status.get("unread_bytes", 0),
                    "lag_seconds": round(now - behind, 1) if behind else 0,
                    "idle_seconds": round(now - read, 1) if read else None,
                    "waiting_for": status.get("waiting_for"),
                    "shed": status.get("shed", {}),
                    "files": status.get("files", []),
                }
            )
        query = "SELECT count(*) FROM incidents WHERE closed IS NULL"
        return {
            "running": running,
            "paused": paused,
            "open_incidents": connection.execute(query).fetchone()[0],
            "open_campaigns": _open_campaigns(connection),
            "sensors": sensors,
            "sinks": [queue._asdict() for queue in queue_status(connection)],
            "health": fact(connection, "health") or [],
        }
