"""Features of one flow on its own."""

import numpy as np
import pyarrow as pa

from botsieve import Feature, FeatureSet
from botsieve.arrays import Array, numbers
from botsieve.jit import helper, kernel
from botsieve.schema import ICMP, TCP, UDP, Direction, State
from botsieve.sight import conversed

FEATURES = (
    Feature("duration_seconds", "s", "How long the flow lasted; 0 for a lone packet"),
    Feature("sent_packets", "packets", "From the originator"),
    Feature("received_packets", "packets", "From the responder"),
    Feature("sent_bytes", "bytes", "IP bytes from the originator"),
    Feature("received_bytes", "bytes", "IP bytes from the responder"),
    Feature("sent_packet_bytes", "bytes", "Mean size of the originator's packets"),
    Feature("received_packet_bytes", "bytes", "Mean size of the responder's packets"),
    Feature("service_port", "port", "The responder's port"),
    Feature("is_tcp", "flag"),
    Feature("is_udp", "flag"),
    Feature("is_icmp", "flag"),
    Feature("is_unanswered", "flag", "The responder sent nothing"),
    Feature("is_refused", "flag", "The responder turned the connection down"),
    Feature("is_reset", "flag", "Either side aborted an open connection"),
    Feature("is_complete", "flag", "Opened and closed normally, or answered UDP"),
    Feature("is_midstream", "flag", "A piece of an older TCP connection, such as a keep-alive"),
    Feature("is_outbound", "flag", "A local host called an outside one"),
    Feature("is_internal", "flag", "A local host called another"),
)
(
    DURATION, _SENT_PACKETS, _RECEIVED_PACKETS, SENT_BYTES, RECEIVED_BYTES, _SENT_SIZE,
    _RECEIVED_SIZE, _PORT, _TCP, _UDP, _ICMP, UNANSWERED, REFUSED, _RESET, _COMPLETE, _MIDSTREAM,
    _OUTBOUND, _INTERNAL,
) = range(len(FEATURES))  # fmt: skip
_UNKNOWN = np.float32(np.nan)


@helper
def _copy_counts(values: Array, out: Array) -> None:
    for row in range(len(out)):
        out[row] = np.float32(values[row]) if values[row] >= 0 else _UNKNOWN


@helper
def _divide(sizes: Array, packets: Array, out: Array) -> None:
    for row in range(len(out)):
        out[row] = sizes[row] / packets[row] if packets[row] > 0 else _UNKNOWN


@helper
def _flag(codes: Array, code: int, other_code: int, out: Array) -> None:
    for row in range(len(out)):
        out[row] = (codes[row] == code) | (codes[row] == other_code)


@kernel
def _fill(
    out: Array,
    duration: Array,
    src_packets: Array,
    dst_packets: Array,
    src_bytes: Array,
    dst_bytes: Array,
    port: Array,
    proto: Array,
    state: Array,
    direction: Array,
) -> None:
    _copy_counts(src_packets, out[_SENT_PACKETS])
    _copy_counts(dst_packets, out[_RECEIVED_PACKETS])
    _copy_counts(src_bytes, out[SENT_BYTES])
    _copy_counts(dst_bytes, out[RECEIVED_BYTES])
    _copy_counts(port, out[_PORT])
    _divide(out[SENT_BYTES], out[_SENT_PACKETS], out[_SENT_SIZE])
    _divide(out[RECEIVED_BYTES], out[_RECEIVED_PACKETS], out[_RECEIVED_SIZE])
    for column, code in ((_TCP, TCP), (_UDP, UDP), (_ICMP, ICMP)):
        _flag(proto, code, code, out[column])
    for column, code, other_code in (
        (REFUSED, State.REJ.value, State.REJ.value),
        (_RESET, State.RSTO.value, State.RSTR.value),
        (_COMPLETE, State.SF.value, State.SF.value),
    ):
        _flag(state, code, other_code, out[column])
    for column, code in (
        (_OUTBOUND, Direction.OUTBOUND.value),
        (_INTERNAL, Direction.INTERNAL.value),
    ):
        _flag(direction, code, code, out[column])
    seconds, unanswered = out[DURATION], out[UNANSWERED]
    for row in range(len(seconds)):
        # Zeek leaves a zero duration unset, where other sensors write 0.
        seconds[row] = max(duration[row], 0.0)
    for row in range(len(unanswered)):
        silent = (dst_packets[row] == 0) | (dst_packets[row] < 0) & (state[row] == State.S0.value)
        unanswered[row] = silent & ~conversed(proto[row], src_packets[row], src_bytes[row])
    midstream = out[_MIDSTREAM]
    for row in range(len(midstream)):
        # With checksum offload, Zeek drops the originator's packets and so misses every SYN.
        unopened = (state[row] == State.OTH.value) & (src_packets[row] > 0)
        midstream[row] = (proto[row] == TCP) & unopened


class Flow(FeatureSet):
    needs = (
        "duration", "src_packets", "dst_packets", "src_bytes", "dst_bytes", "dst_port", "proto",
        "state", "direction",
    )  # fmt: skip
    features: tuple[Feature, ...] = FEATURES

    def transform(self, flows: pa.RecordBatch) -> Array:
        out = np.empty((len(self.features), flows.num_rows), np.float32)
        columns = [numbers(flows[name], 0 if name == "duration" else -1) for name in Flow.needs]
        _fill(out, *columns)
        return out.T
