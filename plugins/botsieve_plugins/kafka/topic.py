"""Reads a Kafka topic from the offsets that the framework has kept."""

import time
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any, Literal

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from botsieve import Fetched
from botsieve.delivery import Paused
from botsieve.errors import OutputError, SourceError
from botsieve_plugins.kafka.client import Client
from botsieve_plugins.kafka.merge import Merge
from botsieve_plugins.kafka.messages import as_lines

_BATCH_MESSAGES, _WAIT_SECONDS = 5000, 0.2
_MAX_HELD_BYTES = 32 << 20
"""Beyond this, the partitions that are ahead in time are paused."""
_REFRESH_SECONDS = 15
_USUAL_BYTES = 400
_HARMLESS = (KafkaError.GROUP_AUTHORIZATION_FAILED,)
"""The library looks for the group's coordinator, though no group is joined."""


@dataclass(repr=False, kw_only=True)
class Topic(Client):
    """Takes every partition itself, so no rebalance can give a sensor's flows to another reader."""

    start: Literal["earliest", "latest"] = "earliest"
    group: str = ""
    """Copy the offsets to this consumer group, for tools that show lag. They are never read."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.format != "json":
            raise Paused("format is an option of the sink; a log's format is recognised")
        self.label = f"kafka:{self._topic}"
        self._stored: Mapping[str, int] = {}

    def stored(self, position: Mapping[str, int]) -> None:
        self._stored = position

    def read(self, position: Mapping[str, int] | None) -> Generator[Fetched]:
        """A position has an offset for each `CLUSTER/PARTITION`, so brokers may be renamed."""
        defaults = {
            "queued.max.messages.kbytes": 16 << 10,
            "fetch.queue.backoff.ms": 20,
            "fetch.wait.max.ms": 250,
        }
        fixed = {
            "group.id": self.group or "botsieve",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "error",
        }
        try:
            while True:
                with closing(self._create(Consumer, defaults, fixed)) as consumer:
                    for fetched in self._session(consumer, position or {}):
                        position = fetched.position
                        yield fetched
                time.sleep(_WAIT_SECONDS)
        except KafkaException as error:
            raise SourceError(str(self._refusal(error.args[0]))) from None
        except OutputError as error:
            raise SourceError(str(error)) from None

    def _session(self, consumer: Consumer, position: Mapping[str, int]) -> Iterator[Fetched]:
        """Ends when the topic or the brokers have changed, and have to be looked at again."""
        metadata = self._reach(consumer)
        names = {n: f"{metadata.cluster_id}/{n}" for n in metadata.topics[self._topic].partitions}
        parts = {number: TopicPartition(self._topic, number) for number in names}
        spans = {n: consumer.get_watermark_offsets(parts[n], self.timeout_seconds) for n in parts}
        kept = {number: position[name] for number, name in names.items() if name in position}
        offsets, gaps = self._resume(spans, kept)
        consumer.assign([TopicPartition(self._topic, *place) for place in offsets.items()])
        merge, ends = Merge(offsets), {number: span[1] for number, span in spans.items()}
        paused: set[int] = set()
        copied, size, self._errors = self._stored, _USUAL_BYTES, {}
        moved_at = checked_at = time.monotonic()
        while self._fetch(consumer, merge):
            for number, part in parts.items():
                ends[number] = consumer.get_watermark_offsets(part, cached=True)[1]
                ends[number] = spans[number][1] if ends[number] < 0 else ends[number]
            behind = {number for number in parts if merge.is_behind(number, ends[number])}
            messages = merge.take(behind)
            if messages or not behind:
                moved_at = time.monotonic()
            elif time.monotonic() > moved_at + self.timeout_seconds:
                raise SourceError(f"topic {self._topic!r}: a partition's broker gives no answer")
            size = sum(map(len, messages)) // len(messages) + 1 if messages else size
            paused = self._pace(consumer, merge, paused)
            yield Fetched(
                as_lines(messages),
                {**position, **{names[number]: at for number, at in merge.given.items()}},
                all(merge.has_given(number, span[1]) for number, span in spans.items()),
                merge.held_bytes + size * sum(ends[one] - merge.fetched[one] for one in behind),
                gaps,
            )
            gaps = []
            if self.group and copied != self._stored:
                self._copy(consumer, names, copied := self._stored)
            if self._errors or time.monotonic() > checked_at + _REFRESH_SECONDS:
                if not self._is_as_before(consumer, len(parts)):
                    return
                checked_at, self._errors = time.monotonic(), {}

    def _resume(
        self, spans: Mapping[int, tuple[int, int]], kept: Mapping[int, int]
    ) -> tuple[dict[int, int], list[str]]:
        """Where each partition goes on, and what is missing before that."""
        offsets, gaps = {}, []
        for number, (first, end) in spans.items():
            at = kept.get(number, end if self.start == "latest" and not kept else first)
            offsets[number] = at if first <= at <= end else first
            if at < first:
                gaps.append(f"partition {number}: offsets {at:,} to {first - 1:,} expired unread")
            elif at > end:
                gaps.append(
                    f"partition {number} ends before offset {at:,}, which had been reached; "
                    "it was made anew or cut, and is read from its start"
                )
        return offsets, gaps

    def _fetch(self, consumer: Consumer, merge: Merge) -> bool:
        """False if an offset has expired meanwhile."""
        messages: list[Any] = consumer.consume(_BATCH_MESSAGES, _WAIT_SECONDS)
        for one in messages:
            if (error := one.error()) is None:
                merge.add(one.timestamp()[1], one.partition(), one.offset(), one.value() or b"")
            elif error.code() == KafkaError._PARTITION_EOF:
                merge.end(one.partition(), one.offset())
            elif error.code() == KafkaError._AUTO_OFFSET_RESET:
                return False
            elif error.code() not in _HARMLESS:
                raise KafkaException(error)
        return True

    def _pace(self, consumer: Consumer, merge: Merge, paused: set[int]) -> set[int]:
        """The partition that the others wait for holds nothing back, and so is never paused."""
        is_full = merge.held_bytes > _MAX_HELD_BYTES
        wanted = merge.holding if is_full else merge.holding & paused
        for change, numbers in (
            (consumer.pause, wanted - paused),
            (consumer.resume, paused - wanted),
        ):
            if numbers:
                change([TopicPartition(self._topic, number) for number in numbers])
        return wanted

    def _copy(self, consumer: Consumer, names: Mapping[int, str], at: Mapping[str, int]) -> None:
        offsets = [
            TopicPartition(self._topic, n, at[name]) for n, name in names.items() if name in at
        ]
        with suppress(KafkaException):
            consumer.commit(offsets=offsets, asynchronous=True)

    def _is_as_before(self, consumer: Consumer, partitions: int) -> bool:
        down = KafkaError._ALL_BROKERS_DOWN in self._errors
        try:
            metadata = consumer.list_topics(self._topic, 1 if down else self.timeout_seconds)
        except KafkaException:
            return False
        return len(metadata.topics[self._topic].partitions) == partitions
