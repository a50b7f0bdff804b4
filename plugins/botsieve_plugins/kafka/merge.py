"""Makes one log of a topic's partitions, in the order of the messages' times."""

from bisect import bisect_right
from collections.abc import Collection, Mapping

Held = tuple[int, int, int, bytes]
"""A time, a partition, an offset and the message."""


class Merge:
    """Kafka gives a long run of one partition and then of the next. Read so, a backlog would go
    back and forth in time, and no host's rhythm would show."""

    def __init__(self, offsets: Mapping[int, int]) -> None:
        self.given = dict(offsets)
        """For each partition, where to go on from after all that `take` has given."""
        self.fetched = dict(offsets)
        self._times = dict.fromkeys(offsets, -1)
        self._held: list[Held] = []
        self._ended: set[int] = set()
        self.held_bytes = 0
        self.holding: set[int] = set()
        """The partitions whose messages `take` held back."""

    def add(self, time: int, partition: int, offset: int, message: bytes) -> None:
        if offset >= self.fetched[partition]:
            self._times[partition] = time = max(time, self._times[partition])
            self.fetched[partition] = offset + 1
            self._ended.discard(partition)
            self._held.append((time, partition, offset, message))
            self.held_bytes += len(message)

    def end(self, partition: int, offset: int) -> None:
        """The last offsets may hold no message, as those of transaction markers do."""
        self.fetched[partition] = max(self.fetched[partition], offset)
        self._ended.add(partition)

    def is_behind(self, partition: int, end: int) -> bool:
        """An open transaction ends a partition early, for as long as it stays open."""
        return self.fetched[partition] < end and partition not in self._ended

    def has_given(self, partition: int, end: int) -> bool:
        level = partition in self._ended and partition not in self.holding
        return level or self.given[partition] >= end

    def take(self, behind: Collection[int]) -> list[bytes]:
        """The messages that none can precede. `behind` are the partitions that have more."""
        self._held.sort()
        limit = min(((self._times[one], one, self.fetched[one]) for one in behind), default=None)
        count = len(self._held) if limit is None else bisect_right(self._held, limit)
        messages, self._held = [held[3] for held in self._held[:count]], self._held[count:]
        self.held_bytes -= sum(map(len, messages))
        firsts = {held[1]: held[2] for held in reversed(self._held)}
        self.given, self.holding = self.fetched | firsts, set(firsts)
        return messages
