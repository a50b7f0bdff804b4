"""Gets events to the sinks: what sink plugins use, and the watcher's durable queues."""

from botsieve.delivery.failures import Paused, Rejected
from botsieve.delivery.outbox import Outbox
from botsieve.delivery.status import QueueStatus, queue_status

__all__ = ["Outbox", "Paused", "QueueStatus", "Rejected", "queue_status"]
