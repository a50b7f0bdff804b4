"""Kafka, as a way in and as a sink."""

from botsieve import Component

COMPONENTS = [
    Component("transport", "kafka", f"{__name__}.topic:Topic", "Reads a Kafka topic", "kafka"),
    Component("sink", "kafka", f"{__name__}.sink:KafkaSink", "Writes to a Kafka topic", "kafka"),
]
