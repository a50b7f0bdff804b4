"""The labels of CTU-13 and NCC-2, as classes that a model can be trained on."""

import re
from collections.abc import Callable, Mapping

import pyarrow as pa

from botsieve.arrays import text_array
from botsieve_plugins.sources.records.layout import Change

_CLASSES = {
    # Flows *to* a known host come from unknown ones, so they prove nothing.
    "background": re.compile(r"^to-|background"),
    "botnet": re.compile(r"botnet|malware"),
    "normal": re.compile(r"normal|legitimate"),
}


def _ctu_class(label: str) -> str:
    text = label.removeprefix("flow=")
    return next((name for name, words in _CLASSES.items() if words.search(text.lower())), text)


def _activity_class(label: str) -> str:
    return {"0": "normal", "1": "botnet"}.get(label.removesuffix(".0"), label)


def _family(name: str) -> str:
    return "normal" if name == "-" else name


def _each(change: Callable[[str], str]) -> Change:
    def apply(column: pa.Array) -> pa.Array:
        coded = column.dictionary_encode()
        return text_array([*map(change, coded.dictionary.to_pylist())]).take(coded.indices)

    return apply


def label_column(column: str, names: Mapping[str, str]) -> tuple[str, Change] | None:
    """The log's name for the text that `column` is made of, and how. Both are in lower case."""
    if column == "label" and "activitylabel" in names:
        return names["activitylabel"], _each(_activity_class)
    if column == "label" and "label" in names:
        return names["label"], _each(_ctu_class)
    if column == "detailed_label" and "label" in names:
        return names["label"], lambda labels: labels
    if column == "botnetname" and column in names:
        return names[column], _each(_family)
    return None
