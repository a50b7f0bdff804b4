"""Renders many verdicts at once, in any format.

Verdicts that agree in protocol, flag, IP version and unset fields differ only in their values.
The format renders one such verdict with markers for values, and columns then fill the gaps that
the markers show. So no mapping is written twice, and the bytes are the format's own.
"""

import re
from collections.abc import Callable
from string import ascii_letters, digits

import numpy as np
import pyarrow as pa

from botsieve.arrays import Array, numbers, packed_text, present, text_bytes, to_arrow
from botsieve.contracts import Event
from botsieve.formats.facts import epoch_ms, percent
from botsieve.jsoncolumns import joined_rows, literals
from botsieve.jsonl import EventLines
from botsieve.schema import TIME

MIN_VERDICTS = 256
"""Fewer are rendered sooner one by one."""
_MAX_TEXT = 256
_PLAIN = (ascii_letters + digits + " +-./:_").encode()
"""Characters that no format escapes."""

_TEXTS = ("id", "sensor", "flow_id", "src_ip", "dst_ip", "family", "community_id")
_SCHEMA = pa.schema(
    dict.fromkeys(("type", "time", "proto", *_TEXTS), pa.string())
    | {"src_port": pa.int64(), "dst_port": pa.int64(), "score": pa.float64(), "flagged": pa.bool_()}
)
_MARKERS: Event = {name: f"<{name}>" for name in _TEXTS}
_MARKERS |= {"time": "2222-02-22T22:22:22.222222Z", "score": 3333.4444}
_MARKERS |= {"src_port": 555_555, "dst_port": 666_666}
_IPV6_MARKERS = {"src_ip": "<src:ip>", "dst_ip": "<dst:ip>"}
_GAPS = {str(marker): name for name, marker in (*_MARKERS.items(), *_IPV6_MARKERS.items())}
_GAPS |= {str(epoch_ms(_MARKERS["time"])): "epoch_ms", str(percent(_MARKERS["score"])): "percent"}
_GAP = re.compile(f"({'|'.join(map(re.escape, _GAPS))})")


def _columns(verdicts: EventLines) -> dict[str, pa.Array] | None:
    """What fills the gaps, unless a verdict has a field or a text that needs more care."""
    from pyarrow import compute, json

    try:
        table = json.read_json(
            pa.BufferReader(verdicts.text),
            json.ReadOptions(use_threads=False, block_size=len(verdicts.text)),
            json.ParseOptions(_SCHEMA, unexpected_field_behavior="error"),
        )
        columns = {name: table[name].chunk(0) for name in _SCHEMA.names}
        columns["epoch_ms"] = to_arrow(numbers(columns["time"].cast(TIME)) // 1000)
    except pa.ArrowInvalid:
        return None
    columns["percent"] = to_arrow(np.rint(100 * numbers(columns["score"])).astype(np.int64))
    # Its closing = stays in the stencil, where the format escapes it or not.
    columns["community_id"] = compute.ascii_rtrim(columns["community_id"], "=")
    for name in ("proto", *_TEXTS):
        data, offsets = text_bytes(columns[name])
        lengths = np.diff(offsets)[present(columns[name])]
        odd = data[offsets[0] : offsets[-1]].tobytes().translate(None, _PLAIN)
        if odd or not ((lengths > 0) & (lengths <= _MAX_TEXT)).all():
            return None
    return columns


def _shapes(columns: dict[str, pa.Array]) -> Array:
    """A number for each verdict, the same for those that share a stencil."""
    from pyarrow import compute

    traits = [present(columns[name]) for name in _MARKERS]
    traits += [numbers(compute.match_substring(columns[name], ":"), 0) for name in _IPV6_MARKERS]
    shapes = numbers(columns["proto"].dictionary_encode()).astype(np.int64)
    for trait in (*traits, numbers(columns["flagged"], 0)):
        shapes = 2 * shapes + trait
    return shapes


def _stencil(verdict: Event, render: Callable[[Event], bytes]) -> tuple[list[str], list[str]]:
    """The fixed texts of verdicts like this one, and the columns that come between them."""
    markers = _MARKERS | {"community_id": _MARKERS["community_id"] + "="}
    markers |= {
        name: one for name, one in _IPV6_MARKERS.items() if ":" in (verdict.get(name) or "")
    }
    marked = verdict | {name: one for name, one in markers.items() if verdict.get(name) is not None}
    pieces = _GAP.split(render(marked).decode() + "\n")
    return pieces[::2], [_GAPS[marker] for marker in pieces[1::2]]


def stencilled(verdicts: EventLines, render: Callable[[Event], bytes]) -> bytes | None:
    """The line that `render` gives for each, or None where that is quicker or the only way."""
    if len(verdicts) < MIN_VERDICTS or not (columns := _columns(verdicts)):
        return None
    shapes = _shapes(columns)
    order, groups = np.argsort(shapes, kind="stable"), []
    for rows in np.split(order, np.flatnonzero(np.diff(shapes[order])) + 1):
        labels, names = _stencil(verdicts[rows[0] : rows[0] + 1][0], render)
        values = [columns[name].take(to_arrow(rows)) for name in names]
        values = [one if one.type == pa.string() else literals(one) for one in values]
        text, offsets = joined_rows(labels, values, [False] * len(values))
        groups.append(packed_text(text, offsets.astype(np.int32)))
    data, offsets = text_bytes(pa.concat_arrays(groups).take(to_arrow(np.argsort(order))))
    return data[: offsets[-1]].tobytes()
