"""The flow meter's state, and its finished flows as Arrow columns."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from botsieve.arrays import Array, coded_array, to_arrow
from botsieve.errors import BotsieveError
from botsieve.schema import ADDRESS, DICTIONARIES, TIME
from botsieve.tables import Table
from botsieve_plugins.sources.pcap import fragments, metering
from botsieve_plugins.sources.pcap.connection import FLOW_FIELDS
from botsieve_plugins.sources.pcap.metering import DONE, DONE_PACKETS
from botsieve_plugins.sources.pcap.packet import HEADER, MICRO, NOT_IP, PACKET
from botsieve_plugins.sources.pcap.packetlog import MAX_FLOW_PACKETS, PacketLog
from botsieve_plugins.sources.pcap.queues import empty_queues

BATCH_FLOWS = 16_000
LOGGED_PER_FLOW = 4
"""The packet log's bound, as a multiple of the flow table's."""


class Finished(NamedTuple):
    flows: Array
    packets: Array
    """Each flow's `logged` headers, end to end."""

    def columns(self) -> dict[str, pa.Array]:
        flows = self.flows
        columns = {
            "start": to_arrow(flows["start"], TIME),
            "duration": to_arrow((flows["last"] - flows["start"]) / MICRO),
            "proto": coded_array(flows["proto"], DICTIONARIES["proto"]),
            "state": coded_array(flows["state"], DICTIONARIES["state"]),
        }
        rows = np.arange(len(flows))
        for end, side in (("src", flows["origin"]), ("dst", 1 - flows["origin"])):
            words = flows["addresses"].reshape(-1, 2, 2)[rows, side]
            columns[f"{end}_ip"] = to_arrow(words, ADDRESS)
            for name, field in (("port", "ports"), ("packets", "packets"), ("bytes", "bytes")):
                columns[f"{end}_{name}"] = to_arrow(flows[field][rows, side].astype(np.int64))
        return columns


class Meter:
    """What comes out depends on the packets alone, however they are cut into runs."""

    def __init__(self, max_flows: int) -> None:
        self._max_flows, self._quarter = max_flows, -(-max_flows // 4)
        self._tables = {
            "flows": Table(FLOW_FIELDS, max_flows),
            "datagrams": Table(fragments.FIELDS, fragments.MAX_DATAGRAMS),
            "pairs": Table([("start", "i8")], self._quarter),
        }
        self.keeps_packets, self._log = False, PacketLog(0)
        self._queues, self._counters = empty_queues(), np.zeros(len(metering.COUNTERS), np.int64)
        self._done = self._new_batch()

    def keep_packets(self, keep: bool) -> None:
        """Start or stop keeping headers, between files. Flows that are open by then have none."""
        if keep != self.keeps_packets:
            self.keeps_packets = keep
            self._log = PacketLog(LOGGED_PER_FLOW * self._max_flows * keep)
            flows = self._tables["flows"].rows[1:]
            flows["logged"], flows["log_cut"] = 0, keep
            self._done = self._new_batch()

    def _new_batch(self) -> Finished:
        self._counters[[DONE, DONE_PACKETS]] = 0
        packets = np.empty(2 * MAX_FLOW_PACKETS * self.keeps_packets, HEADER)
        return Finished(np.empty(BATCH_FLOWS, self._tables["flows"].rows.dtype), packets)

    def _run(self, packets: Array, headers: Array, at_end: bool) -> int:
        flows, datagrams, pairs = self._tables.values()
        handles = flows.reserve(len(packets)), datagrams.reserve(len(packets))
        tables = metering.Tables(
            *handles,
            pairs.reserve(len(packets) * self.keeps_packets),
            self._log.reserve(len(packets), flows.rows),
            self._queues,
            self._quarter,
            self._counters,
            *self._done,
        )
        return metering.meter(tuple(tables), packets, headers, at_end)

    def add(self, packets: Array, headers: Array) -> Iterator[Finished]:
        """Gives full batches only; `take` gives the rest."""
        while (taken := self._run(packets, headers, False)) < len(packets):
            packets, headers = packets[taken:], headers[taken:]
            if finished := self.take():
                yield finished

    def take(self) -> Finished | None:
        """The flows that have finished."""
        count, packets = self._counters[[DONE, DONE_PACKETS]]
        if not count:
            return None
        done, self._done = self._done, self._new_batch()
        return Finished(done.flows[:count], done.packets[:packets])

    def flush(self) -> Finished | None:
        """A batch of the flows that are still open."""
        end = np.zeros(1, PACKET)
        end["outcome"] = NOT_IP
        self._run(end, np.zeros(1, HEADER), True)
        return self.take()

    def notes(self) -> dict[str, int]:
        counts = self._counters.tolist()
        later, joined = counts[metering.LATER], counts[metering.JOINED]
        return {
            "took {n} packet{s} out of tunnels": counts[metering.UNWRAPPED],
            "joined {n} IP fragment{s} to the first": joined,
            "passed over {n} IP fragment{s} with no first": later - joined,
            "took statistics from only the first packets of {n} flow{s}": counts[metering.CUT],
            "forgot when {n} pair{s} of hosts last talked": self._tables["pairs"].shed,
        }

    def shed(self) -> dict[str, int]:
        return {"open flows": int(self._counters[metering.SHED])}

    def get_state(self) -> dict[str, Any]:
        return {name: table.get_state() for name, table in self._tables.items()} | {
            "log": self._log.get_state(),
            "queues": self._queues.copy(),
            "counters": self._counters.copy(),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        if len(state["counters"]) != len(self._counters):
            raise BotsieveError("the saved state does not fit this flow meter")
        for name, table in self._tables.items():
            table.set_state(state[name])
        self._log.set_state(state["log"])
        self._queues[:], self._counters[:] = state["queues"], state["counters"]
        self._done = self._new_batch()
