"""The status, served to Prometheus."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from botsieve.errors import SettingsError
from botsieve.watching.options import listen_address
from botsieve.watching.status import read_status

_METRICS = {
    "flows_total": ("sensor", "flows", "Flows read"),
    "rejected_total": ("sensor", "rejected", "Records that could not be read"),
    "other_records_total": ("sensor", "other", "Good records that are not flows"),
    "not_judged_total": ("sensor", "not_judged", "Flows with no local end"),
    "repeated_total": ("sensor", "repeated", "Flows that another log had given"),
    "hidden_total": ("sensor", "hidden", "Flows that an allow rule hid"),
    "unread_bytes": ("sensor", "unread_bytes", "Size of what is still to be read"),
    "lag_seconds": ("sensor", "lag_seconds", "Time since the watcher was last level with the logs"),
    "idle_seconds": ("sensor", "idle_seconds", "Time since the last record was read"),
    "sensor_failed": ("sensor", "failed", "1 while a failure holds the sensor up"),
    "shed_total": ("table", "count", "Entries that a full table forgot"),
    "file_flows_total": ("file", "flows", "Flows read from the file"),
    "file_rejected_total": ("file", "rejected", "Records of the file that could not be read"),
    "file_unread_bytes": ("file", "unread_bytes", "Size of what is still to be read of the file"),
    "sink_up": ("sink", "up", "1 unless the last delivery failed"),
    "sink_queue_events": ("sink", "depth", "Events waiting"),
    "sink_queue_bytes": ("sink", "bytes", "Size of the queue"),
    "sink_set_aside_events": ("sink", "set_aside", "Events that the receiver rejected"),
    "sink_delivered_total": ("sink", "delivered", "Events delivered"),
    "sink_shed_total": ("sink", "shed", "Events that a full queue dropped"),
    "open_incidents": ("watcher", "open_incidents", "Incidents that are open"),
    "paused": ("watcher", "paused", "1 while reading waits for room on the disk"),
}
_LABELS = {
    "watcher": [],
    "sensor": ["sensor"],
    "table": ["sensor", "table"],
    "file": ["sensor", "file"],
    "sink": ["sink"],
}


class _Status(Collector):
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def collect(self) -> Iterable[Metric]:
        status = read_status(self._folder)
        sensors = status["sensors"]
        rows: dict[str, dict[tuple[str, ...], Any]] = {
            "watcher": {(): status | {"paused": bool(status["paused"])}},
            "sensor": {(s["name"],): s | {"failed": bool(s["failure"])} for s in sensors},
            "table": {(s["name"], t): {"count": n} for s in sensors for t, n in s["shed"].items()},
            "file": {(s["name"], file["path"]): file for s in sensors for file in s["files"]},
            "sink": {(s["name"],): s | {"up": s["state"] == "ok"} for s in status["sinks"]},
        }
        for name, (subject, key, meaning) in _METRICS.items():
            kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            metric = kind(f"botsieve_{name}", meaning, labels=_LABELS[subject])
            for labels, row in rows[subject].items():
                if row[key] is not None:
                    texts = [label.encode(errors="backslashreplace").decode() for label in labels]
                    metric.add_metric(texts, row[key])
            yield metric


@contextmanager
def serving(address: str, folder: Path) -> Iterator[None]:
    registry = CollectorRegistry()
    registry.register(_Status(folder))
    ProcessCollector(registry=registry)
    host, port = listen_address(address)
    try:
        server, _ = start_http_server(port, host, registry)
    except OSError as error:
        raise SettingsError(f"cannot serve metrics at {host}:{port}: {error.strerror}") from None
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
