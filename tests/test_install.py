"""botsieve as a stranger gets it: in a new environment, outside the checkout, with no extra."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from botsieve.components import KINDS
from pages import ROOT, replay
from servers import opensearch

pytestmark = pytest.mark.integration
NEWEST_PYTHON = shutil.which("python3.15") or sys.executable
"""The other tests are held back by CatBoost, which the base install does not need."""
TRICKBOT = "captures/train/ctu-botnet-238-1-trickbot.conn.log.gz"


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def home():
    """A folder that other users may enter, with the wheel, the sdist and an environment."""
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch)).chmod(0o755)
        call(sys.executable, "-m", "build", "--outdir", folder, ROOT)
        # Not through a version manager's links, which lie in a private home.
        where = "import os, sys; print(os.path.realpath(sys.executable))"
        python = call(NEWEST_PYTHON, "-c", where, cwd=folder).strip()
        call(python, "-m", "venv", folder, umask=0o022)
        call(folder / "bin/pip", "install", *folder.glob("*.whl"), "pytest", umask=0o022)
        yield folder


def test_the_base_install_has_types_and_shipped_files_but_no_torch(home):
    installed = call(home / "bin/pip", "freeze").lower()
    assert [name for name in ("torch", "nvidia", "cuda", "dask") if name in installed] == []
    assert len(list(home.glob("lib/*/site-packages/botsieve*/py.typed"))) == 2
    paths = [line.split()[1] for line in call(home / "bin/botsieve", "path").splitlines()]
    assert all(path.startswith(str(home)) and Path(path).exists() for path in paths)
    assert "botsieve, version" in call(home / "bin/botsieve", "--version")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can run as another user")
def test_a_user_with_no_home_scores_from_a_read_only_install(home, data):
    nobody = {"user": 65534, "group": 65534, "extra_groups": [], "cwd": "/"}
    with (data / TRICKBOT).open("rb") as log:
        command = home / "bin/botsieve", "score", "-"
        assert "192.168.1.116" in call(*command, stdin=log, env={"HOME": "/absent"}, **nobody)


@pytest.mark.parametrize("origin", ["git", "sdist", "wheel"])
def test_each_origin_scores_a_real_log(home, data, origin, tmp_path):
    if origin == "git" and not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    files = {"sdist": "*.tar.gz", "wheel": "*.whl"}
    source = next(home.glob(files[origin])) if origin in files else f"git+{ROOT.as_uri()}"
    call(home / "bin/pip", "install", "--force-reinstall", "--no-deps", source)
    assert "192.168.1.116" in call(home / "bin/botsieve", "score", data / TRICKBOT, cwd=tmp_path)


def test_the_kits_plugin_of_each_kind_installs_and_passes_its_test(home, tmp_path):
    for kind in KINDS:
        call(home / "bin/botsieve", "plugins", "new", kind, f"my-{kind}", cwd=tmp_path)
    call(home / "bin/pip", "install", *tmp_path.iterdir())
    assert f"{len(KINDS)} passed" in call(home / "bin/pytest", cwd=tmp_path)
    call(home / "bin/pip", "uninstall", "--yes", *(f"botsieve-my-{kind}" for kind in KINDS))


@pytest.mark.parametrize("name", ["sensor", "siem", "plugin"])
def test_a_walk_through_runs_as_written(home, name, tmp_path):
    page = ROOT / f"docs/walk-{name}.md"
    servers = {"SIEM": f"127.0.0.1:{opensearch().port}"} if name == "siem" else {}
    assert replay(page, tmp_path, home / "bin", **servers) == page.read_text()
