"""A host that tries one port on many peers, many ports on one, or one login again and again."""

from collections.abc import Sequence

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
    on_port,
    port_set,
    strength,
)

_OUTWARD, _INSIDE, _PORTS, _GUESSING = range(4)
_MAIL = port_set(*MAIL_PORTS)
_LOGINS = port_set(22, 23, 139, 445, 3389, 5900)
"""SSH, Telnet, SMB, RDP and VNC, whose clients stay logged in. FTP's log in for each file."""
_WEAK = -0.3
"""Monitoring, printer drivers and vulnerability scanners do this too, so alone it is no alert."""


@helper
def _guessing(seen: Seen, row: int) -> float:
    """A script that runs commands or copies files is slower, or moves more."""
    points = min(doublings(seen.channel_minute_flows[row], 120.0), 1.0)
    points += min(doublings(seen.channel_flows[row], 300.0), 0.5)
    points -= 2 * excess(seen.usual_bytes[row], 7000.0) + 0.6 * excess(seen.peer_hosts[row], 8.0)
    return points - 9.0 * has_role(seen, row, Role.SCANNER.value | Role.GATEWAY.value)


@kernel
def _weigh(seen: Seen, sensitivity: float, out: Array) -> None:
    for row in range(out.shape[1]):
        is_quick = seen.channel_minute_flows[row] > 30 and seen.is_tcp[row] > 0
        if is_quick and on_port(seen, row, _LOGINS) and not failed(seen, row):
            out[_GUESSING, row] = strength(_guessing(seen, row) + sensitivity)
        dead, ports = seen.port_dead_peers[row], seen.peer_ports[row]
        if not (dead > 10 or ports > 10) or not failed(seen, row):
            continue
        if has_role(seen, row, Role.SCANNER.value) or on_port(seen, row, _MAIL):
            continue
        if seen.service_port[row] == 53 and has_role(seen, row, Role.RESOLVER.value):
            continue
        tcp, outward = seen.is_tcp[row] > 0, seen.is_outbound[row] > 0
        margin = sensitivity - 3.0 * has_role(seen, row, Role.PROXY.value | Role.GATEWAY.value)
        points = 2 * doublings(dead, 60.0 if tcp else 200.0) + margin
        if not outward:
            # A worm tries a few ports on each host, and a vulnerability scanner tries them all.
            focused = 15 * dead > seen.host_calls[row] * seen.host_failed_share[row]
            out[_INSIDE, row] = strength(min(points, 1.5 if tcp and focused else _WEAK))
        elif dead > seen.host_swarm_peers[row] / 2:
            out[_OUTWARD, row] = strength(min(points, 3.0))
        if tcp:
            out[_PORTS, row] = strength(min(2 * doublings(ports, 200.0) + margin, _WEAK))


class Scan(Sign):
    def describe(self, seen: Seen) -> Sequence[Evidence]:
        outward, inside, ports, guessing = self.strengths(_weigh, seen, 4)
        dead = {"peers": seen.port_dead_peers}
        sentence = "about {{peers:,.0f}} {} failed to answer on that port within an hour"
        tried = {"ports": seen.peer_ports}
        guesses = "about {flows_a_minute:,.0f} short logins a minute, as in guessing passwords"
        return [
            Evidence("scan", outward, sentence.format("outside peers"), dead, "host"),
            Evidence("inside-scan", inside, sentence.format("local hosts"), dead, "host"),
            Evidence("port-scan", ports, "{ports:,.0f} ports tried on that peer", tried, "host"),
            Evidence(
                "guessing", guessing, guesses, {"flows_a_minute": seen.channel_minute_flows}, "host"
            ),
        ]
