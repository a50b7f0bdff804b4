"""Writes events to a Kafka topic."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from confluent_kafka import KafkaError, KafkaException, Producer

from botsieve import Event
from botsieve.delivery import Rejected
from botsieve.errors import OutputError
from botsieve_plugins.kafka.client import Client
from botsieve_plugins.sinks.rendering import rendered

_NEVER = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.INVALID_RECORD)


@dataclass(repr=False)
class KafkaSink(Client):
    """An event is one message. Its key is its id, so that its revisions stay in order."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.label = f"kafka://{self._brokers}/{self._topic}"
        self._producer: Producer | None = None

    def write(self, events: Sequence[Event]) -> None:
        try:
            failures = self._send(events)
            for error in failures.values():
                if error.code() not in _NEVER:
                    timed_out = error.code() == KafkaError._MSG_TIMED_OUT
                    raise self._unreachable() if timed_out else self._refusal(error)
        except OutputError:
            self.close()  # The next attempt reads the password and the certificates anew.
            raise
        if failures:  # A broker refuses a whole batch for one message, so several may be innocent.
            reasons = {at: error.str() for at, error in failures.items()}
            raise Rejected(min(reasons.values()), reasons if len(reasons) == 1 else None)

    def _send(self, events: Sequence[Event]) -> dict[int, KafkaError]:
        if self._producer is None:
            defaults = {"enable.idempotence": True, "compression.type": "lz4"}
            fixed = {"acks": "all", "message.timeout.ms": int(self.timeout_seconds * 1000) + 10}
            self._producer = self._create(Producer, defaults, fixed)
            self._reach(self._producer)
        failures: dict[int, KafkaError] = {}

        def done(at: int, error: KafkaError | None, _: object) -> None:
            if error:
                failures[at] = error

        for at, (event, line) in enumerate(zip(events, rendered(events, self.format), strict=True)):
            try:
                self._producer.produce(
                    self._topic, line, event["id"], on_delivery=partial(done, at)
                )
            except KafkaException as error:
                failures[at] = error.args[0]
        if self._producer.flush(self.timeout_seconds + 2):
            raise self._unreachable()
        return failures

    def close(self) -> None:
        if self._producer is not None:
            self._producer.purge()
            self._producer.poll(0)
        self._producer = None
