import configparser
import csv
import ipaddress
import json
import re
from datetime import datetime
from functools import partial
from typing import get_args

import jsonschema
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from botsieve.formats import Format, render, render_lines
from botsieve.formats.stencil import MIN_VERDICTS, stencilled
from botsieve.jsonl import EventLines
from botsieve.shipped import FILES
from botsieve.testing import events as samples
from botsieve.testing.events import COMMUNITY_ID, TIME_MS, every_shape, incident, peer, verdict
from logs import beacon
from simulate import conn_log

PIECES = [*"|=\\\"' \n\r\t\0\x1b\x7f\x85\x9b\u2028\u202eé", " src=1.2.3.4", "\\n", '"time":"']
HOSTILE = st.lists(st.sampled_from(PIECES) | st.text(min_size=1, max_size=3), min_size=1).map(
    "".join
)


def document(event, format):
    return json.loads(render(event, format))


def cef(event):
    """A line's header fields and its extension, read by the rules of the standard."""
    *header, rest = re.fullmatch(r"((?:\\[\\|]|[^\\|])*)\|" * 7 + "(.*)", text(event)).groups()
    pairs = re.findall(r"(\w+)=((?:\\[\\=nr]|[^\\=])*?)(?: (?=\w+=)|$)", rest)
    assert " ".join(map("=".join, pairs)) == rest
    assert len(dict(pairs)) == len(pairs)

    def plain(value):
        return re.sub(r"\\(.)", lambda escape: {"n": "\n", "r": "\r"}.get(c := escape[1], c), value)

    return list(map(plain, header)), {key: plain(value) for key, value in pairs}


def text(event, format="cef"):
    return render(event, format).decode()


def leaves(value, name=""):
    if not isinstance(value, dict):
        return {name: value}
    nested = (leaves(item, f"{name}.{key}".lstrip(".")) for key, item in value.items())
    return {key: leaf for found in nested for key, leaf in found.items()}


@pytest.fixture
def events(run, write, tmp_path):
    """Samples of every shape, and what a real run gives."""
    sink = tmp_path / "events.jsonl"
    run("score", write(conn_log(beacon(200))), "--emit", "all", "--sink", f"file:{sink}")
    made = list(map(json.loads, sink.read_text().splitlines()))
    incidents = [event for event in made if event["type"] == "incident"]
    assert incidents
    return [*every_shape(), *incidents, *made[::50]]


def test_ocsf_findings_fit_the_published_schema(data, events):
    schema = json.loads((data / "formats/ocsf/detection_finding-1.8.0.schema.json").read_text())
    validator = jsonschema.Draft202012Validator(schema)
    for event in events:
        validator.validate(document(event, "ocsf"))


def test_ecs_documents_have_only_published_fields_of_the_right_type(data, events):
    with (data / "formats/ecs/fields.csv").open() as file:
        fields = {row["Field"]: row for row in csv.DictReader(file)}
    checks = {
        "date": datetime.fromisoformat,
        "ip": ipaddress.ip_address,
        "long": lambda value: type(value) is int,
        "float": lambda value: type(value) is float,
        "keyword": lambda value: type(value) is str,
        "match_only_text": lambda value: type(value) is str,
    }
    for event in events:
        standard = document(event, "ecs")
        del standard["botsieve"]
        for name, value in leaves(standard).items():
            assert isinstance(value, list) == (fields[name]["Normalization"] == "array"), name
            values = value if isinstance(value, list) else [value]
            assert all(map(checks[fields[name]["Type"]], values)), name


@pytest.mark.parametrize("event", [incident("Cx1"), verdict("Cx1")])
def test_every_format_leads_to_the_flow(event):
    ecs = leaves(document(event, "ecs"))
    assert (ecs["source.ip"], ecs["source.port"]) == ("10.0.0.7", 50_000)
    assert (ecs["destination.ip"], ecs["destination.port"]) == ("203.0.113.9", 8080)
    assert ecs["network.community_id"] == COMMUNITY_ID
    assert "Cx1" in (ecs.get("botsieve.flow_ids") or [ecs["botsieve.flow_id"]])
    finding = document(event, "ocsf")
    assert finding["time"] == TIME_MS
    assert finding["evidences"] == [
        {
            "src_endpoint": {"ip": "10.0.0.7", "port": 50_000},
            "dst_endpoint": {"ip": "203.0.113.9", "port": 8080},
            "connection_info": {
                "direction_id": 0, "uid": "Cx1", "community_uid": COMMUNITY_ID,
                "protocol_name": "tcp", "protocol_num": 6,
            },
        }
    ]  # fmt: skip
    expected = {"rt": str(TIME_MS), "src": "10.0.0.7", "spt": "50000", "dst": "203.0.113.9"}
    expected |= {"dpt": "8080", "proto": "TCP", "cs2": "Cx1", "cs3": COMMUNITY_ID}
    assert cef(event)[1].items() >= expected.items()


def test_the_flow_shown_is_one_to_the_worst_peer():
    event = incident(peers=[peer("203.0.113.1"), peer("203.0.113.2")])
    event["flows"] = event["flows"][1:]
    ecs = document(event, "ecs")
    assert ecs["destination"]["ip"] == "203.0.113.1"
    assert "community_id" not in ecs["network"]
    assert len(document(event, "ocsf")["evidences"]) == 2


@pytest.mark.parametrize(
    ("changes", "alert", "activity", "severities"),
    [
        ({"severity": "low"}, False, 1, (21, 2, "3")),
        ({"severity": "medium", "revision": 2}, True, 2, (47, 3, "6")),
        ({"revision": 3}, True, 2, (73, 4, "8")),
        ({"revision": 4, "status": "closed"}, False, 3, (73, 4, "8")),
    ],
)
def test_an_incidents_course_shows_in_every_format(changes, alert, activity, severities):
    event = incident(**changes)
    ecs, finding = document(event, "ecs")["event"], document(event, "ocsf")
    header, extension = cef(event)
    assert (ecs["kind"] == "alert") == finding["is_alert"] == alert
    assert (finding["activity_id"], finding["type_uid"]) == (activity, 200400 + activity)
    assert ecs["action"] == extension["act"] == ["opened", "updated", "closed"][activity - 1]
    assert (ecs["severity"], finding["severity_id"], header[6]) == severities
    assert ecs["id"] == finding["metadata"]["uid"] == f"6a3bc7cc-{event['revision']}"
    assert finding["finding_info"]["uid"] == extension["externalId"] == "6a3bc7cc"


def test_only_incidents_and_campaigns_are_alerts():
    kinds = {e["type"] for e in every_shape() if document(e, "ecs")["event"]["kind"] == "alert"}
    assert kinds == {"incident", "campaign"}


def test_ipv6_has_its_own_cef_keys_and_icmp():
    event = verdict(proto="icmp", src_ip="fd00::7", dst_ip="2001:db8::9")
    extension = cef(event)[1]
    assert (extension["c6a2"], extension["c6a3"]) == ("fd00::7", "2001:db8::9")
    assert not {"src", "dst"} & extension.keys()
    assert document(event, "ecs")["network"]["iana_number"] == "58"


@given(HOSTILE, st.sampled_from(get_args(Format)))
@example("\udc80", "cef")
@example("\udc80", "ecs")
def test_log_text_gives_one_printable_line(hostile, format):
    events = every_shape(hostile)
    lines = [text(event, format) for event in events]
    assert all(line.isprintable() for line in lines)
    assert render_lines(events, format).decode().splitlines() == lines


@given(HOSTILE)
def test_log_text_comes_back_from_json_formats_unchanged(hostile):
    for event in every_shape(hostile):
        assert document(event, "json") == event
        ecs, finding = document(event, "ecs"), document(event, "ocsf")
        assert (
            ecs["observer"].get("name") == finding["metadata"].get("source") == event.get("sensor")
        )
        assert ecs["botsieve"].items() <= event.items()
        assert finding["unmapped"].items() <= event.items()


@given(HOSTILE)
@example("x" * 1022 + "\\=" * 9)
def test_log_text_makes_no_cef_field(hostile):
    spelled = "".join(c if c.isprintable() or c in "\r\n" else ascii(c)[1:-1] for c in hostile)
    for plain, event in zip(every_shape(), every_shape(hostile), strict=True):
        (header, fields), (plain_header, plain_fields) = cef(event), cef(plain)
        assert header == plain_header
        assert fields == {k: v.replace("text", spelled)[:1023] for k, v in plain_fields.items()}
    header, fields = cef(samples.health(kind=hostile))
    assert (header[5:], fields) == (cef(samples.health())[0][5:], cef(samples.health())[1])


@given(HOSTILE, st.sampled_from(get_args(Format)))
def test_splunk_props_find_the_time_and_fields(hostile, format):
    props = configparser.ConfigParser(interpolation=None)
    props.read(FILES["splunk-props"])
    stanza = props[f"botsieve:{format}"]
    for event in every_shape(hostile):
        line = text(event, format)
        stamp = line[re.search(stanza["TIME_PREFIX"], line).end() :]
        stamp = stamp[: stanza.getint("MAX_TIMESTAMP_LOOKAHEAD")]
        assert stamp.startswith(str(TIME_MS) if "TIME_FORMAT" in stanza else event["time"])
    if format == "cef":
        patterns = [pattern for key, pattern in stanza.items() if key.startswith("extract-")]
        line = text(incident(hostile))
        found = {k: v for one in patterns for k, v in re.search(one, line).groupdict().items()}
        assert (found["src"], found["dest"], found["dest_port"]) == (
            "10.0.0.7", "203.0.113.9", "8080",
        )  # fmt: skip


def test_path_names_files_that_exist(run):
    listed = dict(line.split(maxsplit=1) for line in run("path").stdout.splitlines())
    assert listed == {name: str(path) for name, path in FILES.items() if path.exists()}
    assert run("path", "index-template").stdout == f"{FILES['index-template']}\n"


def optional(*values):
    return st.sampled_from([*values, None])


VERDICTS = st.builds(
    verdict,
    st.sampled_from(["hq", "C x/1", "555555"]),
    time=st.none() | st.datetimes().map(lambda time: f"{time.isoformat(timespec='microseconds')}Z"),
    flow_id=optional("Cx1", "3333.4444"),
    proto=optional("tcp", "icmp", "41", "unknown"),
    src_ip=optional("10.0.0.7", "fd00::7"),
    dst_ip=optional("203.0.113.9", "2001:db8::9"),
    src_port=optional(0, 65535),
    dst_port=optional(0, 443),
    score=optional(0.005, 0.015, 1e-6) | st.floats(0, 1),
    flagged=st.booleans(),
    family=optional("Neris"),
    community_id=optional(COMMUNITY_ID),
)


@given(st.lists(VERDICTS, min_size=1, max_size=8), st.sampled_from(["ecs", "ocsf", "cef"]))
def test_stencils_give_the_bytes_that_one_by_one_gives(verdicts, format):
    expected = render_lines(verdicts, format) * MIN_VERDICTS
    many = EventLines.of(verdicts * MIN_VERDICTS)
    assert stencilled(many, partial(render, format=format)) == expected


@given(HOSTILE | st.sampled_from(["", "x" * 2000, "<id>"]), st.sampled_from(get_args(Format)))
def test_unusual_events_among_many_verdicts_are_rendered_as_alone(hostile, format):
    usual = [verdict()] * MIN_VERDICTS
    for odd in (verdict(flow_id=hostile), verdict(more=hostile), incident(hostile)):
        expected = render_lines(usual[:1], format) * MIN_VERDICTS
        expected += render_lines([odd], format) + expected
        assert render_lines(EventLines.of([*usual, odd, *usual]), format) == expected
