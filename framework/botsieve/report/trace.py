"""Keeps a few numbers about every call, since no one knows yet which hosts the page will show.

They go to an unnamed temporary file, 32 bytes a flow, so that memory stays level and the input
is read only once.
"""

import tempfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from botsieve.arrays import Array, address_words, numbers
from botsieve.errors import OutputError
from botsieve.hashing import combine
from botsieve.schema import PROTOCOLS, TCP, UDP, UNKNOWN_PROTOCOL, Direction
from botsieve.triage.allow import words

CALL = np.dtype(
    [
        ("host", "i8"),
        ("start", "f8"),
        ("peer", "i4"),
        ("service", "i4"),
        ("sent", "f4"),
        ("received", "f4"),
    ]
)
_CHUNK_ROWS = 1 << 19


def _keys(addresses: Array, sensor: str = "") -> Array:
    hashes = np.full(len(addresses), zlib.crc32(sensor.encode(errors="replace")) + 1, np.int64)
    return combine(combine(hashes, addresses[:, 0]), addresses[:, 1])


def _services(proto: Any, port: Any) -> Any:
    return ((proto == TCP) | (proto == UDP)) * (port + 1) << 8 | proto


def host_key(sensor: str, host: str) -> int:
    return int(_keys(words(host), sensor)[0])


def peer_key(ip: str) -> int:
    return int(_keys(words(ip)).astype(np.int32)[0])


def service_key(proto: str | None, port: int | None) -> int:
    number = PROTOCOLS.index(proto) if proto in PROTOCOLS else UNKNOWN_PROTOCOL
    return int(_services(number, -1 if port is None else port))


def calls_of(sensor: str, flows: pa.RecordBatch) -> Array:
    calls = np.empty(flows.num_rows, CALL)
    calls["host"] = _keys(address_words(flows["src_ip"]), sensor)
    calls["start"] = numbers(flows["start"]) / 1e6
    calls["peer"] = _keys(address_words(flows["dst_ip"]))
    proto = numbers(flows["proto"], UNKNOWN_PROTOCOL)
    calls["service"] = _services(proto, numbers(flows["dst_port"]))
    calls["sent"] = numbers(flows["src_bytes"])
    calls["received"] = numbers(flows["dst_bytes"])
    kept = (numbers(flows["direction"]) <= Direction.INTERNAL) & ~numbers(flows["stray"])
    return calls.take(np.flatnonzero(kept))


class Trace:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (see `close`)
        self.first, self.last = np.inf, -np.inf
        """The earliest and latest call, in seconds."""

    def add(self, calls: Array) -> None:
        if not len(calls):
            return
        self.first = min(self.first, calls["start"].min())
        self.last = max(self.last, calls["start"].max())
        rest = calls.view(np.uint8).data
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            raise OutputError(
                f"cannot keep the report's flows in {tempfile.gettempdir()}: {error.strerror}; "
                "set TMPDIR to a folder with 32 bytes free for each flow"
            ) from None

    def chunks(self) -> Iterator[Array]:
        """The calls in log order."""
        self._file.seek(0)
        while len(calls := np.fromfile(self._file, CALL, _CHUNK_ROWS)):
            yield calls

    def close(self) -> None:
        with suppress(OSError):
            self._file.close()
