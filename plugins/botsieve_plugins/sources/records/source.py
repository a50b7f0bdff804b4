"""The common part of the Argus and NetFlow sources."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from botsieve import Block, Parsed, Source, Wanted
from botsieve.blocks import LongLine
from botsieve.errors import SettingsError, SourceError
from botsieve_plugins.sources.records.header import Roles

if TYPE_CHECKING:
    from botsieve_plugins.sources.records.assembly import Assembly
    from botsieve_plugins.sources.records.layout import Dialect
    from botsieve_plugins.sources.records.text import Text


class DamageError(Exception):
    """The rest of a file cannot be read."""


class RecordSource(Source):
    """Parses records into parts of connections, and joins those.

    Every source is made on every run, so the compiled code is imported only in `begin`.
    """

    roles: Roles

    def __init__(self, timezone: str = "UTC", time_format: str = "") -> None:
        if timezone != "UTC":
            import zoneinfo

            try:
                zoneinfo.ZoneInfo(timezone)
            except zoneinfo.ZoneInfoNotFoundError, ValueError, OSError:
                raise SettingsError(
                    f"unknown timezone {timezone!r}; give a name such as 'Europe/Prague'"
                ) from None
        self.timezone, self.time_format = timezone, time_format
        self._wanted = Wanted(())

    @abstractmethod
    def dialect(self) -> Dialect:
        """How this program's records become parts."""

    @cached_property
    def _text(self) -> Text:
        from botsieve_plugins.sources.records.text import Text

        return Text(self.roles, self.dialect())

    @cached_property
    def _assembly(self) -> Assembly:
        from botsieve_plugins.sources.records.assembly import Assembly

        return Assembly()

    def begin(self, head: bytes, wanted: Wanted) -> None:
        if absent := {"src_local", "dst_local"}.intersection(wanted.required):
            raise SourceError(f"its records have no {min(absent)!r}")
        self._wanted = wanted

    def _begin_text(self, head: bytes) -> None:
        self._text.begin(head, self._wanted, self.timezone, self.time_format)

    def parse(self, block: Block) -> Callable[[], Parsed]:
        return self._text.parse(block)

    def _parse_all(self, blocks: Iterable[Block | LongLine]) -> Iterator[Callable[[], Parsed]]:
        """For `read`: parse lines of one record each. Damage counts as one bad record."""
        before = 0
        try:
            for block in blocks:
                if isinstance(block, Block):
                    yield partial(_moved_down, self.parse(block), before)
                    before += block.lines
                else:
                    yield partial(Parsed, [], 1, [(before, "the record is too long")])
                    before += 1
        except DamageError as error:
            yield partial(Parsed, [], 1, [(before, str(error))])

    def join(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        return self._assembly.add(batch, self._wanted.names)

    def flush(self) -> pa.RecordBatch | None:
        return self._assembly.drain(self._wanted.names)

    def shed(self) -> Mapping[str, int]:
        return {"open flows": self._assembly.shed}

    def get_state(self) -> Any:
        return {"text": self._text.get_state(), "assembly": self._assembly.get_state()}

    def set_state(self, state: Any) -> None:
        self._text.set_state(state["text"])
        self._assembly.set_state(state["assembly"])


def _moved_down(work: Callable[[], Parsed], lines: int) -> Parsed:
    parsed = work()
    parsed.problems = [(lines + at, text) for at, text in parsed.problems]
    return parsed
