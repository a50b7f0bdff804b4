"""What Kafka's reader and writer share: the address, TLS, SASL and the first contact."""

import re
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer

from botsieve.delivery import Paused
from botsieve.errors import OutputError
from botsieve_plugins.sinks.remote import MAX_SECRET_BYTES, Remote, parse_address

_PORTS = {"tcp": 9092, "tls": 9093}
_URL = re.compile(r"(?:(\w+)://)?([^/]*)/([\w.-]{1,249})/?", re.ASCII)
_FAULTS = {
    KafkaError._AUTHENTICATION: "the broker refused the login; check user, password and mechanism",
    KafkaError._SSL: "the TLS session failed; check ca_file and cert_file",
}
_FIRST_WAIT_SECONDS = 0.5


@dataclass(repr=False, kw_only=True)
class Client(Remote):
    user: str = ""
    password_env: str = ""
    password_file: str = ""
    mechanism: Literal["plain", "scram-sha-256", "scram-sha-512"] = "plain"
    properties_file: str = ""

    def __post_init__(self) -> None:
        if not (found := _URL.fullmatch(self.url)):
            raise Paused("write it as kafka://HOST:PORT/TOPIC, with commas between several brokers")
        secured = self.ca_file or self.cert_file or self.user
        scheme, self._topic = found[1] or ("tls" if secured else "tcp"), found[3]
        brokers = [parse_address(f"{scheme}://{one}", _PORTS) for one in found[2].split(",")]
        if any(broker.user for broker in brokers):
            raise Paused("give the login as the option user, not before the address")
        self._brokers = ",".join(broker.origin.partition("://")[2] for broker in brokers)
        self._encrypted = scheme.lower() == "tls"
        self._check(self._encrypted)
        if bool(self.user) != bool(self._secret("password")):
            raise Paused("a login needs both user and a password_env or password_file")
        self._errors: dict[int, str] = {}
        """The library's latest words for each error code."""
        self._properties()

    def _properties(self) -> dict[str, str]:
        """The file's librdkafka settings. Any value may be a secret, so none is repeated."""
        if not self.properties_file:
            return {}
        try:
            with Path(self.properties_file).open(encoding="utf-8-sig", errors="replace") as file:
                lines = [line.strip() for line in file.readlines(MAX_SECRET_BYTES)]
        except OSError as error:
            raise Paused(f"cannot read {self.properties_file}: {error.strerror}") from None
        properties = {}
        for number, line in enumerate(lines, 1):
            if found := re.fullmatch(r"([\w.]+)\s*=\s*(.*)", line):
                properties[found[1].lower()] = found[2]
            elif line and not line.startswith("#"):
                raise Paused(f"{self.properties_file}:{number}: write it as name=value")
        return properties

    def _security(self) -> dict[str, Any]:
        protocol = "ssl" if self._encrypted else "plaintext"
        settings = {
            "security.protocol": f"sasl_{protocol}" if self.user else protocol,
            "sasl.mechanism": self.user and self.mechanism.upper(),
            "sasl.username": self.user,
            "sasl.password": self._secret("password"),
            "ssl.ca.location": self.ca_file,
            "ssl.certificate.location": self.cert_file,
            "ssl.key.location": self.key_file or self.cert_file,
            "ssl.key.password": self._secret("key_password"),
            "enable.ssl.certificate.verification": "" if self.verify else "false",
        }
        return {name: value for name, value in settings.items() if value}

    def _create[C: (Consumer, Producer)](
        self, kind: type[C], defaults: dict[str, Any], fixed: dict[str, Any]
    ) -> C:
        """The properties file may change `defaults`. What is promised rests on `fixed`."""
        self._errors = {}
        common = {"client.id": "botsieve", "enable.metrics.push": False, "log_level": 0}
        own = {"bootstrap.servers": self._brokers, "error_cb": self._note}
        try:
            return kind(common | defaults | self._security() | self._properties() | fixed | own)
        except KafkaException as error:
            named = re.search(r'property:? "([\w.]+)"', error.args[0].str())
            what = f"the property {named[1]}" if named else "these TLS, SASL or other settings"
            raise Paused(f"the Kafka library refuses {what}") from None

    def _note(self, error: KafkaError) -> None:
        self._errors[error.code()] = error.str()

    def _reach(self, client: Consumer | Producer) -> Any:
        """The topic's partitions, or why not. A consumer must have no partition assigned yet."""
        due, wait = time.monotonic() + self.timeout_seconds, _FIRST_WAIT_SECONDS
        while True:
            with suppress(KafkaException):
                metadata = client.list_topics(
                    self._topic, max(min(wait, due - time.monotonic()), 0)
                )
                break
            client.poll(0)
            # One address of a name may refuse while the next has yet to be tried.
            down = wait > _FIRST_WAIT_SECONDS and KafkaError._ALL_BROKERS_DOWN in self._errors
            if down or time.monotonic() >= due:
                raise self._unreachable()
            wait *= 2
        if error := metadata.topics[self._topic].error:
            raise self._refusal(error)
        return metadata

    def _unreachable(self) -> OutputError:
        for code, words in _FAULTS.items():
            if code in self._errors:
                return Paused(f"{self._brokers}: {words}")
        said = self._errors.get(KafkaError._RESOLVE) or self._errors.get(KafkaError._TRANSPORT, "")
        why = re.sub(r"^\S+: | \(after \d+ms in state .*", "", said)
        why = why or f"no answer in {self.timeout_seconds:g} s"
        return OutputError(f"cannot reach a Kafka broker at {self._brokers}: {why}")

    def _refusal(self, error: KafkaError) -> OutputError:
        if error.code() in (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC):
            return Paused(f"{self._brokers} has no topic {self._topic!r}; create it")
        lasting = "AUTHORIZATION" in error.name()
        return (Paused if lasting else OutputError)(f"topic {self._topic!r}: {error.str()}")
