"""The columns that history adds to the flow features."""

from botsieve import Feature
from botsieve_plugins.features import flow

HISTORY_FEATURES = (
    Feature("channel_flows", "flows", "Flows on this channel so far, this one included"),
    Feature("channel_age_seconds", "s", "From its first flow to this one"),
    Feature("channel_periods", "count", "Separate 10-minute periods in which it was used"),
    Feature("channel_failed_share", "share", "Its flows that were unanswered or refused"),
    Feature("channel_largest_bytes", "bytes", "Its largest flow, both ways together"),
    Feature("usual_bytes", "bytes", "A running median of its answered flows' sizes, or 0"),
    Feature("usual_sent_bytes", "bytes", "And of what the host sends in each"),
    Feature("usual_seconds", "s", "And of their durations"),
    Feature("channel_minute_flows", "flows", "Its flows in about the last minute"),
    Feature("gap_seconds", "s", "Median of the last 8 gaps between its bursts"),
    Feature("gap_jitter", "share", "Their median distance from that median, relative to it"),
    Feature("size_change", "share", "Moving mean of the change in size from one flow to the next"),
    Feature("steady_beats", "count", "Bursts that came on the beat, less a part for each miss"),
    Feature("beat_seconds", "s", "The period of that beat"),
    Feature("beat_drift", "share", "How far off it those bursts came, on average"),
    Feature("beat_size_change", "share", "How much their first flows differ in size"),
    Feature("beat_networks", "count", "Unrelated networks that the host calls with such a beat"),
    Feature("peer_hosts", "hosts", "Local hosts that have called this peer"),
    Feature("peer_host_share", "share", "Those, out of all the local hosts seen"),
    Feature("peer_ports", "count", "Ports on which this host has called it"),
    Feature("network_callers", "count", "Host and peer pairs in the rest of its /24 or /48"),
    Feature("network_largest_bytes", "bytes", "The largest answered flow to that whole network"),
    Feature("host_peers", "peers", "Peers that the host has called"),
    Feature("host_new_peers", "peers", "Those first called lately (fades over 10 minutes)"),
    Feature("host_calls", "flows", "Flows that the host started lately"),
    Feature("host_failed_share", "share", "Those that were unanswered or refused"),
    Feature("port_dead_peers", "peers", "New peers that failed on this port (fades over an hour)"),
    Feature("host_dead_peers", "peers", "Silent outside networks tried by TCP, one after another"),
    Feature("host_mail_peers", "peers", "New outside peers on the mail ports"),
    Feature("host_swarm_peers", "peers", "New outside peers on high ports"),
    Feature("host_roles", "bits", "1 resolver, 2 mail server, 4 proxy, 8 gateway, 16 scanner"),
    Feature("via_proxy", "flag", "The peer is a local proxy, which hides the real one"),
)
FIRST, STOP = len(flow.FEATURES), len(flow.FEATURES) + len(HISTORY_FEATURES)
(
    FLOWS, AGE, PERIODS, FAILED, LARGEST, USUAL_BYTES, USUAL_SENT, USUAL_SECONDS, MINUTE_FLOWS,
    GAP, JITTER, SIZE_CHANGE, STEADY, BEAT, DRIFT,
    BEAT_SIZE_CHANGE, BEAT_NETWORKS, PEER_HOSTS, PEER_SHARE, PEER_PORTS, NETWORK_CALLERS,
    NETWORK_LARGEST, HOST_PEERS, NEW_PEERS, CALLS, HOST_FAILED, PORT_DEAD, DEAD_PEERS, MAIL_PEERS,
    SWARM_PEERS, ROLES, VIA_PROXY,
) = range(FIRST, STOP)  # fmt: skip
