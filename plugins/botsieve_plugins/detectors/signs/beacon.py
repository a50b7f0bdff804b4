"""A host that keeps opening small, alike connections to one outside peer, on a beat."""

from collections.abc import Sequence
from dataclasses import replace

from botsieve import Evidence
from botsieve.arrays import Array
from botsieve.jit import helper, kernel
from botsieve.roles import Role
from botsieve_plugins.detectors.signs.base import (
    MAIL_PORTS,
    Seen,
    Sign,
    doublings,
    excess,
    failed,
    has_role,
    in_swarm,
    on_port,
    on_web_port,
    ordinariness,
    port_set,
    strength,
)

POLLING_TCP = port_set(*MAIL_PORTS, 110, 143, 853, 993, 995, 5060, 5061)
"""Mail, DNS over TLS and SIP: protocols whose clients poll by design."""
_POLLING_UDP = port_set(
    53, 67, 123, 137, 161, 162, 500, 514, 1194, 1812, 2055, 3478, 3544, 4500, 5060, 51820
)
"""DNS, DHCP, NTP, NetBIOS, SNMP, VPNs, syslog, RADIUS, NetFlow, STUN, Teredo and SIP."""
_POLLING_SECONDS = 280
"""Five minutes, less some jitter."""
_MIN_SECONDS = 3.5
"""Constant traffic falls into bursts a little over two seconds apart, which is no beat."""


@helper
def has_beat(seen: Seen, row: int) -> bool:
    """Whether the flow is a new, answered outside call on a channel that has begun to beat."""
    if not (seen.steady_beats[row] >= 2 and seen.is_outbound[row] > 0):
        return False
    if seen.beat_seconds[row] < _MIN_SECONDS or seen.is_midstream[row] > 0:
        return False
    if on_port(seen, row, POLLING_TCP if seen.is_tcp[row] > 0 else _POLLING_UDP):
        return False
    if seen.service_port[row] == 53 and has_role(seen, row, Role.RESOLVER.value):
        return False
    return not failed(seen, row)


@helper
def on_timer(seen: Seen, row: int) -> bool:
    """Applications fire on a round timer. Bots mostly sleep, which adds the time of each call."""
    gap = seen.gap_seconds[row]
    unit = 1.0 if gap < 20 else 5.0 if gap < 62 else 30.0
    off = abs(gap - unit * int(gap / unit + 0.5))
    return seen.gap_jitter[row] < 0.01 and off < min(0.02 * unit, 0.15) + 0.002 * gap  # type: ignore[no-any-return]


@helper
def unlike_control(seen: Seen, row: int) -> float:
    """Points against an exchange that carries content, as an application's does."""
    usual, period = seen.usual_bytes[row], seen.beat_seconds[row]
    flows = max(seen.channel_minute_flows[row] * period / (period + 60), 1.0)  # In each beat.
    points = 2 * excess(flows * seen.usual_sent_bytes[row], 2000.0) + 2 * excess(usual, 7000.0)
    points += 35 * max(seen.beat_size_change[row] - 0.05, 0.0)
    points += min(0.5 * excess(seen.channel_largest_bytes[row], 8 * usual + 1), 1.0)
    points += 2.0 * (seen.usual_seconds[row] > 0.9 * period)  # A long poll.
    return points + (0.0 if seen.is_tcp[row] > 0 else 1.5 if seen.is_udp[row] > 0 else 4.0)  # type: ignore[no-any-return]


@kernel
def _weigh(seen: Seen, sensitivity: float, out: Array) -> None:
    for row in range(out.shape[1]):
        if not has_beat(seen, row):
            continue
        beats = seen.steady_beats[row]
        span = beats * seen.beat_seconds[row]
        # Enough beats rule out chance, and a tight beat takes fewer than a loose one.
        points = min(doublings(beats * (1.5 if seen.beat_drift[row] < 0.05 else 1.0), 7.0), 1.0)
        # A page that refreshes itself is soon closed, and a bot stays.
        stay = min(excess(span, 1200.0), 5.0) * min(max(beats - 5, 0.0) / 8, 1.0)
        points += stay - 2 * excess(600.0, span)
        # Most software that polls waits five minutes or more, which is slow for taking orders.
        slow = min(excess(seen.beat_seconds[row], 240.0) * 4, 1.0)
        points -= 0.4 * excess(seen.beat_seconds[row], 240.0) + (2 + slow) * on_timer(seen, row)
        points += 0.5 * (seen.is_tcp[row] > 0 and not on_web_port(seen, row))
        content = unlike_control(seen, row)
        points = min(points - content, 4 - 2 * content)  # Time does not make up for content.
        points -= ordinariness(seen, row) + 3.0 * in_swarm(seen, row)
        out[0, row] = strength(points + sensitivity)


def by_pace(evidence: Evidence, seen: Seen) -> list[Evidence]:
    """A slow beat is worth an alert, but an infected host's own system has some too. So its peer
    is not named a controller, which would put it on block lists."""
    slow = evidence.strength * (seen.beat_seconds >= _POLLING_SECONDS)
    sentence = f"{evidence.sentence}; updaters also poll this slowly"
    return [
        replace(evidence, strength=evidence.strength - slow),
        replace(evidence, strength=slow, sentence=sentence, control=False),
    ]


class Beacon(Sign):
    def describe(self, seen: Seen) -> Sequence[Evidence]:
        measurements = {
            "period_seconds": seen.beat_seconds,
            "jitter": seen.beat_drift,
            "size_change": seen.beat_size_change,
            **seen.exchange,
        }
        sentence = (
            "one every {period_seconds:.0f} s (jitter {jitter:.0%}), alike in size to within "
            "{size_change:.0%}; local hosts that use this peer: {peer_hosts:.0f}"
        )
        (beat,) = self.strengths(_weigh, seen, 1)
        found = Evidence("beacon", beat, sentence, measurements, "channel", True, seen.history)
        return by_pace(found, seen)
