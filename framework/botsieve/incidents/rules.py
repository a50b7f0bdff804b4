"""How much evidence each severity takes."""

from dataclasses import astuple, dataclass

SEVERITIES = ("none", "low", "medium", "high")
NONE, LOW, MEDIUM, HIGH = range(4)


@dataclass(frozen=True)
class Rules:
    """A channel's weight rises by a flagged flow's score, at most once in 10 seconds."""

    low_weight: float = 3.0
    medium_weight: float = 10.0
    high_weight: float = 50.0
    low_breadth: float = 100.0
    """Different flagged channels of one host, within about an hour."""
    medium_breadth: float = 2000.0
    max_hosts: int = 32_768
    """Hosts with flagged flows that one sensor keeps."""

    def __post_init__(self) -> None:
        if not 0 < self.low_weight <= self.medium_weight <= self.high_weight:
            raise ValueError("the weights must rise from low to high, above 0")
        if not 0 < self.low_breadth <= self.medium_breadth:
            raise ValueError("low_breadth must lie between 0 and medium_breadth")
        if min(self.medium_weight, self.medium_breadth) <= 1:
            raise ValueError("medium must be above 1, since one flow is never an alert")
        if not 1 <= self.max_hosts <= 1 << 24:
            raise ValueError(f"max_hosts must be from 1 to {1 << 24:,}")

    @property
    def thresholds(self) -> tuple[float, ...]:
        return tuple(map(float, astuple(self)[:5]))
