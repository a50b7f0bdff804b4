"""How much evidence each severity takes."""

from dataclasses import dataclass
from typing import NamedTuple

SEVERITIES = ("none", "low", "medium", "high")
NONE, LOW, MEDIUM, HIGH = range(4)
HOUR = 3_600_000
"""The incident stage counts time in milliseconds."""


class Bounds(NamedTuple):
    """The rules as kernels take them."""

    low: float
    medium: float
    high: float
    breadth: float
    quiet: int


@dataclass(frozen=True)
class Rules:
    """The `[incidents]` table. Weights are on the scale of an incident's score."""

    low_weight: float = 0.25
    medium_weight: float = 0.5
    high_weight: float = 0.9
    medium_breadth: float = 2000.0
    """Different flagged channels of one host, within about an hour, that are an alert."""
    quiet_hours: float = 24.0
    """An incident closes after this much log time without a flagged flow."""
    max_hosts: int = 32_768
    """Hosts with flagged flows that one sensor keeps."""

    def __post_init__(self) -> None:
        if not 0 < self.low_weight <= self.medium_weight <= self.high_weight <= 1:
            raise ValueError("the weights must rise from low to high, above 0 and up to 1")
        if not self.medium_breadth > 1:
            raise ValueError("medium_breadth must be above 1, since one flow is never an alert")
        if not 1 <= self.quiet_hours <= 87_600:
            raise ValueError("quiet_hours must be from 1 to 87,600")
        if not 1 <= self.max_hosts <= 1 << 24:
            raise ValueError(f"max_hosts must be from 1 to {1 << 24:,}")

    @property
    def bounds(self) -> Bounds:
        weights = self.low_weight, self.medium_weight, self.high_weight, self.medium_breadth
        low, medium, high, breadth = map(float, weights)
        return Bounds(low, medium, high, breadth, int(self.quiet_hours * HOUR))
