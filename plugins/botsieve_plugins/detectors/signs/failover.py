"""A bot in search of its controller: it retries a dead one, walks a list, or moves its beat."""

from collections.abc import Sequence

from botsieve import Evidence
from botsieve.arrays import Array
from botsieve.jit import helper, kernel
from botsieve_plugins.detectors.signs.base import (
    CONTENT,
    HIGH_PORT,
    Seen,
    Sign,
    doublings,
    excess,
    failed,
    in_swarm,
    on_port,
    ordinariness,
    strength,
)
from botsieve_plugins.detectors.signs.beacon import (
    POLLING_TCP,
    by_pace,
    has_beat,
    on_timer,
    unlike_control,
)

_RETRY, _WALK, _MOVE = range(3)


@helper
def _retrying(seen: Seen, row: int) -> float:
    age = seen.channel_age_seconds[row]
    points = min(doublings(seen.channel_flows[row], 30.0), 2.5)
    points += min(0.7 * excess(age, 7200.0), 1.5) - 1.5 * excess(240.0, max(age, 1.0))
    # More likely a service that is down, or a closed port of a server that is up.
    points -= 1.5 * (seen.channel_failed_share[row] < 1)
    points -= 2.5 * (
        seen.network_largest_bytes[row] > max(seen.channel_largest_bytes[row], CONTENT)
    )
    if seen.service_port[row] >= HIGH_PORT:  # File sharing retries the peers that have left.
        points -= min(1.2 * excess(seen.host_swarm_peers[row], 4.0), 4.0)
    return points  # type: ignore[no-any-return]


@kernel
def _weigh(seen: Seen, sensitivity: float, out: Array) -> None:
    for row in range(out.shape[1]):
        if not (seen.is_tcp[row] > 0 and seen.is_outbound[row] > 0):
            continue
        if not failed(seen, row):
            if seen.beat_networks[row] >= 2 and has_beat(seen, row) and not in_swarm(seen, row):
                points = min(doublings(seen.beat_networks[row], 4.0), 0.5)
                points -= 2.0 * on_timer(seen, row) + unlike_control(seen, row)
                points -= ordinariness(seen, row)
                out[_MOVE, row] = strength(points + sensitivity)
        elif seen.channel_failed_share[row] >= 0.9 and not on_port(seen, row, POLLING_TCP):
            margin = sensitivity - ordinariness(seen, row)
            out[_RETRY, row] = strength(_retrying(seen, row) + margin)
            dead = seen.host_dead_peers[row]
            if seen.host_swarm_peers[row] < 2 * dead + 5 and not seen.network_largest_bytes[row]:
                out[_WALK, row] = strength(min(2 * doublings(dead, 8.0), 1.5) + margin)


class Failover(Sign):
    def describe(self, seen: Seen) -> Sequence[Evidence]:
        retry, walk, move = self.strengths(_weigh, seen, 3)
        moved = Evidence(
            "failover",
            move,
            "the same size and period ({period_seconds:.0f} s) with peers in about "
            "{networks:.0f} unrelated networks",
            {
                "period_seconds": seen.beat_seconds,
                "networks": seen.beat_networks,
                **seen.exchange,
            },
            control=True,
            history=seen.history,
        )
        return [
            Evidence(
                "dead-peer",
                retry,
                "{failed_share:.0%} of them unanswered or refused",
                {
                    "failed_share": seen.channel_failed_share,
                    "gap_seconds": seen.gap_seconds,
                    "peer_hosts": seen.peer_hosts,
                },
                control=True,
                history=seen.history,
            ),
            Evidence(
                "dead-list",
                walk,
                "about {peers:.0f} networks that never answer, tried in turn within an hour",
                {"peers": seen.host_dead_peers},
                scope="host",
            ),
            *by_pace(moved, seen),
        ]
