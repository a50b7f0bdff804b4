"""A thin connection that stays open for hours, to a peer that nobody else uses."""

from collections.abc import Sequence

from botsieve import Evidence
from botsieve.arrays import Array
from botsieve.jit import kernel
from botsieve_plugins.detectors.signs.base import (
    Seen,
    Sign,
    doublings,
    excess,
    failed,
    in_swarm,
    on_port,
    ordinariness,
    port_set,
    strength,
)

_STAYING = port_set(
    22, 80, 143, 179, 443, 993, 1883, 3389, 5060, 5061, 5222, 5223, 5228, 5938, 8883
)  # fmt: skip
"""SSH, the web, IMAP, BGP, MQTT, remote desktops, SIP, chat and push: open for hours by design."""
_HOUR = 3600.0


@kernel
def _weigh(seen: Seen, sensitivity: float, out: Array) -> None:
    for row in range(out.shape[1]):
        seconds = seen.duration_seconds[row]
        if not (seconds > _HOUR / 2 and seen.is_tcp[row] > 0 and seen.is_outbound[row] > 0):
            continue
        if failed(seen, row) or on_port(seen, row, _STAYING) or in_swarm(seen, row):
            continue
        a_second = (seen.sent_bytes[row] + seen.received_bytes[row]) / seconds
        points = min(doublings(seconds, 2 * _HOUR), 0.0) - excess(a_second, 100.0)
        points += min(doublings(seen.channel_flows[row], 2.0), 1.0) / 2
        out[0, row] = strength(points - ordinariness(seen, row) + sensitivity)


class LongLived(Sign):
    def describe(self, seen: Seen) -> Sequence[Evidence]:
        (lasting,) = self.strengths(_weigh, seen, 1)
        sentence = "the latest stayed open for {seconds:,.0f} s and sent only {sent:,.0f} bytes"
        measurements = {
            "seconds": seen.duration_seconds,
            "sent": seen.sent_bytes,
            "peer_hosts": seen.peer_hosts,
        }
        return [Evidence("long-lived", lasting, sentence, measurements, "channel", True)]
