"""A host that pours connections, or packets that get no answer, at an outside peer."""

from collections.abc import Sequence

from botsieve import Evidence
from botsieve.arrays import Array
from botsieve.jit import kernel
from botsieve.roles import Role
from botsieve_plugins.detectors.signs.base import Seen, Sign, doublings, has_role, strength

_CONNECTIONS, _PACKETS = range(2)
_EXCUSED = Role.RESOLVER.value | Role.PROXY.value | Role.GATEWAY.value | Role.SCANNER.value


@kernel
def _weigh(seen: Seen, sensitivity: float, out: Array) -> None:
    for row in range(out.shape[1]):
        rate, packets = seen.channel_minute_flows[row], seen.sent_packets[row]
        if not (rate > 500 or packets > 10_000) or not seen.is_outbound[row] > 0:
            continue
        if rate > 500:
            points = 2 * doublings(rate, 3000.0) - 4.0 * has_role(seen, row, _EXCUSED)
            out[_CONNECTIONS, row] = strength(points + sensitivity)
        if packets > 10_000 and seen.is_unanswered[row] > 0:
            a_second = packets / max(seen.duration_seconds[row], 1.0)
            out[_PACKETS, row] = strength(doublings(a_second, 2000.0) + sensitivity)


class Flood(Sign):
    def describe(self, seen: Seen) -> Sequence[Evidence]:
        connections, packets = self.strengths(_weigh, seen, 2)
        return [
            Evidence(
                "flood",
                connections,
                "about {flows_a_minute:,.0f} a minute",
                {"flows_a_minute": seen.channel_minute_flows},
            ),
            Evidence(
                "packet-flood",
                packets,
                "{packets:,.0f} packets in {seconds:,.0f} s, with no answer",
                {"packets": seen.sent_packets, "seconds": seen.duration_seconds},
                scope="host",
            ),
        ]
