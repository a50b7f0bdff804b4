"""The figures that tcptrace computes for each direction of a TCP connection."""

import numpy as np

from botsieve.arrays import Array
from botsieve.jit import helper
from botsieve_plugins.features.moore.segments import Side, acknowledge, send, summarise_times
from botsieve_plugins.sources.pcap.packet import HAS_DSACK, HAS_TIMESTAMP, PERMITS_SACK, ahead
from botsieve_plugins.sources.states import ACK, FIN, PUSH, RST, SYN

_URG = 0x20


@helper
def _unwrapped(side: Side, number: int) -> float:
    """A sequence number of this side's, counted on from its highest so far."""
    if not side["highest"]:
        side["highest"] = number + 2.0**34
    return side["highest"] + ahead(number, int(side["highest"]))  # type: ignore[no-any-return]


@helper
def _count(me: Side, peer: Side, header: Array, now: float) -> None:
    flags, size, options = header["flags"], header["payload"], header["options"]
    if me["total_packets"]:
        me["idletime_max"] = max(me["idletime_max"], now - me["last_time"])
    me["last_time"] = now
    me["total_packets"] += 1
    me["scaled_packets"] += me["scaled_packets"] > 0
    me["ack_pkts_sent"] += flags & ACK != 0
    me["syn_pkts_sent"] += flags & SYN != 0
    me["fin_pkts_sent"] += flags & FIN != 0
    me["sacks_sent"] += header["sack_blocks"] > 0
    if header["mss"]:
        me["mss_requested"] = header["mss"]
    if header["scale"] >= 0:
        me["req_1323_ws"], me["adv_wind_scale"] = 1, header["scale"]
    if options & HAS_TIMESTAMP:
        me["req_1323_ts"] = 1
    if options & PERMITS_SACK:
        me["req_sack"] = 1
    if not flags & SYN and not (me["req_1323_ws"] and peer["req_1323_ws"]):
        me["adv_wind_scale"] = peer["adv_wind_scale"] = 0
    if size:
        if not me["actual_data_pkts"]:
            me["first_data"], me["min_segm_size"] = now, size
        me["data_xmit_time"] = (now - me["first_data"]) * 1e-6
        me["actual_data_pkts"] += 1
        me["actual_data_bytes"] += size
        me["pushed_data_pkts"] += flags & PUSH != 0
        me["urgent_data_pkts"] += flags & _URG != 0
        me["urgent_data_bytes"] += header["urgent"] if flags & _URG else 0
        me["max_segm_size"] = max(me["max_segm_size"], size)
        me["min_segm_size"] = min(me["min_segm_size"], size)
        me["truncated_data"] += header["missing"]
        me["truncated_packets"] += header["missing"] > 0


@helper
def _advertise(me: Side, window: float, is_scaled: bool) -> None:
    """Once windows are scaled, the unscaled ones of the handshake no longer count."""
    me["window"] = window
    if window and is_scaled and not me["scaled_packets"]:
        me["scaled_packets"], me["windows"], me["min_win_adv"], me["max_win_adv"] = 1, 0, 0, 0
    me["windows"] += window
    me["max_win_adv"] = max(me["max_win_adv"], window)
    if window and not 0 < me["min_win_adv"] < window:
        me["min_win_adv"] = window


@helper
def _follow(
    sides: Array, figures: Array, segments: Array, way: int, header: Array, now: float
) -> None:
    me, peer, flags, size = sides[way], sides[1 - way], header["flags"], header["payload"]
    syn, fin = flags & SYN != 0, flags & FIN != 0
    is_scaled = me["req_1323_ws"] * peer["req_1323_ws"] > 0 and not syn
    shift = int(me["adv_wind_scale"]) if is_scaled else 0
    window = float(np.int64(header["window"]) << shift) if flags & (SYN | ACK) else 0.0
    _count(me, peer, header, now)
    start = _unwrapped(me, header["seq"])  # type: ignore[arg-type]
    me["latest"], me["highest"] = start + size, max(me["highest"], start + size)
    if syn:
        me["syn"], peer["last_ack"] = start, start
    if fin:
        me["fin"] = start + size

    repeated, late = 0.0, me["outoforder_pkts"]
    if (size or fin) and not syn and peer["total_packets"] and not peer["window"]:
        me["zwnd_probe_pkts"] += 1
        me["zwnd_probe_bytes"] += size
    elif size or syn or fin:
        repeated = send(me, figures[way], segments[way], start, start + size + syn + fin, now)
        marks = np.int64(syn and me["syn_pkts_sent"] > 1) + (fin and me["fin_pkts_sent"] > 1)
        me["unique_bytes_sent"] += max(size - repeated + marks, 0)
        me["rexmt_data_pkts"] += repeated > 0
        me["rexmt_data_bytes"] += repeated

    ack = _unwrapped(peer, header["ack"]) if flags & ACK else 0.0  # type: ignore[arg-type]
    if flags & ACK:
        same = ack == me["last_ack"] and window == me["window"] and not size
        is_repeat = same and peer["outstanding"] > 0
        acknowledge(peer, figures[1 - way], segments[1 - way], ack, is_repeat, now)
        if ack == peer["syn"] + 1 and peer["syn_pkts_sent"] == 1:
            peer["rtt_from_3whs"] = peer["last_rtt"]
    if flags & RST:
        me["resets"] += 1
        return
    _advertise(me, window, is_scaled)
    if flags & ACK:
        me["last_ack"] = ack
        me["zero_win_adv"] += not window
        me["pure_acks_sent"] += not (size or syn or fin)
        me["sack_pkts_sent"] += header["sack_blocks"] > 0
        me["dsack_pkts_sent"] += header["options"] & HAS_DSACK != 0
        me["max_sack_blks_per_ack"] = max(me["max_sack_blks_per_ack"], header["sack_blocks"])
        peer["data_acked"] += ack != peer["syn"] + 1
    if size and not me["data_acked"] and not repeated:
        me["initial_window_bytes"] += size
        me["initial_window_packets"] += 1
    if not syn and not repeated and late == me["outoforder_pkts"]:
        me["outstanding"] += start + size != (peer["last_ack"] - 1 if peer["last_ack"] else start)


@helper
def _conclude(me: Side, peer: Side, seconds: float) -> None:
    me["avg_segm_size"] = np.floor(me["actual_data_bytes"] / (me["actual_data_pkts"] + 0.001))
    packets = (
        me["scaled_packets"]
        if me["scaled_packets"] * peer["scaled_packets"]
        else me["total_packets"]
    )
    me["avg_win_adv"] = np.floor(me["windows"] / max(packets, 1))
    length = (me["latest"] if me["resets"] else me["fin"]) - me["syn"] - 1
    me["ttl_stream_length"] = length if me["syn_pkts_sent"] * me["fin_pkts_sent"] else np.nan
    me["missed_data"] = me["ttl_stream_length"] - me["unique_bytes_sent"]
    me["idletime_max"] = me["idletime_max"] * 1e-3 if me["total_packets"] else np.nan
    me["throughput"] = me["unique_bytes_sent"] / seconds if seconds else np.nan
    me["rtt_from_3whs"] = me["rtt_from_3whs"] * 1e-3 if me["rtt_from_3whs"] else np.nan


@helper
def trace(
    headers: Array, times: Array, origin: int, sides: Array, figures: Array, segments: Array
) -> None:
    """Fill in `sides`, the client's first. `figures` is the same memory, as two rows."""
    for way in range(2):
        for column in range(figures.shape[1]):
            figures[way, column] = 0
    for row in range(len(headers)):
        header = headers[row]
        _follow(sides, figures, segments, header["side"] ^ origin, header, float(times[row]))
    for way in range(2):
        _conclude(sides[way], sides[1 - way], times[-1] * 1e-6)
        summarise_times(sides[way], figures[way])
