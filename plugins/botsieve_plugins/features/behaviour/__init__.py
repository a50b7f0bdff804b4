"""Features of a flow together with what its channel, host and peer did before."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from botsieve import Evidence
from botsieve.arrays import Array, address_words, numbers
from botsieve.errors import SettingsError
from botsieve.roles import Role
from botsieve_plugins.features import flow
from botsieve_plugins.features.behaviour.columns import (
    FAILED,
    GAP,
    HISTORY_FEATURES,
    JITTER,
    PEER_HOSTS,
    ROLES,
    USUAL_BYTES,
    USUAL_SENT,
    VIA_PROXY,
)
from botsieve_plugins.features.behaviour.fill import ROWS_AT_ONCE, fill
from botsieve_plugins.features.behaviour.history import GAPS, History


class Behaviour(flow.Flow):
    """History belongs to flows that a local host starts; for any other it is unknown."""

    needs = (*flow.Flow.needs, "src_ip", "dst_ip", "start", "clock", "stray")  # type: ignore[assignment]
    features = flow.FEATURES + HISTORY_FEATURES

    def __init__(
        self,
        max_hosts: int = 262_144,
        max_channels: int = 1_048_576,
        max_channels_per_host: int = 16_384,
    ) -> None:
        if not all(1 <= n <= 1 << 28 for n in (max_hosts, max_channels, max_channels_per_host)):
            raise SettingsError(f"features 'behaviour': each bound must be from 1 to {1 << 28:,}")
        self.max_channels_per_host = max_channels_per_host
        self._history = History(max_hosts, max_channels)

    def transform(self, flows: pa.RecordBatch) -> Array:
        X = super().transform(flows)
        others = ("dst_port", "proto", "direction", "start", "clock", "stray")
        columns = (
            address_words(flows["src_ip"]),
            address_words(flows["dst_ip"]),
            *(numbers(flows[name]) for name in others),
        )
        work = np.zeros((3, ROWS_AT_ONCE), np.int64)
        gaps = np.zeros((GAPS, ROWS_AT_ONCE), np.float32)
        tables = self._history.reserve(flows.num_rows)
        fill(tables, self.max_channels_per_host, columns, X.T, work, gaps)  # type: ignore[arg-type]
        if "src_roles" in flows.schema.names:  # What the settings state joins what was learned.
            calls = ~np.isnan(X[:, ROLES])
            X[calls, ROLES] = X[calls, ROLES].astype(np.uint8) | numbers(flows["src_roles"])[calls]
            X[calls & (numbers(flows["dst_roles"]) & Role.PROXY > 0), VIA_PROXY] = 1
        return X

    def evidence(self, X: Array, flows: pa.RecordBatch) -> Sequence[Evidence]:
        regular, dead = X[:, JITTER] <= 0.2, X[:, FAILED] >= 0.8
        rhythm = {"period_seconds": X[:, GAP], "jitter": X[:, JITTER]}
        rhythm |= {"bytes": X[:, USUAL_BYTES], "sent_bytes": X[:, USUAL_SENT]}
        users = {"peer_hosts": X[:, PEER_HOSTS]}
        failures = {"failed_share": X[:, FAILED]} | users
        beat = "lately one every {period_seconds:.0f} s (jitter {jitter:.0%})"
        fail = "{failed_share:.0%} of all calls to it unanswered or refused"
        return (  # Of equally strong kinds, the first is reported.
            Evidence("beacon", regular & dead, f"{beat}, {fail}", rhythm | failures),
            Evidence("beacon", regular, beat, rhythm | users),
            Evidence("dead-peer", dead, fail, failures),
            Evidence(
                "repeated",
                X[:, GAP] > 0,
                "lately a median of {gap_seconds:.0f} s apart",
                {"gap_seconds": X[:, GAP]},
            ),
        )

    def shed(self) -> Mapping[str, int]:
        return {name: self._history.tables[name].shed for name in ("hosts", "channels")}

    def get_state(self) -> Any:
        return self._history.get_state()

    def set_state(self, state: Any) -> None:
        self._history.set_state(state)
