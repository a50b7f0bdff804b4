"""A table's rows as they stand, and the kind of source that gives them."""

from abc import abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from botsieve.arrays import Array, packed_text, present, text_bytes
from botsieve.contracts import Input, Parsed, Source
from botsieve.parsing.tabular.spelling import Style

BATCH_ROWS = 32_768
MAX_COLUMNS = 4096
SENSOR = "sensor"
"""The column in which exported flows name their sensor."""


@dataclass
class Cells:
    """A run of rows, with the table's own names and types."""

    batch: pa.RecordBatch
    lines: Array
    """Where each row is in its file, from 0."""
    first_row: int
    """How many rows came before these."""
    style: Style = field(default_factory=Style)
    broken: Parsed = field(default_factory=Parsed)
    """The lines among these that are no rows."""

    def column(self, name: str) -> pa.Array:
        """Any kind of text is given as trimmed strings, null where empty."""
        given = self.batch[name]
        if pa.types.is_dictionary(given.type):
            given = given.dictionary_decode()
        if given.type not in (pa.string(), pa.large_string(), pa.string_view(), pa.null()):
            return given
        data, offsets = text_bytes(text := given.cast(pa.string()))
        if data[offsets[0] : offsets[-1]].view(np.int8).min(initial=127) <= ord(" "):
            import pyarrow.compute as pc  # Not for runs that read no table.

            data, offsets = text_bytes(text := pc.utf8_trim_whitespace(text))
        filled = offsets[1:] > offsets[:-1]
        return text if filled.all() else packed_text(data, offsets, present(text) & filled)


class TableSource(Source):
    """A source whose files may also be datasets, whose rows need not be flows."""

    @abstractmethod
    def header(self, file: Input, start: bytes) -> list[str] | None:
        """The distinct column names, if a file that starts with these bytes is a table."""

    @abstractmethod
    def cells(self, file: Input, start: bytes, only: Collection[str] = ()) -> Iterator[Cells]:
        """All its rows, with at least the columns in `only`, or by default all."""
