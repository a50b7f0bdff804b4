import io
import json
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeClassifier

import botsieve
from botsieve import archive
from botsieve.errors import ModelError
from botsieve.modelfile import read_model
from botsieve_plugins.features.behaviour import Behaviour
from logs import small_log

REGISTRY = botsieve.Registry()
BUNDLED = REGISTRY.get("model", "bundled").path.read_bytes()


def edited(change, model=BUNDLED):
    with zipfile.ZipFile(io.BytesIO(model)) as source:
        members = {name: source.read(name) for name in source.namelist()}
    manifest = json.loads(members["manifest.json"])
    change(manifest, members)
    members["manifest.json"] = json.dumps(manifest)
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as target:
        for name, content in members.items():
            target.writestr(name, content)
    return file.getvalue()


def with_node(column, value):
    def change(manifest, members):
        name = f"arrays/{manifest['fitted'][-1]['nodes'][column]['member']}"
        members[name] = np.int32(value).tobytes() + members[name][4:]

    return edited(change)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (b"", "damaged"),
        (BUNDLED[:-200], "damaged"),
        (BUNDLED[:2000] + bytes(9) + BUNDLED[2009:], "damaged"),
        (edited(lambda m, _: m.update(format_version=2)), "newer than this botsieve"),
        (edited(lambda m, _: m.update(format="other")), "not a botsieve model"),
        (edited(lambda m, _: m.pop("fitted")), "damaged"),
        (edited(lambda m, _: m["feature_names"].reverse()), "train it again"),
        (edited(lambda m, _: m["recipe"]["detectors"][0].update(name="gone")), "detector 'gone'"),
        (edited(lambda m, _: m.update(training={"$": "estimator", "class": "Popen", "state": {}})),
         "may be loaded"),
        (with_node("left", 10**6), "outside itself"),
        (with_node("right", 0), "outside itself"),
        (with_node("feature", len(Behaviour.features)), "does not exist"),
        (with_node("feature", -1), "does not exist"),
        (with_node("output", 1), "does not exist"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)  # fmt: skip
def test_a_bad_model_exits_1_with_the_cause(write, run, model, cause):
    path = write(model, "bad.model")
    message = run("score", write(small_log()), "--model", path, status=1).stderr
    assert cause in message
    assert str(path) in message


@given(st.integers(0, len(BUNDLED) - 1), st.integers(1, 255))
def test_a_changed_byte_is_refused_or_harmless(at, flip):
    damaged = bytearray(BUNDLED)
    damaged[at] ^= flip
    try:
        model = read_model(io.BytesIO(damaged), "damaged", REGISTRY)
    except ModelError:
        return
    assert model.recipe == read_model(io.BytesIO(BUNDLED), "whole", REGISTRY).recipe


def test_an_oversized_archive_is_refused_before_it_is_unpacked(monkeypatch):
    monkeypatch.setattr(archive, "MAX_BYTES", 1 << 20)
    bomb = edited(lambda _, members: members.update({"arrays/0": bytes(2 << 20)}))
    with pytest.raises(ModelError, match="unpacks to more than 1 MiB"):
        read_model(io.BytesIO(bomb), "bomb", REGISTRY)


def stored(value):
    archive.write_archive(file := io.BytesIO(), {"format": "x", "format_version": 1, "v": value})
    return file


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
        lambda inner: (
            st.lists(inner)
            | st.tuples(inner)
            | st.dictionaries(st.sampled_from(["$", "a", 1]), inner)
        ),
    )
)
def test_plain_values_come_back_as_they_were(value):
    assert archive.read_archive(stored(value), "x", 1)["v"] == value


def test_a_scikit_learn_tree_is_checked_before_it_is_used():
    tree = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    tree.tree_.feature[0] = 7
    with pytest.raises(archive.UnreadableError, match="outside itself"):
        archive.read_archive(stored(tree), "x", 1)


def test_the_bundled_model_credits_its_data():
    model = read_model(io.BytesIO(BUNDLED), "bundled", REGISTRY)
    assert "Malware Capture Facility Project" in model.recipe.description
    assert all(capture["name"].startswith("ctu") for capture in model.training["captures"])
