"""Real OpenSearch takes the shipped template, and events of every shape."""

import json
from contextlib import closing

import pytest

from botsieve import Registry
from botsieve.shipped import FILES
from botsieve.sinks import Sinks
from botsieve.testing.events import COMMUNITY_ID, every_shape, verdict
from servers import opensearch

pytestmark = pytest.mark.integration

HOSTILE = '2026-01-01 "|\n\x1b[2J'
FIELDS = {
    "json": {
        "date": "time first_seen flows.start",
        "ip": "host src_ip dst_ip peers.ip flows.dst_ip evidence.peer",
        "double": "score evidence.jitter",
        "keyword": "flow_id sensor community_id",
        "text": "reasons message",
    },
    "ecs": {
        "date": "@timestamp event.start event.end",
        "ip": "source.ip destination.ip related.ip botsieve.peers.ip",
        "double": "botsieve.score",
        "keyword": "botsieve.flow_id observer.name network.community_id",
        "text": "message",
    },
    "ocsf": {
        "date": "time finding_info.first_seen_time",
        "ip": "device.ip evidences.src_endpoint.ip evidences.dst_endpoint.ip",
        "double": "unmapped.score",
        "keyword": "metadata.source evidences.connection_info.community_uid",
        "text": "message finding_info.desc",
    },
}


@pytest.fixture(scope="module")
def server():
    server = opensearch()
    template = json.loads(FILES["index-template"].read_text())
    server.request("PUT", "/_index_template/botsieve", template)
    yield server
    server.request("DELETE", "/_index_template/botsieve")


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("format", FIELDS)
def test_every_event_is_stored_with_the_right_types(server, format, order):
    index, fields = f"botsieve-{format}{order}", FIELDS[format]
    events = [*every_shape(HOSTILE), verdict("x" * 40_000, id="long")][::order]
    with closing(Sinks([f"{server.sink(index)}?format={format}"], Registry())) as sinks:
        sinks.write(events)
    assert len(server.documents(index)) == len(events)

    known = server.request("GET", f"/{index}/_field_caps?fields=*")["fields"]
    expected = {name: [kind] for kind, names in fields.items() for name in names.split()}
    assert {name: list(known[name]) for name in expected} == expected

    def count(query):
        return server.request("POST", f"/{index}/_count", {"query": query})["count"]

    time, host, community = (
        fields[k].split()[at] for k, at in (("date", 0), ("ip", 0), ("keyword", -1))
    )
    assert count({"range": {time: {"gte": "2026-01-05", "lt": "2026-01-06"}}}) == len(events)
    assert count({"term": {host: "fd00::/8"}}) > 0
    assert count({"term": {community: COMMUNITY_ID}}) > 0
    assert count({"exists": {"field": "_ignored"}}) == 0
