"""Sends events to Splunk's HTTP Event Collector."""

import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass

from botsieve import Event
from botsieve.delivery import Paused, Rejected
from botsieve.errors import OutputError
from botsieve.formats import epoch_ms
from botsieve.jsonl import json_text
from botsieve_plugins.sinks.rendering import json_values
from botsieve_plugins.sinks.web import Web

_COLLECTOR = "/services/collector"
_MALFORMED = 6, 12, 13, 15
"""HEC's codes for a bad format, a missing or blank event, and bad indexed fields."""


@dataclass(repr=False, kw_only=True)
class Splunk(Web):
    token_env: str = ""
    token_file: str = ""
    index: str = ""
    source: str = "botsieve"
    sourcetype: str = ""

    def __post_init__(self) -> None:
        address = self._open(self.url, 8088, 8088)
        prefix = address.path.partition(_COLLECTOR)[0].rstrip("/")
        self._path = prefix + _COLLECTOR
        self._channel = {"X-Splunk-Request-Channel": str(uuid.uuid4())}
        self.label = f"splunk+{address.origin}{prefix}"

    def _login(self) -> dict[str, str]:
        if self._address.user or not (token := self._token("token")):
            raise Paused("give the HEC token by token_env or token_file")
        return {"Authorization": f"Splunk {token}"}

    def write(self, events: Sequence[Event]) -> None:
        fields = {"source": self.source, "sourcetype": self.sourcetype or f"botsieve:{self.format}"}
        start = json_text(fields | ({"index": self.index} if self.index else {}))[:-1]
        body = b"".join(
            b'%b,"time":%.3f,"event":%b}\n' % (start, epoch_ms(event["time"]) / 1000, value)
            for event, value in zip(events, json_values(events, self.format), strict=True)
        )
        status, answer = self._post(f"{self._path}/event", body, self._channel)
        if status != 200:
            error = self._failure(status, answer.get("text"))
            raise Rejected(str(error)) if answer.get("code") in _MALFORMED else error
        if answer.get("code") != 0:
            raise Paused("the answer is not that of an HTTP Event Collector; check the URL")
        if "ackId" in answer:
            self._wait_until_indexed(answer["ackId"])

    def _wait_until_indexed(self, receipt: int) -> None:
        """For a token with indexer acknowledgement."""
        due, pause = time.monotonic() + self.timeout_seconds, 0.05
        while time.monotonic() < due:
            question = json_text({"acks": [receipt]})
            status, answer = self._post(f"{self._path}/ack", question, self._channel)
            if status != 200:
                raise self._failure(status, answer.get("text"))
            if answer.get("acks", {}).get(str(receipt)):
                return
            time.sleep(pause)
            pause = min(2 * pause, 2)
        raise OutputError(
            "the events were not indexed in time; raise timeout_seconds if this lasts"
        )
