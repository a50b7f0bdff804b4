"""Packet captures. The meter and its kernels are imported only once a file is a capture."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from botsieve import Input, Parsed, Source, Wanted
from botsieve.arrays import to_arrow
from botsieve.errors import SettingsError, SourceError
from botsieve.schema import FLOW_COLUMNS, flow_batch
from botsieve_plugins.features.moore.columns import NAMES as STATISTICS

if TYPE_CHECKING:
    from botsieve_plugins.sources.pcap.meter import Finished, Meter

_MAGICS = {
    magic.to_bytes(4, order)
    for magic in (0xA1B2C3D4, 0xA1B23C4D, 0xA1B2CD34, 0x0A0D0D0A)
    for order in ("big", "little")
}
_METERED = FLOW_COLUMNS.keys() - {"src_local", "dst_local"}
_STATE_VERSION = 1
_PREVIEW_BYTES, _PREVIEW_PACKETS = 64 << 10, 9
_MAX_FLOWS = 1 << 26


class Pcap(Source):
    """Meters packets into flows by Zeek's rules. Open flows carry over from file to file."""

    precedence = 5  # Its counts are exact, but Zeek's logs also name services and flows.
    empty_hint = "only unencrypted IP packets, on the link types in docs/pcap.md, make flows"
    measures, measured_from = frozenset(STATISTICS), "packets"

    def __init__(self, max_flows: int = 1 << 20, unwrap: bool = True) -> None:
        """`max_flows` may be open at once. `unwrap` meters what GRE, ERSPAN and VXLAN carry."""
        if not 1 <= max_flows <= _MAX_FLOWS:
            raise SettingsError(f"source 'pcap': max_flows must be from 1 to {_MAX_FLOWS:,}")
        self.max_flows, self.unwrap = max_flows, unwrap
        self._meter: Meter | None = None
        self._wanted = Wanted(())

    def recognise_file(self, start: bytes, name: str) -> str | None:
        # One dialect for both formats, so that the flows of one file go on in the next.
        return "capture" if start[:4] in _MAGICS else None

    def begin(self, head: bytes, wanted: Wanted) -> None:
        from botsieve_plugins.sources.pcap.meter import Meter

        if absent := set(wanted.required) - _METERED - self.measures:
            raise SourceError(f"packet captures have no {min(absent)!r}")
        self._wanted = wanted
        self._meter = self._meter or Meter(self.max_flows)
        self._meter.keep_packets(not self.measures.isdisjoint(wanted.names))

    def read(self, file: Input) -> Iterator[Parsed | Callable[[], Parsed]]:
        from botsieve_plugins.sources.pcap.account import account
        from botsieve_plugins.sources.pcap.capture import Capture

        assert self._meter
        tally, records = Parsed(), 0
        try:
            with file.open() as stream:
                for packets, headers in Capture(self.unwrap).runs(stream):
                    tally.extend(account(packets, records))
                    records += len(packets)
                    for finished in self._meter.add(packets, headers):
                        yield partial(self._parsed, finished, tally)
                        tally = Parsed()
        except SourceError, OSError:
            yield partial(self._parsed, self._meter.take(), tally)
            raise
        yield partial(self._parsed, self._meter.take(), tally)

    def preview(self, file: Input) -> Iterator[Parsed]:
        """Meter only the first few IP packets, whose flows `flush` then gives."""
        from botsieve_plugins.sources.pcap.capture import Capture
        from botsieve_plugins.sources.pcap.packet import GOOD

        assert self._meter
        with file.open() as stream:
            for packets, headers in Capture(self.unwrap, _PREVIEW_BYTES).runs(stream):
                if len(rows := (packets["outcome"] == GOOD).nonzero()[0][:_PREVIEW_PACKETS]):
                    for finished in self._meter.add(packets[rows], headers[rows]):
                        yield self._parsed(finished, Parsed())
                    return

    def _parsed(self, finished: Finished | None, tally: Parsed) -> Parsed:
        tally.batches += [self._batch(finished)] if finished else []
        return tally

    def _batch(self, finished: Finished) -> pa.RecordBatch:
        columns = finished.columns()
        if self._meter and self._meter.keeps_packets:
            from botsieve_plugins.features.moore.measure import measure

            # NaN stands for null here, as it does in a feature set's matrix.
            rows, values = len(finished.flows), to_arrow(measure(*finished).ravel())
            columns |= {name: values.slice(n * rows, rows) for n, name in enumerate(STATISTICS)}
        return flow_batch(columns, self._wanted.names, len(finished.flows))

    def flush(self) -> pa.RecordBatch | None:
        finished = self._meter.flush() if self._meter else None
        return self._batch(finished) if finished else None

    def notes(self) -> Mapping[str, int]:
        return self._meter.notes() if self._meter else {}

    def shed(self) -> Mapping[str, int]:
        return self._meter.shed() if self._meter else {}

    def get_state(self) -> Any:
        """Valid between files."""
        return self._meter and {
            "version": _STATE_VERSION,
            "wanted": [self._wanted.required, self._wanted.optional],
            "meter": self._meter.get_state(),
        }

    def set_state(self, state: Any) -> None:
        self._meter = None
        if state:
            if state["version"] != _STATE_VERSION:
                raise SourceError("the saved open flows are from another version of botsieve")
            self.begin(b"", Wanted(*map(tuple, state["wanted"])))
            assert self._meter
            self._meter.set_state(state["meter"])
