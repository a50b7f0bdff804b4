"""What the network sinks share: an address, TLS, and secrets that no message repeats."""

import os
import re
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from botsieve.delivery import Paused
from botsieve.errors import OutputError
from botsieve.formats import Format

MAX_SECRET_BYTES = 1 << 16
_NOT_TLS = {"WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE", "PACKET_LENGTH_TOO_LONG"}


class Address(NamedTuple):
    scheme: str
    host: str
    port: int
    path: str
    query: str
    user: str

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"


def parse_address(url: str, ports: Mapping[str, int]) -> Address:
    """`ports` has each scheme's usual port. The first scheme is the default."""
    url = url if re.match(r"\w+://", url) else f"{next(iter(ports))}://{url}"
    try:
        parts = urlsplit(url)
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        host = ""
    if not re.fullmatch(r"[\w.:%-]+", host):
        raise Paused("the address must be HOST or HOST:PORT, with an IPv6 address in [brackets]")
    if parts.scheme not in ports:
        raise Paused(f"the transport must be one of {', '.join(ports)}")
    if parts.password:
        raise Paused("a URL may not hold a password; use password_env or password_file")
    user = unquote(parts.username or "")
    return Address(parts.scheme, host, port or ports[parts.scheme], parts.path, parts.query, user)


@dataclass(repr=False)
class Remote:
    url: str
    _: KW_ONLY
    format: Format = "json"
    timeout_seconds: float = 30
    ca_file: str = ""
    cert_file: str = ""
    key_file: str = ""
    key_password_env: str = ""
    key_password_file: str = ""
    verify: bool = True

    def _check(self, encrypted: bool) -> None:
        """Refuse bad options now, and not at the first event."""
        if not 0 < self.timeout_seconds <= 3600:
            raise Paused("timeout_seconds must be above 0 and at most 3,600")
        if self.key_file and not self.cert_file:
            raise Paused("key_file needs a cert_file")
        if encrypted:
            self._tls()
        elif self.ca_file or self.cert_file:
            raise Paused("ca_file and cert_file need TLS, and this URL's transport is plain")

    def _secret(self, name: str) -> str:
        """What the option `name_env` or `name_file` leads to now, or nothing.

        A user may put the secret itself in either by mistake, so messages take care.
        """
        variable, file = getattr(self, f"{name}_env"), getattr(self, f"{name}_file")
        if variable and file:
            raise Paused(f"give {name}_env or {name}_file, not both")
        if variable:
            shown = f" ({variable})" if re.fullmatch(r"[A-Z]+(_[A-Z0-9]+)+", variable) else ""
            text, where = os.environ.get(variable, ""), f"the variable that {name}_env names{shown}"
        elif file:
            text, where = _read_secret(file, name), f"the file that {name}_file names"
        else:
            return ""
        if not (text := text.strip()):
            raise Paused(f"{where} is {'unset or ' if variable else ''}empty")
        if not text.isprintable() or len(text) > MAX_SECRET_BYTES:
            raise Paused(f"{where} must hold the {name} alone, as one line of UTF-8")
        return text

    def _tls(self) -> ssl.SSLContext:
        with _loading(f"ca_file {self.ca_file}"):
            context = ssl.create_default_context(cafile=self.ca_file or None)
        if not self.verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if self.cert_file:
            password = self._secret("key_password")  # Even if empty, or OpenSSL would prompt.
            with _loading(f"cert_file {self.cert_file} with its key (key_file, key_password_file)"):
                context.load_cert_chain(self.cert_file, self.key_file or None, password)
        return context


def _read_secret(file: str, name: str) -> str:
    try:
        with Path(file).open(encoding="utf-8-sig", errors="surrogateescape") as text:
            return text.read(MAX_SECRET_BYTES + 1)
    except OSError as error:
        raise Paused(f"cannot read the file that {name}_file names: {error.strerror}") from None


@contextmanager
def _loading(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        why = "not PEM, or no match" if isinstance(error, ssl.SSLError) else error.strerror
        raise Paused(f"cannot load {what}: {why}") from None


def connection_failure(error: BaseException, plain: str) -> OutputError:
    """Only the system's own words are kept: a library's may quote the URL or the answer."""
    while not isinstance(error, OSError) and (cause := error.__cause__ or error.__context__):
        error = cause
    if isinstance(error, ssl.SSLCertVerificationError):
        return Paused(
            f"the server's certificate is not trusted ({error.verify_message}); "
            "for a private CA, set ca_file"
        )
    if isinstance(error, ssl.SSLError) and (reason := error.reason or "") in _NOT_TLS:
        return Paused(f"the server does not speak TLS; to do without, write NAME+{plain}://")
    if isinstance(error, ssl.SSLError) and "ALERT" in reason:
        words = reason.lower().replace("_", " ")
        return Paused(f"the server refused the TLS session ({words}); check cert_file")
    if isinstance(error, TimeoutError):
        return OutputError("no answer in time")
    words = getattr(error, "strerror", None) or f"the exchange broke off ({type(error).__name__})"
    return OutputError(words)
