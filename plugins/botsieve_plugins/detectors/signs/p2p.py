"""Peer-to-peer control: one small exchange, on one beat, with a short list of peers."""

from collections.abc import Sequence

from botsieve import Evidence
from botsieve.arrays import Array
from botsieve.jit import kernel
from botsieve_plugins.detectors.signs.base import (
    CONTENT,
    HIGH_PORT,
    Seen,
    Sign,
    doublings,
    excess,
    ordinariness,
    strength,
)
from botsieve_plugins.detectors.signs.beacon import has_beat


@kernel
def _weigh(seen: Seen, sensitivity: float, out: Array) -> None:
    for row in range(out.shape[1]):
        if seen.beat_networks[row] > 4 and seen.service_port[row] >= HIGH_PORT:
            if not has_beat(seen, row):
                continue
            points = min(2 * doublings(seen.beat_networks[row], 14.0), 1.0)
            points += min(doublings(seen.steady_beats[row], 6.0), 0.0)
            # File sharing meets new peers by the hundred, and moves data.
            points -= 2 * excess(seen.host_swarm_peers[row], 150.0)
            points -= excess(seen.channel_largest_bytes[row], CONTENT) + ordinariness(seen, row)
            out[0, row] = strength(points + sensitivity)


class PeerToPeer(Sign):
    def describe(self, seen: Seen) -> Sequence[Evidence]:
        (polling,) = self.strengths(_weigh, seen, 1)
        sentence = (
            "the same small exchange every {period_seconds:.0f} s with peers in {networks:.0f} or "
            "more unrelated networks, on high ports"
        )
        measurements = {
            "period_seconds": seen.beat_seconds,
            "networks": seen.beat_networks,
        } | seen.exchange
        return [Evidence("p2p", polling, sentence, measurements, "host")]
