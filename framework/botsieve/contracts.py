"""What each kind of component must do."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from io import BufferedIOBase
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol, Self

import pyarrow as pa

from botsieve.arrays import Array
from botsieve.blocks import Block, Readable

Event = dict[str, Any]
MAX_PROBLEMS = 5
MAX_MEASUREMENTS = 6


@dataclass(frozen=True)
class Wanted:
    """The columns that a source is asked for."""

    required: tuple[str, ...]
    """Refuse a log that lacks one of these."""
    optional: tuple[str, ...] = ()
    """Null where the log lacks them."""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.required + self.optional))


@dataclass
class Parsed:
    """What a source made of one block."""

    batches: list[pa.RecordBatch] = field(default_factory=list)
    skipped: int = 0
    """Bad records."""
    problems: list[tuple[int, str]] = field(default_factory=list)
    """The first few bad records: the line within the block, from 0, and what is wrong."""
    other: int = 0
    """Good records that are not flows."""
    held: int = 0
    """Good records that went into the source's own state, and not into `batches`."""
    skipped_as: Counter[str] = field(default_factory=Counter)
    """Optional: `skipped` by cause. The summary says "skipped 3 bad records (3 cut short)"."""
    other_as: Counter[str] = field(default_factory=Counter)
    """Optional: `other` by kind, such as "management" or "not IP"."""

    def extend(self, more: Parsed) -> None:
        self.batches += more.batches
        self.skipped += more.skipped
        self.problems = sorted(self.problems + more.problems)[:MAX_PROBLEMS]
        self.other += more.other
        self.held += more.held
        self.skipped_as += more.skipped_as
        self.other_as += more.other_as


class Stateful:
    """State that carries over between batches: JSON values, arrays and batches, nested freely."""

    def get_state(self) -> Any:
        return None

    def set_state(self, state: Any) -> None:
        """Continue from what `get_state` gave."""


class Input(Protocol):
    """A file or pipe that a source reads by itself."""

    name: str
    path: Path | None
    is_pipe: bool

    def open(self) -> AbstractContextManager[Readable]:
        """Its bytes from the first, unpacked. A pipe can be opened once."""

    def stored(self) -> BufferedIOBase:
        """Of a file, which may be remote and have no `path`: its bytes as they are, to seek in."""


class Source(Stateful, ABC):
    """Parses one log format. An instance reads one sensor's files in turn.

    A format of lines has `recognise` and `parse`; any other has `recognise_file` and `read`.
    """

    precedence = 0
    """Where two logs hold the same traffic, the source with the higher number is used."""
    empty_hint = ""
    """What to tell a user whose log has records, but no flows."""
    measures: frozenset[str] = frozenset()
    """Extra columns that this source works out, and that no other program's log has."""
    measured_from = ""
    """What those take, such as "packets". Other sources' files are refused in these words."""
    any_column = False
    """Its files may hold even what another source measures, as exported flows do."""

    def recognise(self, head: bytes, name: str) -> str | None:
        """Name the dialect, if a file that starts with these lines may hold this format's flows."""
        return None

    def recognise_file(self, start: bytes, name: str) -> str | None:
        """Name the dialect, if `read` takes a file that starts with these bytes."""
        return None

    def explain(self, head: bytes) -> str | None:
        """Say what is wrong with a file that nearly is of this format."""
        return None

    @abstractmethod
    def begin(self, head: bytes, wanted: Wanted) -> None:
        """Start a file, or raise `SourceError`. Then comes `read`, or each of its blocks."""

    def parse(self, block: Block) -> Parsed | Callable[[], Parsed]:
        """Make batches of `wanted.names`. Called in log order.

        To use every core, return a function that does the heavy part and touches no state.
        """
        raise NotImplementedError

    def read(self, file: Input) -> Iterator[Parsed | Callable[[], Parsed]]:
        """As `parse`, for a whole file. Problems are numbered from the file's first record."""
        raise NotImplementedError

    def preview(self, file: Input) -> Iterator[Parsed | Callable[[], Parsed]]:
        """As `read`, on an instance that is then thrown away, to place the file in time.

        Only the first flows are taken. Override this if `read` goes a long way to find them.
        """
        return self.read(file)

    def join(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Combine parsed records into flows, holding back any that are still open. In order."""
        return batch

    def flush(self) -> pa.RecordBatch | None:
        """Give up flows that are still held, at the end of input. Called until it gives none."""
        return None

    def notes(self) -> Mapping[str, int]:
        """What this instance has done so far, for the run's summary: phrases and their counts.

        In a phrase, `{n}` is the count and `{s}` the plural: "unwrapped {n} packet{s}". The
        framework itself counts the records that `join` merges.
        """
        return {}

    def shed(self) -> Mapping[str, int]:
        """How many entries each bounded table has let go of early, so far."""
        return {}

    def adapt(self, table: pa.Table, wanted: Wanted) -> pa.Table | None:
        """Rename a table's columns to the flow columns, if it holds this format's records."""
        return None


class Feature(NamedTuple):
    name: str
    unit: str
    meaning: str = ""


@dataclass(frozen=True)
class Evidence:
    """One kind of observation, for each row of a batch. Its peer is the row's destination."""

    kind: str
    strength: Array
    """From 0, where the kind does not apply, to 1. A row's strongest kind is reported."""
    sentence: str
    """Follows "12 connections to 203.0.113.9:443/tcp"; a template over the measurements."""
    measurements: Mapping[str, Array] = field(default_factory=dict)
    """Up to `MAX_MEASUREMENTS` named columns."""
    scope: Literal["channel", "host"] = "channel"
    """With "host", the rows add up whatever their peers are, as those of a scan do."""
    control: bool = False
    """The peer controls the host, and so may go on a block list."""
    history: tuple[Array, Array] | None = None
    """The channel's flows so far, and its age in seconds, where the evidence rests on those."""


class FeatureSet(Stateful, ABC):
    """Turns flows into numbers. An instance sees one sensor's flows, in log order."""

    needs: tuple[str, ...] = ()
    """The flow columns that `transform` reads."""
    features: tuple[Feature, ...] = ()
    """The columns that `transform` returns."""

    @abstractmethod
    def transform(self, flows: pa.RecordBatch) -> Array:
        """A `(rows, features)` float32 matrix, NaN where unknown. Fortran order is fastest."""

    def evidence(self, X: Array, flows: pa.RecordBatch) -> Sequence[Evidence]:
        """Describe the rows, for detectors that cannot say what they saw. Touches no state."""
        return ()

    def shed(self) -> Mapping[str, int]:
        """How many entries each bounded table has dropped."""
        return {}


class Sampler(Protocol):
    """Rebalances the training rows. Skipped when scoring."""

    def fit_resample(self, X: Array, y: Array) -> tuple[Array, Array]: ...


class Reducer(Protocol):
    """Maps each row to a new one, whatever its neighbours are."""

    def fit(self, X: Array, y: Array) -> Self: ...

    def transform(self, X: Array) -> Array: ...


class Detector(Protocol):
    """Scores each row, whatever its neighbours are. Class 0 is benign.

    Optional: `fit(X, y)`, which may also take `sample_weight` and `feature_names`, and without
    which the detector runs untrained; `columns`, the names of the only features to be given;
    `evidence(X, flows)`, which is called with the flagged rows and returns `Evidence`s; or instead
    `observe(features)`, which is given all rows of those `columns` by name, and whose `Evidence`s'
    strengths are the scores.
    """

    def predict_proba(self, X: Array) -> Array: ...


class Sink(Protocol):
    """Delivers events. Its first option takes what follows `name:` in the sink's URL.

    Optional, as docs/sinks.md describes: `tick()`, called first and then every few seconds;
    `close()`; `mark()` and `recover(mark, events)`, which keep an interrupted write from being
    repeated; and the attributes `types`, `label`, `batch_events`, `batch_bytes`, `keeps_query`.
    """

    def write(self, events: Sequence[Event]) -> None:
        """Return once the events are delivered, or raise."""


class Fetched(NamedTuple):
    """What a transport has got in one go, which may be nothing."""

    lines: bytes
    """Whole lines of a format that some source reads."""
    position: Any
    """JSON: where to go on after these lines."""
    caught_up: bool
    """All that was there when the reading began has now been given."""
    unread_bytes: int = 0
    """About how much more there is."""
    gaps: Sequence[str] = ()
    """What is missing before these lines, in words."""


class Transport(Protocol):
    """Fetches a log from a server. Its first option takes what follows `name://` in the PATH.

    Optional: `label`, which its position is kept under, and `stored(position)`, which is called
    from another thread once that position is on disk.
    """

    def read(self, position: Any) -> Generator[Fetched]:
        """Go on for ever from `position`, which is None at first. Yield about every second at
        least. After a `SourceError`, this is called again with the last position."""
