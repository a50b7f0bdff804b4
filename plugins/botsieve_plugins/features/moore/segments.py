"""One direction's sequence space: what was sent again, and how long acknowledgements took.

The figures are defined as tcptrace 6.6.7 gives them, oddities included, since Moore's are its.
"""

import math
from typing import Any

import numpy as np

from botsieve.arrays import Array
from botsieve.jit import helper
from botsieve_plugins.features.moore.columns import TCP_FEATURES

Side = Any
_WORKING = (
    "highest syn fin latest last_ack window windows scaled_packets last_time first_data "
    "data_acked resets outstanding segments unacked acked_time acked_end repeats full_size "
    "last_rtt retr_samples"
)
SIDE = np.dtype([(name, "f8") for name in (*(f.name for f in TCP_FEATURES), *_WORKING.split())])
"""The figures, then working values. Sequence numbers are unwrapped, and times in microseconds."""
SEGMENT = np.dtype(
    [("start", "f8"), ("end", "f8"), ("time", "f8"), ("again", "i4"), ("acked", "i4")]
)
_RTT, _FULL_RTT, _RETR = (
    SIDE.fields[name][1] // 8  # type: ignore[index]
    for name in ("rtt_min", "rtt_full_sz_min", "min_retr_time")
)
_REACH = 4096
"""A packet changes this many segments at most, which keeps the work linear."""


@helper
def _sample(figures: Array, at: int, value: float) -> None:
    """Add to a least, a greatest, a sum and a sum of squares."""
    figures[at] = min(figures[at], value) if figures[at] else value
    figures[at + 1] = max(figures[at + 1], value)
    figures[at + 2] += value
    figures[at + 3] += value * value


@helper
def _summarise(figures: Array, at: int, count: float) -> None:
    total, squares = figures[at + 2], figures[at + 3]
    figures[at + 2] = total / count
    scatter = max(squares - total * total / count, 0.0)
    figures[at + 3] = math.sqrt(scatter / (count - 1)) if count > 2 else 0.0
    for column in range(at, at + 4):
        figures[column] = figures[column] * 1e-3 if count else np.nan


@helper
def summarise_times(side: Side, figures: Array) -> None:
    """`figures` is `side` as an array."""
    _summarise(figures, _RTT, side["rtt_samples"])
    _summarise(figures, _FULL_RTT, side["rtt_full_sz_smpls"])
    _summarise(figures, _RETR, side["retr_samples"])


@helper
def _first_after(segments: Array, count: int, seq: float) -> int:
    """The first segment that ends after `seq`."""
    if not count or segments[count - 1]["end"] <= seq:
        return count
    low, high = 0, count
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if segments[middle]["end"] <= seq else (low, middle)
    return low


@helper
def send(
    side: Side, figures: Array, segments: Array, start: float, end: float, now: float
) -> float:
    """Record a stretch of sequence numbers. Give how many of them were sent before."""
    count, repeated, work, late = int(side["segments"]), 0.0, 0, False
    at = _first_after(segments, count, start)
    while start < end and work < _REACH:
        segment = segments[at]
        if at == count or start < segment["start"]:
            stop = end if at == count else min(end, segment["start"])
            late |= at < count and end < segment["end"]
            work += count - at
            if work < _REACH:
                for row in range(count, at, -1):
                    segments[row] = segments[row - 1]
                segment["start"], segment["end"], segment["time"] = start, stop, now
                segment["again"], segment["acked"] = 0, 0
                side["unacked"], count = min(side["unacked"], at), count + 1
        else:
            stop = min(end, segment["end"])
            segment["again"] += 1
            if not repeated and segment["acked"]:
                side["acked_time"] = now
            elif not repeated:
                side["max_retrans"] = max(side["max_retrans"], segment["again"])
                side["retr_samples"] += 1
                _sample(figures, _RETR, now - segment["time"])
                segment["time"] = now
            repeated += stop - start
        start, at, work = stop, at + 1, work + 1
    side["segments"] = count
    side["outoforder_pkts"] += late
    return repeated + end - start


@helper
def _time_round_trip(side: Side, figures: Array, size: float, rtt: float) -> None:
    side["last_rtt"] = rtt
    side["rtt_samples"] += 1
    _sample(figures, _RTT, rtt)
    size = size if size > 1 else 2.0**32
    if size > side["full_size"]:
        side["full_size"], side["rtt_full_sz_smpls"] = size, 0
        figures[_FULL_RTT : _FULL_RTT + 4] = 0
    if size == side["full_size"]:
        side["rtt_full_sz_smpls"] += 1
        _sample(figures, _FULL_RTT, rtt)


@helper
def acknowledge(
    side: Side, figures: Array, segments: Array, ack: float, is_repeat: bool, now: float
) -> None:
    """Take an ACK of this side's data. `is_repeat`: it says nothing that the last did not."""
    at, count = int(side["unacked"]), int(side["segments"])
    if at and is_repeat and ack == side["acked_end"]:
        side["duplicate_acks"] += 1
        side["repeats"] += 1
        side["triple_dupacks"] += side["repeats"] == 3
    else:
        side["repeats"] = 0
    while at < count and segments[at]["start"] < ack:
        segment = segments[at]
        at += 1
        side["acked_end"] = segment["end"]
        if segment["acked"]:
            continue
        segment["acked"], side["repeats"] = 1, 0
        if ack != segment["end"]:
            side["segs_cum_acked"] += 1
        elif side["acked_time"] > segment["time"] or segment["again"]:
            side["post_loss_acks"] += side["acked_time"] > segment["time"]
            side["last_rtt"] = 0
        else:
            size = segment["end"] - segment["start"]
            _time_round_trip(side, figures, size, now - segment["time"])
        side["acked_time"] = max(side["acked_time"], segment["time"])
    side["unacked"] = at
