"""Computes the discriminators from the headers that the pcap source kept of each flow."""

from typing import Any

import numpy as np

from botsieve.arrays import Array
from botsieve.jit import helper, kernel
from botsieve.schema import TCP
from botsieve_plugins.features.moore.columns import FREQUENCIES, NAMES, TCP_FEATURES
from botsieve_plugins.features.moore.segments import SEGMENT, SIDE
from botsieve_plugins.features.moore.series import (
    SPECTRUM_POINTS,
    effective_bandwidth,
    spectrum,
    spread,
)
from botsieve_plugins.features.moore.tcp import trace

_BOTH = 2
_WAYS = ("_a_b", "_b_a", "")


def _places(*patterns: str, ways: tuple[str, ...] = _WAYS) -> Array:
    return np.array([[NAMES.index(pattern.format(way)) for pattern in patterns] for way in ways])


_PLACES = _places(
    "min_data_wire{}", "min_data_ip{}", "min_data_control{}", "min_iat{}", "effective_bandwidth{}",
    "fft{}_1",
)  # fmt: skip
_WIRE, _IP, _CONTROL, _GAPS, _BANDWIDTH, _SPECTRUM = range(6)
_TIMES, _SPARE, _ALL_TIMES = 4, 5, 6
"""Rows of scratch space, after one for each series."""
_TCP_PLACES = _places(*(feature.name + "{}" for feature in TCP_FEATURES), ways=_WAYS[:2])
_SERVER_PORT, _CLIENT_PORT, _SINCE_LAST = 0, 1, NAMES.index("time_since_last_connection")
_TRANSITIONS, _BULK, _DURATION, _BULK_SHARE, _IDLE, _IDLE_SHARE = range(
    _SINCE_LAST + 1, _SINCE_LAST + 7
)
_BULK_PACKETS, _IDLE_MICROSECONDS = 4, 2_000_000
_TILE_ROWS = 32


@helper
def _modes(headers: Array, times: Array, out: Array) -> None:
    run, sender, began, latest = 0, -1, 0, 0
    changes = bulk = idle = 0
    for row in range(len(headers)):
        if row and times[row] - times[row - 1] >= _IDLE_MICROSECONDS:
            idle += times[row] - times[row - 1]
        if not headers[row]["payload"]:
            continue
        if headers[row]["side"] != sender:
            changes += run >= _BULK_PACKETS
            run, sender, began = 0, headers[row]["side"], times[row]
        run += 1
        if run >= _BULK_PACKETS:
            changes += run == _BULK_PACKETS
            bulk += times[row] - (began if run == _BULK_PACKETS else latest)
        latest = times[row]
    out[_TRANSITIONS], out[_DURATION] = changes, times[-1] * 1e-6
    out[_BULK], out[_IDLE] = bulk * 1e-6, idle * 1e-6
    if times[-1]:
        out[_BULK_SHARE], out[_IDLE_SHARE] = 100.0 * bulk / times[-1], 100.0 * idle / times[-1]


@helper
def _series(headers: Array, way: int, origin: int, scratch: Array, out: Array) -> int:
    """Describe the packets that went one way, or both. Give their number."""
    count, places = 0, _PLACES[way]
    for row in range(len(headers)):
        header, at = headers[row], np.uint64(count)
        scratch[_WIRE, at], scratch[_IP, at] = header["wire"], header["size"]
        scratch[_CONTROL, at], scratch[_TIMES, at] = header["control"], scratch[_ALL_TIMES, row]
        count += way == _BOTH or header["side"] ^ origin == way
    out[places[_BANDWIDTH]] = 0
    if not count:
        return 0
    times, gaps = scratch[_TIMES, :count], scratch[_GAPS, : count - 1]
    for row in range(count - 1):
        gaps[row] = times[row + 1] - times[row]
    seconds = scratch[_ALL_TIMES, len(headers) - 1] // 1_000_000 + 1
    out[places[_BANDWIDTH]] = effective_bandwidth(times, scratch[_IP], seconds, scratch[_SPARE])
    if count > 2:
        spectrum(gaps, scratch[_SPARE], out[places[_SPECTRUM] : places[_SPECTRUM] + FREQUENCIES])
    for series in range(_GAPS + (count > 1)):
        values = scratch[series, : count - (series == _GAPS)]
        spread(values, 1e-6 if series == _GAPS else 1.0, out[places[series] :])
    return count


@helper
def _describe(
    flow: Any,
    headers: Array,
    scratch: Array,
    sides: Array,
    figures: Array,
    segments: Array,
    out: Array,
) -> None:
    origin = flow["origin"]
    times, latest = scratch[_ALL_TIMES, : len(headers)], 0
    for row in range(len(headers)):  # A packet that is out of order takes no time.
        times[row] = latest = max(latest, headers[row]["time"] - headers[0]["time"])
    out[_SERVER_PORT], out[_CLIENT_PORT] = flow["ports"][1 - origin], flow["ports"][origin]
    if flow["since_last"] >= 0:
        out[_SINCE_LAST] = flow["since_last"] * 1e-6
    _modes(headers, times, out)
    for way in range(3):
        count = _series(headers, way, origin, scratch, out)
        if way != _BOTH:
            out[_TCP_PLACES[way, 0]] = count
    if flow["proto"] == TCP:
        trace(headers, times, origin, sides, figures, segments)
        for way in range(2):
            for figure in range(_TCP_PLACES.shape[1]):
                out[np.uint64(_TCP_PLACES[way, figure])] = figures[way, figure]


@kernel
def _measure(
    flows: Array,
    packets: Array,
    scratch: Array,
    sides: Array,
    figures: Array,
    segments: Array,
    tile: Array,
    columns: Array,
) -> None:
    """Rows are made in a small tile, and then turned into columns, which spares the cache."""
    first = 0
    for number in range(len(flows)):
        flow, out = flows[number], tile[number % _TILE_ROWS]
        headers = packets[first : first + flow["logged"]]
        first += len(headers)
        for column in range(len(out)):
            out[column] = np.nan
        if len(headers):
            _describe(flow, headers, scratch, sides, figures, segments, out)
        if number % _TILE_ROWS == _TILE_ROWS - 1 or number == len(flows) - 1:
            start = number - number % _TILE_ROWS
            for column in range(len(columns)):
                target = columns[column, start : number + 1]
                for row in range(len(target)):
                    target[row] = tile[row, column]


def measure(flows: Array, packets: Array) -> Array:
    """A float32 row for each discriminator, NaN where it is undefined."""
    longest = max(int(flows["logged"].max()), SPECTRUM_POINTS)
    sides = np.zeros(2, SIDE)
    columns = np.empty((len(NAMES), len(flows)), np.float32)
    _measure(
        flows,
        packets,
        np.empty((_ALL_TIMES + 1, longest), np.int64),
        sides,
        sides.view(np.float64).reshape(2, -1),
        np.empty((2, 2 * longest + 1), SEGMENT),  # A packet adds one, and a gap to fill later.
        np.empty((_TILE_ROWS, len(NAMES)), np.float32),
        columns,
    )
    return columns
