"""The public checks of sources, feature sets, sinks and transports."""

import json

import numpy as np
import pytest

import botsieve
from botsieve import Component, Feature, FeatureSet, Fetched, hookimpl, testing
from botsieve_plugins.sources.zeek import Zeek
from logs import small_log

REGISTRY = botsieve.Registry()
PCAP = "sensors/same-traffic/test7.pcap"


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("zeek", "sensors/same-traffic/*.labeled"),
        ("suricata", "sensors/same-traffic/*.json"),
        ("pcap", PCAP),
        ("argus", "papers/ncc2/*"),
        ("netflow", "formats/cross-tool/**/*nfdump*.csv"),
    ],
)
def test_sources(data, name, pattern):
    testing.check_source(REGISTRY.get("source", name), min(data.glob(pattern)))


def test_exported_flows(run, write, tmp_path):
    run("flows", write(small_log()), "-o", export := tmp_path / "flows.csv")
    testing.check_source(REGISTRY.get("source", "table"), export)


@pytest.mark.parametrize("name", ["flow", "behaviour"])
def test_features(name):
    testing.check_features(REGISTRY.get("features", name))


def test_packet_features(data):
    testing.check_features(REGISTRY.get("features", "moore"), sample=data / PCAP)


@pytest.mark.parametrize("style", ["json", "ecs", "ocsf", "cef"])
def test_the_file_sink(style, tmp_path):
    options = {"path": str(path := tmp_path / "events"), "format": style}
    testing.check_sink(REGISTRY.get("sink", "file"), options, path.read_text)


class FaultySource(Zeek):
    def __init__(self, fault: str = ""):
        super().__init__()
        self.fault = fault

    def recognise(self, head, name):
        return "any" if self.fault == "greedy" else super().recognise(head, name)

    def parse(self, block):
        if self.fault == "fragile":
            bytes(block).decode()
        return super().parse(block)

    def join(self, batch):
        if self.fault == "types":
            return batch.set_column(batch.schema.get_field_index("start"), "start", batch["proto"])
        return batch[self.fault == "first" :]


class FaultyFeatures(FeatureSet):
    features = (Feature("number", "flows"),)

    def __init__(self, fault: str):
        self.fault, self.count = fault, 0

    def transform(self, flows):
        first, self.count = self.count * (self.fault == "forgets"), self.count + len(flows)
        return np.ones(3) if self.fault == "shape" else first + np.arange(len(flows))[:, None]


class FaultyEnds:
    def __init__(self, fault: str):
        self.fault = fault

    def write(self, events):
        for event in events if self.fault != "buffers" else ():
            host = event["host"] if self.fault == "incidents" else event.get("host")
            ARRIVED.append(f"{host} {event['sensor']}" if "sensor" in event else json.dumps(event))

    def read(self, position):
        while True:
            yield Fetched(b"half" if self.fault == "half" else b"a\n", 1, self.fault != "endless")


ARRIVED = []


@hookimpl
def botsieve_components():
    classes = {"source": "Source", "features": "Features", "sink": "Ends", "transport": "Ends"}
    return [Component(k, "faulty", f"{__name__}:Faulty{c}", "A toy") for k, c in classes.items()]


@pytest.mark.parametrize(
    ("kind", "fault", "complaint"),
    [
        ("source", "greedy", "leave other formats alone"),
        ("source", "fragile", "UnicodeDecodeError"),
        ("source", "types", "column 'start'"),
        ("source", "first", "where a block ends"),
        ("features", "shape", r"gave a \(3,\) matrix"),
        ("features", "batch", "where a batch ends"),
        ("features", "forgets", "get_state"),
        ("sink", "buffers", "delivered an incident"),
        ("sink", "incidents", "KeyError: 'host'"),
        ("sink", "raw", "control characters"),
        ("transport", "half", "whole lines"),
        ("transport", "endless", "caught up"),
        ("transport", "repeats", "repeat nothing"),
    ],
)
def test_the_checks_catch_faults(kind, fault, complaint, write):
    registry = botsieve.Registry([__import__(__name__)])
    entry, options = registry.get(kind, "faulty"), {"fault": fault}
    ARRIVED.clear()
    check = {
        "source": lambda: testing.check_source(entry, write(small_log()), options),
        "features": lambda: testing.check_features(entry, options, registry=registry),
        "sink": lambda: testing.check_sink(entry, options, lambda: "".join(ARRIVED)),
        "transport": lambda: testing.check_transport(entry, options),
    }[kind]
    with pytest.raises(AssertionError, match=complaint):
        check()
