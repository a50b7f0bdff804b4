"""A host that is no mail server, and delivers mail to many outside peers."""

from collections.abc import Sequence

from botsieve import Evidence
from botsieve.arrays import Array
from botsieve.jit import kernel
from botsieve.roles import Role
from botsieve_plugins.detectors.signs.base import (
    MAIL_PORTS,
    Seen,
    Sign,
    doublings,
    has_role,
    on_port,
    port_set,
    strength,
)

_MAIL = port_set(*MAIL_PORTS)


@kernel
def _weigh(seen: Seen, sensitivity: float, out: Array) -> None:
    for row in range(out.shape[1]):
        if not (seen.host_mail_peers[row] > 2 and on_port(seen, row, _MAIL)):
            continue
        excused = has_role(seen, row, Role.MAIL_SERVER.value | Role.SCANNER.value)
        if seen.is_tcp[row] > 0 and seen.is_outbound[row] > 0 and not excused:
            enough = 60.0 if has_role(seen, row, Role.GATEWAY.value) else 15.0
            out[0, row] = strength(2 * doublings(seen.host_mail_peers[row], enough) + sensitivity)


class Spam(Sign):
    def describe(self, seen: Seen) -> Sequence[Evidence]:
        (mail,) = self.strengths(_weigh, seen, 1)
        sentence = "mail to about {peers:,.0f} new outside servers within an hour"
        return [Evidence("spam", mail, sentence, {"peers": seen.host_mail_peers}, "host")]
