"""The `[campaigns]` table of the settings file."""

import ipaddress
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Linking:
    peer_days: float = 30.0
    """The longest gap in log time between two incidents that a peer links."""
    behaviour_hours: float = 24.0
    """The same for matching behaviour; 0 links nothing by behaviour."""
    confirming_weight: float = 0.5
    """What an alert's evidence about one channel must weigh to confirm its peer."""
    max_peer_hosts: int = 10
    """A peer that more of a site's hosts use is ordinary there."""
    common_peers: list[str] = field(default_factory=list)
    """Addresses and networks that link nothing, besides the public resolvers."""
    max_incidents: int = 50_000
    """How many the correlator keeps."""

    def __post_init__(self) -> None:
        if not 0 < self.peer_days <= 36_500:
            raise ValueError("peer_days must be above 0, and at most 36,500")
        if not 0 <= self.behaviour_hours <= 876_000:
            raise ValueError("behaviour_hours must be from 0 to 876,000")
        if not 0 < self.confirming_weight <= 1:
            raise ValueError("confirming_weight must be above 0, and at most 1")
        if self.max_peer_hosts < 1 or self.max_incidents < 2:
            raise ValueError("max_peer_hosts must be 1 or more, and max_incidents 2 or more")
        for text in self.common_peers:
            try:
                ipaddress.ip_network(text.strip(), strict=False)
            except ValueError:
                raise ValueError(
                    f"common_peers: {text!r} is not an address or network; write it as "
                    "192.0.2.7 or 192.0.2.0/24"
                ) from None
