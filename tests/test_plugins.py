import ast
import sys
import tomllib
from pathlib import Path

import pytest

import botsieve
import toys
from botsieve.components import KINDS
from botsieve.errors import PluginError, SettingsError
from logs import as_tsv, records, small_log

ROOT = Path(__file__).parent.parent
PUBLIC = {
    "addresses", "arrays", "blocks", "clock", "community", "delivery", "errors", "files", "formats",
    "hashing", "jit", "jsonl", "parsing", "roles", "schema", "sequences", "sight",
    "tables", "times",
}  # fmt: skip
DECLARE = "from botsieve import Component, hookimpl\n@hookimpl\ndef botsieve_components():\n    "


@pytest.fixture
def install(write, tmp_path, monkeypatch):
    """Lay out a distribution as pip would."""
    names = []

    def install(name, code, **modules):
        metadata = f'Name: {name}\nVersion: 1\nRequires-Dist: absent-library; extra == "deep"\n'
        write(metadata, f"site/{name}-1.dist-info/METADATA")
        write(f"[botsieve]\n{name} = {name}\n", f"site/{name}-1.dist-info/entry_points.txt")
        for module, text in {name: code, **modules}.items():
            write(text, f"site/{module}.py")
            names.append(module)
        monkeypatch.syspath_prepend(tmp_path / "site")

    yield install
    for name in names:
        sys.modules.pop(name, None)


def recipe(write, detector, features="flow"):
    return write(f'features = ["{features}"]\ndetectors = [{detector}]', "mine.toml")


def test_plugins_lists_the_built_in_components_and_their_options(run):
    listed = [line.split()[:2] for line in run("plugins").stdout.splitlines()]
    for expected in (
        "source zeek",
        "source suricata",
        "features flow",
        "features behaviour",
        "detector xgboost",
        "sink file",
        "model bundled",
    ):
        assert expected.split() in listed
    assert "max_depth: int = 6" in run("plugins", "--options").stdout


@pytest.mark.parametrize(
    "code",
    [
        "raise ImportError('gone')",
        "import sys; sys.exit(3)",
        "x = 1",
        DECLARE + "raise KeyError",
        DECLARE + "return ['a']",
        DECLARE + "return [Component('detecter', 'a', 'a:B', '')]",
    ],
)
def test_a_broken_plugin_is_named_and_the_others_work(install, run, write, code):
    install("faulty", code)
    result = run("score", write(small_log(60)))
    assert "plugin 'faulty' is broken" in result.stderr
    assert "10.0.0.7" in result.stdout


def test_two_plugins_with_one_name_are_an_error(install, run):
    install("rival", DECLARE + "return [Component('source', 'zeek', 'a:B', '')]")
    assert "'builtin' and 'rival' both declare source 'zeek'" in run("plugins", status=1).stderr


def test_a_class_is_imported_only_when_chosen_and_a_missing_extra_says_how_to_install(
    install, run, write
):
    code = DECLARE + "return [Component('detector', 'net', 'heavy:Net', 'Deep', extra='deep')]"
    install("deepnet", code, heavy="import absent_library")
    path, advice = write(small_log()), 'pip install "deepnet[deep]"'
    assert advice in run("plugins").stdout
    assert "Warning" not in run("score", path).stderr
    assert advice in run("score", path, "--model", recipe(write, '"net"'), status=1).stderr


@pytest.mark.parametrize(
    ("detector", "error", "message"),
    [
        ('{name = "port", options = {prot = 1}}', SettingsError, "did you mean 'port'"),
        ('{name = "port", options = {port = "web"}}', SettingsError, "port: .*valid integer"),
        ('{name = "port", treshold = 0.5}', SettingsError, "did you mean 'threshold'"),
        ('"xgbost"', SettingsError, "did you mean 'xgboost'"),
        ('"xgboost"', botsieve.BotsieveError, "needs training first"),
        ('"crashing"', PluginError, "detector 'crashing' of plugin 'toys' failed: .*oops"),
        ('{name = "port", options = {sentence = "{nope}"}}', PluginError, "does not fit"),
    ],
)
def test_mistakes_name_the_component(write, detector, error, message):
    with pytest.raises(error, match=message):
        botsieve.score(
            write(small_log()), models=recipe(write, detector), registry=botsieve.Registry([toys])
        )


def test_hints_may_name_what_only_type_checkers_import(install, run, write, tmp_path):
    hinted = """import numpy
class Hinted:
    def __init__(self, size: int = 1, device: torch.device | None = None): ...
    def fit(self, X: torch.Tensor, y: torch.Tensor): return self
    def predict_proba(self, X): return numpy.full((len(X), 2), 0.5)
"""
    code = DECLARE + "return [Component('detector', 'hinted', 'hints:Hinted', '')]"
    install("hinting", code, hints=hinted)
    assert "size: int = 1" in run("plugins", "--options").stdout
    log = write(as_tsv([r | {"label": str(n % 2)} for n, r in enumerate(records(small_log())[0])]))
    mine = recipe(write, '{name = "hinted", options = {size = 2}}')
    run("train", log, "--label=label", "--recipe", mine, "-o", tmp_path / "my.model")


def test_models_side_by_side_give_the_highest_score_and_all_their_evidence(write):
    path, mine = write(small_log(60)), recipe(write, '"port"')
    result = botsieve.score(
        path, models=["bundled", mine], registry=botsieve.Registry([toys]), verdicts=True
    )
    assert set(result.verdicts["score"].to_pylist()) == {1}
    (alert,) = result.alerts
    assert {(e["model"], e["kind"]) for e in alert["evidence"]} == {
        ("bundled", "beacon"),
        ("bundled", "flagged"),
        ("mine", "port"),
    }
    assert len(alert["peers"]) == 1


def test_a_strangers_source_feeds_the_same_pipeline(write):
    path = write("".join(f"knock {60 * n} 8080\n" for n in range(20)), "knocks.txt")
    result = botsieve.score(
        path, models=recipe(write, '"port"'), registry=botsieve.Registry([toys])
    )
    assert result.alerts[0]["peers"][0]["ip"] == "192.0.2.1"


def test_a_feature_set_may_ask_for_a_sites_own_column(write):
    log = as_tsv([row | {"vlan": "13"} for row in records(small_log(2))[0]])
    options = {"features": "vlan", "registry": botsieve.Registry([toys])}
    assert botsieve.read_flows(write(log), **options)["vlan_number"].to_pylist() == [13, 13]
    with pytest.raises(botsieve.BotsieveError, match="no 'vlan' column"):
        botsieve.read_flows(write(small_log()), **options)


def test_the_example_plugin_trains_scores_and_delivers(install, run, write, tmp_path, monkeypatch):
    example = ROOT / "examples/plugin"
    project = tomllib.loads((example / "pyproject.toml").read_text())["project"]
    install("example", "from {example} import *".format(**project["entry-points"]["botsieve"]))
    monkeypatch.syspath_prepend(example)
    listed = [line.split() for line in run("plugins").stdout.splitlines()]
    assert [row[0] for row in listed if row[2:3] == ["example"]] == [*KINDS, "recipe"]
    log, model, hosts = example / "simulated.fw", tmp_path / "my.model", tmp_path / "hosts.txt"
    run("train", log, "--recipe", "example", "--label", "label", "--output", model)
    spoiled = write(log.read_text() + "1767600000 tcp nowhere 192.0.2.1 80 1 bot\n", "new.fw")
    result = run("score", spoiled, "--model", model, "--sink", f"hosts:{hosts}")
    assert "bytes like a bot" in result.stdout
    assert "new.fw:62: skipped: 'src_ip' is 'nowhere'" in result.stderr
    assert {line.split()[2] for line in hosts.read_text().splitlines()} == {"10.0.0.7"}


def imported(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                yield node.module
            elif isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)


def test_the_framework_imports_no_plugin_and_plugins_only_the_public_api():
    assert not [name for name in imported("framework") if name.startswith("botsieve_plugins")]
    used = {name.split(".")[1] for name in imported("plugins") if name.startswith("botsieve.")}
    assert used <= PUBLIC
