"""Posts events to a URL."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from botsieve import Event
from botsieve.delivery import Paused, Rejected
from botsieve.formats import render_lines
from botsieve_plugins.sinks.rendering import json_values
from botsieve_plugins.sinks.web import Web


@dataclass(repr=False)
class Webhook(Web):
    """The URL's path and query are often the secret, so neither they nor an answer are quoted."""

    url: str = ""
    url_env: str = ""
    url_file: str = ""
    body: Literal["array", "lines", "single"] = "array"
    token_env: str = ""
    token_file: str = ""
    token_header: str = ""
    user: str = ""
    password_env: str = ""
    password_file: str = ""

    keeps_query = True

    def __post_init__(self) -> None:
        if bool(self.url) == bool(hidden := self._secret("url")):
            raise Paused("a webhook needs one URL: after webhook:, or by url_env or url_file")
        if not re.fullmatch(r"[A-Za-z0-9_-]*", self.token_header):
            raise Paused("token_header must be a header's name alone, such as X-Api-Key")
        address = self._open(self.url or hidden, 80, 443)
        self._path = (address.path or "/") + (f"?{address.query}" if address.query else "")
        self.label = (
            f"webhook+{address.origin}/~{hashlib.sha256(self._path.encode()).hexdigest():.4}"
        )
        self.batch_events = 1 if self.body == "single" else 1000

    def _login(self) -> dict[str, str]:
        basic, token = self._basic(self.user), self._token("token")
        if token and self.token_header:
            return basic | {self.token_header: token}
        if token and basic:
            raise Paused("a token beside a password needs its own token_header")
        return {"Authorization": f"Bearer {token}"} if token else basic

    def write(self, events: Sequence[Event]) -> None:
        if self.body == "lines":
            body = render_lines(events, self.format)
            kind = "text/plain; charset=utf-8" if self.format == "cef" else "application/x-ndjson"
        else:
            body, kind = b",".join(json_values(events, self.format)), "application/json"
            body = b"[%b]" % body if self.body == "array" else body
        status, _ = self._post(self._path, body, {"Content-Type": kind})
        if not 200 <= status < 300:
            error = self._failure(status)
            raise Rejected(str(error)) if status in (400, 422) else error
