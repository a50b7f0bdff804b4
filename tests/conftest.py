import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

import simulate
from botsieve.cli import cli

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,  # A first example may have to compile a kernel.
    max_examples=int(os.environ.get("BOTSIEVE_EXAMPLES", 60)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("BOTSIEVE_DATA"):
        pytest.skip("needs the public data; set BOTSIEVE_DATA (see docs/data.md)")
    return Path(os.environ["BOTSIEVE_DATA"]).resolve()


@pytest.fixture(scope="session")
def office(tmp_path_factory):
    """The simulated example log."""
    path = tmp_path_factory.mktemp("office") / "conn.log"
    path.write_text(simulate.simulate())
    return path


@pytest.fixture
def write(tmp_path):
    def write(content, name="conn.log"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def run():
    def run(*arguments, status=0, stdin=None):
        result = CliRunner().invoke(cli, list(map(str, arguments)), stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run
