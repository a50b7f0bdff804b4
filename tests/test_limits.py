"""Input past each stated limit is refused or skipped, in a process whose memory is capped."""

import gzip
import json
import resource
import struct
import subprocess
import sys
import zipfile

import pytest

from logs import small_log

MIB = 1 << 20
_CAPS = {resource.RLIMIT_DATA: 1024 * MIB, resource.RLIMIT_CPU: 300}
"""Each input unpacks to more than that memory, or would take it. The time allows for compiling."""
_HUGE_PACKET = struct.pack("<IHH8I", 0xA1B2C3D4, 2, 4, 0, 0, 2**32 - 1, 1, 1, 0, 2**32 - 9, 60)


def capped(*arguments):
    def cap():
        for kind, most in _CAPS.items():
            resource.setrlimit(kind, (most, most))

    command = [sys.executable, "-m", "botsieve", *map(str, arguments), "--threads=1"]
    done = subprocess.run(command, preexec_fn=cap, capture_output=True, text=True)
    assert "Traceback" not in done.stderr
    return done


def repeated(piece, mebibytes):
    """As gzip members, which are read as one stream."""
    return gzip.compress(piece * (MIB // len(piece))) * mebibytes


def test_a_line_of_two_gibibytes_costs_no_neighbour(write):
    log = gzip.compress(small_log(60).encode())
    done = capped("score", write(log + repeated(b"x", 2048) + gzip.compress(b"\n"), "conn.log.gz"))
    assert (done.returncode, "10.0.0.7" in done.stdout) == (0, True)
    assert "longer than 1 MiB" in done.stderr


@pytest.mark.parametrize("member", ["manifest.json", "arrays/0"])
def test_a_model_that_unpacks_past_the_limit_is_refused(write, tmp_path, member):
    manifest = json.dumps({"format": "botsieve model", "format_version": 1})
    path = tmp_path / "big.model"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        if member != "manifest.json":
            archive.writestr("manifest.json", manifest)
        with archive.open(member, "w") as file:
            for _ in range(1100):
                file.write(bytes(MIB))
    done = capped("score", write(small_log()), "--model", path)
    assert (done.returncode, "more than 1,024 MiB" in done.stderr) == (1, True), done.stderr


@pytest.mark.parametrize("option", ["--config", "--allow", "--model"])
@pytest.mark.parametrize(
    ("text", "words"),
    [("#" * 17 * MIB, "16 MiB"), ("a = " + "[" * 100_000, "not valid TOML")],
    ids=["large", "deep"],
)
def test_a_typed_file_that_is_too_large_or_deep_is_refused(write, option, text, words):
    done = capped("score", write(small_log()), option, write(text, "mine.toml"))
    assert (done.returncode, words in done.stderr) == (1, True), done.stderr


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("conn.log", "#fields\tts\tid.orig_h" + "\tx" * 20_000 + "\n", "1,000"),
        ("big.pcap", _HUGE_PACKET, "no record is usable"),
    ],
    ids=["columns", "packet"],
)
def test_a_header_that_promises_too_much_is_refused(write, name, content, words):
    done = capped("score", write(content, name))
    assert (done.returncode, words in done.stderr) == (1, True), done.stderr


def test_too_many_combinations_are_refused_before_they_are_listed(write):
    values = list(range(1, 101))
    names = "n_estimators", "max_depth", "min_child_weight", "learning_rate", "random_state"
    grid = ", ".join(f"{name} = {values}" for name in names)
    recipe = f'features = ["flow"]\ndetectors = [{{ name = "xgboost", grid = {{ {grid} }} }}]'
    options = "--label=label", "--recipe", (path := write(recipe, "grid.toml"))
    done = capped("tune", write(small_log()), *options, "-o", path.with_name("tuned.toml"))
    assert (done.returncode, "100,000" in done.stderr) == (1, True), done.stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [('emit =\xa0"all"', "no-break space"), ("emit = \u201call\u201d", "quotation mark")],
)
def test_a_pasted_character_is_named(run, write, text, cause):
    assert cause in run("score", "x", "--config", write(text, "my.toml"), status=1).stderr
