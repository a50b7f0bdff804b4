"""The discriminators, in the report's order. `a_b` is from client to server, `b_a` the reverse."""

from botsieve import Feature

_STATISTICS = {
    "min": "Least",
    "q1": "First quartile of",
    "med": "Median of",
    "mean": "Mean of",
    "q3": "Third quartile of",
    "max": "Greatest",
    "var": "Variance of",
}
_SERIES = {
    "iat": ("s", "time between packets"),
    "data_wire": ("bytes", "frame size"),
    "data_ip": ("bytes", "IP packet size"),
    "data_control": ("bytes", "transport header size"),
}
_SIZES = ("data_wire", "data_ip", "data_control")
_WAYS = {"": "", "_a_b": ", from the client", "_b_a": ", from the server"}
FREQUENCIES = 10

TCP_FEATURES = tuple(
    Feature(*line.split(maxsplit=2))
    for line in """\
total_packets packets All packets
ack_pkts_sent packets Packets with the ACK flag
pure_acks_sent packets ACKs with no payload, SYN, FIN or RST
sack_pkts_sent packets ACKs with SACK blocks, other than resets
dsack_pkts_sent packets Those that report a duplicate
max_sack_blks_per_ack blocks Most SACK blocks in one ACK
unique_bytes_sent bytes Payload, less retransmissions and window probes
actual_data_pkts packets Packets with payload
actual_data_bytes bytes Payload, with retransmissions
rexmt_data_pkts packets Retransmissions, also of SYN and FIN
rexmt_data_bytes bytes Retransmitted bytes, a SYN or FIN being one
zwnd_probe_pkts packets Payload or FIN sent into a window of zero
zwnd_probe_bytes bytes Their payload
outoforder_pkts packets Packets that fill a gap before data already seen
pushed_data_pkts packets Packets with payload and the PSH flag
syn_pkts_sent packets Packets with the SYN flag
fin_pkts_sent packets Packets with the FIN flag
req_1323_ws flag Sent the window scale option
req_1323_ts flag Sent the timestamp option
adv_wind_scale bits Window scale; 0 unless both sides asked for one
req_sack flag Sent the SACK-permitted option
sacks_sent packets Packets with SACK blocks
urgent_data_pkts packets Packets with payload and the URG flag
urgent_data_bytes bytes Sum of their urgent pointers
mss_requested bytes Maximum segment size option, or 0
max_segm_size bytes Largest payload
min_segm_size bytes Smallest payload above zero
avg_segm_size bytes Payload over 0.001 more than the packets with payload, rounded down
max_win_adv bytes Largest window, scaled
min_win_adv bytes Smallest window above zero
zero_win_adv packets ACKs with a window of zero
avg_win_adv bytes Sum of the windows over the packets, rounded down
initial_window_bytes bytes Payload sent before any was acknowledged
initial_window_packets packets The packets that held it
ttl_stream_length bytes Sequence numbers from SYN to FIN; null without both
missed_data bytes That, less the unique bytes
truncated_data bytes Payload that the snap length cut off
truncated_packets packets Packets that it was cut from
data_xmit_time s From the first payload to the last
idletime_max ms Longest pause between this side's packets
throughput bytes/s Unique bytes over the connection's duration
rtt_samples acks ACKs that exactly cover a segment that was sent once
rtt_min ms Least round-trip time of those
rtt_max ms Greatest round-trip time
rtt_avg ms Mean round-trip time
rtt_stdv ms Their standard deviation; 0 for one or two
rtt_from_3whs ms Round-trip time of the SYN
rtt_full_sz_smpls acks Samples of the largest segment size, where a bare SYN or FIN is largest
rtt_full_sz_min ms Least round-trip time of those
rtt_full_sz_max ms Greatest round-trip time of those
rtt_full_sz_avg ms Mean round-trip time of those
rtt_full_sz_stdev ms Their standard deviation; 0 for one or two
post_loss_acks acks ACKs that gave no sample, as an earlier segment was sent again since
segs_cum_acked segments Segments acknowledged only along with later ones
duplicate_acks acks Received ACKs that repeat the last, with no payload or new window
triple_dupacks events Runs of three of those
max_retrans times Most retransmissions of one segment
min_retr_time ms Least time from a segment to its retransmission
max_retr_time ms Greatest such time
avg_retr_time ms Mean of such times
sdv_retr_time ms Their standard deviation; 0 for one or two""".splitlines()
)
"""What tcptrace computes, for each direction."""


def _spread(way: str, *series: str) -> list[Feature]:
    return [
        Feature(
            f"{statistic}_{name}{way}",
            _SERIES[name][0] + "^2" * (statistic == "var"),
            f"{words} {_SERIES[name][1]}{_WAYS[way]}",
        )
        for name in series
        for statistic, words in _STATISTICS.items()
    ]


def _both_ways() -> list[Feature]:
    groups: list[list[Feature]] = []
    for feature in TCP_FEATURES:
        if feature.name in ("fin_pkts_sent", "req_1323_ts"):  # tcptrace prints these as pairs.
            groups[-1].append(feature)
        else:
            groups.append([feature])
    return [
        Feature(name + way, unit, meaning + _WAYS[way])
        for group in groups
        for way in ("_a_b", "_b_a")
        for name, unit, meaning in group
    ]


FEATURES = (
    Feature("server_port", "port", "The responder's port"),
    Feature("client_port", "port", "The originator's port"),
    *_spread("", "iat", *_SIZES),
    *_both_ways(),
    *_spread("_a_b", *_SIZES),
    *_spread("_b_a", *_SIZES),
    *_spread("_a_b", "iat"),
    *_spread("_b_a", "iat"),
    Feature("time_since_last_connection", "s", "From the start of these hosts' previous flow"),
    Feature("bulk_transitions", "changes", "Changes between bulk and transaction mode"),
    Feature("time_spent_in_bulk", "s", "In runs of over three packets with payload, all one way"),
    Feature("connection_duration", "s", "From the first packet to the last"),
    Feature("percent_bulk", "%", "The time in bulk mode, of the duration"),
    Feature("time_spent_idle", "s", "In pauses of 2 s or more"),
    Feature("percent_idle", "%", "The time idle, of the duration"),
    *(
        Feature(f"effective_bandwidth{way}", "bits/s", f"Between the mean and peak rate{words}")
        for way, words in _WAYS.items()
    ),
    *(
        Feature(f"fft{way}_{rank}", "rad", f"Frequency {rank} of the times between packets{words}")
        for way, words in _WAYS.items()
        for rank in range(1, FREQUENCIES + 1)
    ),
)
NAMES = tuple(feature.name for feature in FEATURES)
