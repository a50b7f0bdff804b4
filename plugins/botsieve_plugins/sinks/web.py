"""What the HTTP sinks share. No redirect is followed and no proxy is used."""

import json
import re
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from http.client import HTTPException, responses
from typing import Any, NamedTuple
from urllib.parse import quote

import urllib3

from botsieve.delivery import Paused, Rejected
from botsieve.errors import OutputError
from botsieve_plugins.sinks.remote import Address, Remote, connection_failure, parse_address

MAX_ANSWER_BYTES = 16 << 20
_QUOTED_CHARACTERS = 300


class Answer(NamedTuple):
    status: int
    body: dict[str, Any]
    """Empty unless it is a JSON object."""


@dataclass(repr=False, kw_only=True)
class Web(Remote):
    batch_bytes = 1_000_000

    def _open(self, url: str, http_port: int, https_port: int) -> Address:
        if re.match(r"(\w+://)?[^/@]*:(?!//)[^@]*@", self.url):
            raise Paused("a URL may not hold a password; use password_env or password_file")
        self._address = parse_address(url, {"https": https_port, "http": http_port})
        self._pool: urllib3.HTTPConnectionPool | None = None
        self._hidden: set[str] = set()
        self._check(self._address.scheme == "https")
        self._login()
        return self._address

    def _login(self) -> dict[str, str]:
        """The headers that say who we are. Asked at each request, so that a file can be renewed."""
        raise NotImplementedError

    def _token(self, name: str) -> str:
        if not (token := self._secret(name)).isascii():
            raise Paused(f"the {name} must be ASCII")
        self._hidden.add(token)
        return token

    def _basic(self, user: str) -> dict[str, str]:
        user, password = user or self._address.user, self._secret("password")
        if bool(user) != bool(password):
            raise Paused("a login needs both a user, and password_env or password_file")
        if not user:
            return {}
        encoded = b64encode(f"{user}:{password}".encode()).decode()
        self._hidden |= {password, encoded}
        return {"Authorization": f"Basic {encoded}"}

    def _quoted(self, text: object) -> str:
        """The server's words, which may echo a secret."""
        text = str(text)
        for secret in sorted(filter(None, self._hidden), key=len, reverse=True):
            for form in (secret, json.dumps(secret)[1:-1], repr(secret)[1:-1], quote(secret, "")):
                text = text.replace(form, "***")
        return text[:_QUOTED_CHARACTERS]

    def _connection(self) -> urllib3.HTTPConnectionPool:
        scheme, host, port, *_ = self._address
        if self._pool is None and scheme == "http":
            self._pool = urllib3.HTTPConnectionPool(host, port)
        elif self._pool is None:
            if not self.verify:  # The user has said so already.
                urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
            tls = self._tls()
            self._pool = urllib3.HTTPSConnectionPool(
                host, port, ssl_context=tls, cert_reqs=tls.verify_mode
            )
        return self._pool

    def _post(self, path: str, body: bytes, headers: Mapping[str, str] | None = None) -> Answer:
        usual = {"Content-Type": "application/json", "User-Agent": "botsieve"}
        try:
            response = self._connection().urlopen(
                "POST", path, body, {**usual, **(headers or {}), **self._login()},
                retries=False, redirect=False, timeout=self.timeout_seconds,
                preload_content=False, decode_content=False,
            )  # fmt: skip
            text = response.read(MAX_ANSWER_BYTES)
            if not response.closed:
                response.close()
            response.release_conn()
        except (urllib3.exceptions.HTTPError, HTTPException, OSError) as error:
            self.close()  # The next attempt reads the certificates anew.
            raise connection_failure(error, "http") from None
        with suppress(ValueError, RecursionError):
            if isinstance(parsed := json.loads(text), dict):
                return Answer(response.status, parsed)
        return Answer(response.status, {})

    def _failure(self, status: int, said: object = "") -> OutputError:
        """What a status other than success means, where the protocol says no more."""
        text = f"HTTP {status} {responses.get(status, '')}".strip()
        text += f": {self._quoted(said)}" if said else ""
        if 300 <= status < 400:
            return Paused(f"{text}; redirects are not followed, so give the final URL")
        if status == 413:
            return Rejected(text)
        return OutputError(text) if status in (408, 425, 429) or status >= 500 else Paused(text)

    def close(self) -> None:
        if self._pool is not None:
            self._pool.close()
        self._pool = None
