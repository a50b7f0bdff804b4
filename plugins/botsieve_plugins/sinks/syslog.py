"""Sends events as RFC 5424 syslog messages, over UDP, TCP or TLS."""

import os
import re
import socket
import ssl
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from botsieve import Event
from botsieve.delivery import Paused, Rejected
from botsieve.errors import OutputError
from botsieve.formats import render
from botsieve.jsonl import json_text
from botsieve_plugins.sinks.remote import Remote, connection_failure, parse_address
from botsieve_plugins.sinks.rendering import rendered

_PORTS = {"tcp": 514, "udp": 514, "tls": 6514}
_FACILITIES = {"user": 1, "daemon": 3, "auth": 4, "authpriv": 10, "audit": 13, "alert": 14}
_FACILITIES |= {f"local{number}": 16 + number for number in range(8)}
_SEVERITIES, _INFORMATIONAL = {"high": 2, "medium": 4, "low": 5}, 6
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,6})?Z", re.ASCII)
_BURST, _BURST_PAUSE_SECONDS = 32, 0.001


@dataclass(repr=False, kw_only=True)
class Syslog(Remote):
    facility: str = "local0"
    framing: Literal["octets", "lines"] = "octets"
    max_bytes: int = 8000
    """rsyslog cuts a message at 8,096 bytes, and takes the rest for another."""
    confirm: bool = True

    batch_bytes = 1_000_000

    def __post_init__(self) -> None:
        address = parse_address(self.url, _PORTS)
        if "://" not in self.url and (address.port == 6514 or self.ca_file or self.cert_file):
            address = parse_address(f"tls://{self.url}", _PORTS)
        if self.facility.lower() not in _FACILITIES:
            raise Paused(f"facility must be one of {', '.join(_FACILITIES)}")
        if not 480 <= self.max_bytes <= (65_000 if address.scheme == "udp" else 1 << 24):
            raise Paused("max_bytes must be from 480 to 16 MiB, or to 65,000 over UDP")
        self._check(address.scheme == "tls")
        self._address, self.label = address, f"syslog+{address.origin}"
        self._facility = _FACILITIES[self.facility.lower()]
        self._machine = re.sub(r"[^!-~]", "_", socket.gethostname())[:255] or "-"
        self._context: ssl.SSLContext | None = None

    def _message(self, event: Event, line: bytes) -> bytes:
        priority = 8 * self._facility + _SEVERITIES.get(event.get("severity", ""), _INFORMATIONAL)
        moment = event["time"] if _TIME.fullmatch(event["time"]) else "-"
        header = f"<{priority}>1 {moment} {self._machine} botsieve - {event['type']} - ".encode()
        while len(header) + len(line) > self.max_bytes and (shorter := _shortened(event)):
            event, line = shorter, render(shorter, self.format)
        return header + line

    def write(self, events: Sequence[Event]) -> None:
        messages = list(map(self._message, events, rendered(events, self.format), strict=True))
        fitting = [message for message in messages if len(message) <= self.max_bytes]
        try:
            (self._send_datagrams if self._address.scheme == "udp" else self._send_stream)(fitting)
        except OSError as error:
            self._context = None  # The next attempt reads the certificates anew.
            raise connection_failure(error, "tcp") from None
        if len(fitting) < len(messages):
            why = f"longer than max_bytes ({self.max_bytes:,})"
            long = [at for at, message in enumerate(messages) if len(message) > self.max_bytes]
            raise Rejected(why, dict.fromkeys(long, why))

    def _send_datagrams(self, messages: list[bytes]) -> None:
        # IPv4 first: a receiver that listens on one family only cannot be told from a silent one.
        found = socket.getaddrinfo(self._address.host, self._address.port, type=socket.SOCK_DGRAM)
        family, kind, _, _, address = min(found, key=lambda one: one[0] != socket.AF_INET)
        with socket.socket(family, kind) as link:
            link.settimeout(self.timeout_seconds)
            link.connect(address)
            for at, message in enumerate(messages):
                link.send(message)
                if at % _BURST == _BURST - 1 or at == len(messages) - 1:
                    time.sleep(_BURST_PAUSE_SECONDS)  # Spares the receiver's buffer.
            _raise_pending(link)

    def _send_stream(self, messages: list[bytes]) -> None:
        """Syslog has no acknowledgement, so each batch has its own connection: a receiver that
        closes it in turn, without a reset, has read everything."""
        if self.framing == "octets":
            frames = b"".join(b"%d %b" % (len(message), message) for message in messages)
        else:
            frames = b"\n".join([*messages, b""])
        with self._connect() as link:
            link.sendall(frames)
            if not self.confirm:
                link.settimeout(min(0.2, self.timeout_seconds))
            try:
                _hang_up(link)
            except TimeoutError:
                if self.confirm:
                    raise OutputError(
                        "the receiver did not close the connection in turn, so it may not have "
                        "read the events; if it never does, set confirm=false"
                    ) from None

    def _connect(self) -> socket.socket:
        scheme, host, port, *_ = self._address
        if scheme == "tls":
            self._context = self._context or self._tls()
        link = socket.create_connection((host, port), self.timeout_seconds)
        return self._context.wrap_socket(link, server_hostname=host) if self._context else link


def _hang_up(link: socket.socket) -> None:
    if isinstance(link, ssl.SSLSocket):
        with suppress(ssl.SSLEOFError, ssl.SSLZeroReturnError):  # Not all answer a close_notify.
            link.unwrap()
    with suppress(OSError):  # If the connection is gone, what follows tells how it went.
        link.shutdown(socket.SHUT_WR)
    link.recv(1)
    _raise_pending(link)


def _raise_pending(link: socket.socket) -> None:
    if code := link.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
        raise OSError(code, os.strerror(code))


def _shortened(event: Event) -> Event | None:
    """The event with a quarter less of its largest list. Lists are in order, worst first."""
    lists = [name for name, value in event.items() if isinstance(value, list) and len(value) > 1]
    if not lists:
        return None
    name = max(lists, key=lambda name: len(json_text(event[name])))
    return event | {name: event[name][: len(event[name]) * 3 // 4], "truncated": True}
