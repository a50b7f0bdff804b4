"""Stores events in OpenSearch or Elasticsearch, through `_bulk`."""

import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, unquote

from botsieve import Event
from botsieve.delivery import Paused, Rejected
from botsieve.errors import OutputError
from botsieve.formats import delivery_key
from botsieve.jsonl import json_text
from botsieve_plugins.sinks.rendering import json_values, rendered
from botsieve_plugins.sinks.web import Web

_STORED = 200, 201, 409
_SET_UP = re.compile(
    r"(index_closed|invalid_index_name|validation)_exception"
    r"|\w+: (no write index|pipeline with id|Limit of total fields)"
)
"""Errors that have the status 400, though the document is not to blame."""
_NO_TIMESTAMP = re.compile(r"^(data stream timestamp field|documents must contain .* timestamp)")


@dataclass(repr=False, kw_only=True)
class OpenSearch(Web):
    """Each event is created under an id of its own, so a repeat is refused and does no harm."""

    index: str = ""
    user: str = ""
    password_env: str = ""
    password_file: str = ""
    api_key_env: str = ""
    api_key_file: str = ""

    batch_events, batch_bytes = 5000, 2_000_000

    def __post_init__(self) -> None:
        address = self._open(self.url, 9200, 9200)
        prefix, index = address.path.rstrip("/").removesuffix("/_bulk"), self.index
        if not index:
            prefix, _, index = prefix.rpartition("/")
            index = unquote(index) or "botsieve"
        if index != index.lower() or re.search(r'[\\/*?"<>|,#:\s]|^[-_+]|^\.\.?$', index):
            raise Paused(f"{index!r} cannot name an index; use small letters, digits and dashes")
        self._path = f"{prefix}/{quote(index)}"
        self.label = f"{type(self).__name__.lower()}+{address.origin}{self._path}"

    def _login(self) -> dict[str, str]:
        basic, key = self._basic(self.user), self._token("api_key")
        if basic and key:
            raise Paused("give a user and password or an API key, not both")
        return {"Authorization": f"ApiKey {key}"} if key else basic

    def write(self, events: Sequence[Event]) -> None:
        documents = json_values(events, self.format)
        if self.format == "cef":
            documents = [
                b'{"@timestamp":%b,"message":%b}' % (json_text(event["time"]), line)
                for event, line in zip(events, documents, strict=True)
            ]
        body = b"".join(
            b'{"create":{"_id":%b}}\n%b\n' % (json_text(key), document)
            for key, document in zip(_ids(events), documents, strict=True)
        )
        status, answer = self._post(
            f"{self._path}/_bulk?filter_path=error,errors,items.*.status,items.*.error",
            body,
            {"Content-Type": "application/x-ndjson"},
        )
        if status != 200:
            raise self._failure(status, ": ".join(filter(None, _error(answer))))
        try:
            items = [item["create"] for item in answer["items"]]
            failed = {at: item for at, item in enumerate(items) if item["status"] not in _STORED}
        except KeyError, TypeError:
            items = []
        if len(items) != len(events):
            raise Paused("the answer is not that of a _bulk endpoint; check the URL")
        if failed:
            reasons = {at: self._reason(item) for at, item in failed.items()}
            raise Rejected("malformed events", reasons)

    def _reason(self, item: dict[str, Any]) -> str:
        """Why a document is malformed. Any other failure is raised."""
        text = ": ".join(_error(item))
        if _NO_TIMESTAMP.search(_cause(item)):
            raise Paused("a data stream needs @timestamp; set format=ecs")
        if item["status"] in (400, 413) and not _SET_UP.match(text):
            return self._quoted(text)
        if text.startswith("cluster_block") and item["status"] < 500:  # A full disk's is a 429.
            raise Paused(self._quoted(text))
        raise self._failure(item["status"], text)

    def mark(self) -> bool:
        return True

    def recover(self, mark: bool, events: Sequence[Event]) -> list[int]:
        """Ids are unique only within one index, and an alias may have rolled over meanwhile.

        Where searching fails or is not allowed, everything is sent again.
        """
        keys = _ids(events)
        query = json_text({"query": {"ids": {"values": keys}}, "size": len(keys), "_source": False})
        with suppress(OutputError):
            if self._post(f"{self._path}/_refresh", b"").status in (200, 403):
                _, answer = self._post(f"{self._path}/_search?filter_path=hits.hits._id", query)
                held = {hit["_id"] for hit in answer.get("hits", {}).get("hits", ())}
                return [at for at, key in enumerate(keys) if key in held]
        return []


class Elasticsearch(OpenSearch):
    """The same protocol."""


def _ids(events: Sequence[Event]) -> list[str]:
    """Another model or allow rule gives other events under the same keys, and those must stay."""
    lines = zip(events, rendered(events, "json"), strict=True)
    return [f"{delivery_key(event)}-{zlib.crc32(line):08x}" for event, line in lines]


def _error(answer: dict[str, Any]) -> tuple[str, str]:
    error = answer.get("error") or ""
    if isinstance(error, dict):
        return str(error.get("type", "")), str(error.get("reason", ""))
    return "", str(error)


def _cause(item: dict[str, Any]) -> str:
    error = item.get("error")
    return _error({"error": error.get("caused_by", error)})[1] if isinstance(error, dict) else ""
